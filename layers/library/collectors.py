"""Layers that keep some of the rows that pass through them. They run in a workspace."""

from __future__ import annotations

from typing import Any

from jaxnet import core, schema
from jaxnet.layers.library import inputs
from jaxnet.layers.library.inputs import filled
from jaxnet.layers.model_layer import ModelLayer

__all__ = ["LastNWindowCollector", "ReservoirSampling"]


class _Collector(ModelLayer):
    def _set_up(self, store: str, data: Any, num_to_collect: int) -> None:
        inputs.dense(self, data, rank=0)
        self.data, self.limit = data(), inputs.size(self, "num_to_collect", num_to_collect)
        self.store = self._state(store, [0], ("ConstantFill", {}))
        self.mutex = self._state("mutex", None, ("CreateMutex", {}))
        self.num_visited = self._state("num_visited", [], filled(0, dtype=core.DataType.INT64))
        self.output_schema = schema.Struct(
            (store, data.with_blobs([self.store])),
            ("num_visited", schema.Scalar(blob=self.num_visited)),
            ("mutex", schema.Scalar(blob=self.mutex)),
        )

    def _state(self, name: str, shape: list[int] | None, fill: Any) -> core.BlobReference:
        return self.create_param(name, shape, fill, self.model.NoOptim)


class LastNWindowCollector(_Collector):
    """Keeps the latest `num_to_collect` rows in `last_n`, and counts all in `num_visited`."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        num_to_collect: int,
        name: str = "last_n_window_collector",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self._set_up("last_n", input_record, num_to_collect)
        self.cursor = self._state("next", [], filled(0, dtype=core.DataType.INT32))

    def add_ops(self, net: core.Net) -> None:
        net.LastNWindowCollector(
            [self.store, self.cursor, self.data, self.mutex, self.num_visited],
            [self.store, self.cursor, self.num_visited],
            num_to_collect=self.limit,
        )


class ReservoirSampling(_Collector):
    """Keeps a uniform sample of the rows of `data` in `reservoir`; one for each `object_id`."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        num_to_collect: int,
        name: str = "reservoir_sampling",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        data, ids = inputs.fields(self, "data", optional=("object_id",))
        self._set_up("reservoir", data, num_to_collect)
        self.ids, self.index = [], []
        if ids is not None:
            types = {"key_dtype": core.DataType.INT64, "value_dtype": core.DataType.INT32}
            self.ids = [ids()]
            self.index = [
                self._state("object_to_pos", None, ("CreateMap", types)),
                self._state("pos_to_object", [0], filled(0, dtype=core.DataType.INT64)),
            ]

    def add_ops(self, net: core.Net) -> None:
        net.ReservoirSampling(
            [self.store, self.num_visited, self.data, self.mutex, *self.ids, *self.index],
            [self.store, self.num_visited, *self.index],
            num_to_collect=self.limit,
        )
