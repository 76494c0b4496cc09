"""Layers that turn lists of ids into other lists of ids."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from jaxnet import core, schema
from jaxnet.layers import records
from jaxnet.layers.library import inputs
from jaxnet.layers.model_layer import ModelLayer

__all__ = [
    "MapToRange",
    "MergeIdLists",
    "SparseDropoutWithReplacement",
    "SparseFeatureHash",
    "SparseItemwiseDropoutWithReplacement",
]


class SparseFeatureHash(ModelLayer):
    """Maps the ids of a list to [0, modulo): by a hash, or else by their remainder.

    `modulo` defaults to the ids' `desired_hash_size`, or their `categorical_limit`. With
    `use_divide_mod`, ids are divided by `divisor` before the remainder is taken.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        seed: int = 0,
        modulo: int | None = None,
        use_hashing: bool = True,
        use_divide_mod: bool = False,
        divisor: int | None = None,
        name: str = "sparse_feature_hash",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        metadata = records.get_key(input_record).metadata or schema.Metadata()
        desired = metadata.feature_specs and metadata.feature_specs.desired_hash_size
        self.modulo = inputs.size(self, "modulo", modulo or desired or metadata.categorical_limit)
        self.seed, self.use_hashing, self.divisor = seed, use_hashing, None
        if use_divide_mod:
            if use_hashing:
                raise self.error("cannot both hash and divide", fix="pass use_hashing=False")
            value = [inputs.size(self, "divisor", divisor)]
            dtype = records.get_key(input_record).field_type().base
            self.divisor = self.create_param("divisor", [1], np.array(value, dtype), model.NoOptim)
        blobs = [self.get_next_blob_reference(field) for field in input_record.field_names()]
        self.output_schema = input_record.with_blobs(blobs)
        hashed = metadata._replace(categorical_limit=self.modulo)
        records.get_key(self.output_schema).set_metadata(hashed)

    def add_ops(self, net: core.Net) -> None:
        ids, output = records.get_key(self.input_record)(), records.get_key(self.output_schema)()
        for old, new in zip(self.input_record.field_blobs(), self.output_schema.field_blobs()):
            if new != output:
                net.Copy(old, new)
        if self.use_hashing:
            net.IndexHash(ids, output, seed=self.seed, modulo=self.modulo)
            return
        if self.divisor is not None:
            ids = net.Div([ids, self.divisor], "quotient")
        net.Mod(ids, output, divisor=self.modulo, sign_follow_divisor=True)


class MergeIdLists(ModelLayer):
    """For each row, the distinct ids of several lists."""

    def __init__(self, model: Any, input_record: Any, name: str = "merged", **kwargs: Any) -> None:
        super().__init__(model, name, input_record, **kwargs)
        lists = list(input_record) if isinstance(input_record, schema.Struct) else []
        if not lists or not all(map(records.is_id_list, lists)):
            raise self.error("takes a tuple of id lists")
        limit = max(map(records.get_categorical_limit, lists))
        dtype = lists[0].items.field_type()
        ids = schema.Scalar(dtype, metadata=schema.Metadata(categorical_limit=limit))
        self.output_schema = schema.NewRecord(model.net, schema.List(ids))

    def add_ops(self, net: core.Net) -> None:
        net.MergeIdLists(self.input_record.field_blobs(), self.output_schema.field_blobs())


class SparseDropoutWithReplacement(ModelLayer):
    """Replaces a whole list by the one id `replacement_value`, with a chance for each net."""

    _default_name: ClassVar[str] = "sparse_dropout"
    _op_type: ClassVar[str] = "SparseDropoutWithReplacement"

    def __init__(
        self,
        model: Any,
        input_record: Any,
        dropout_prob_train: float,
        dropout_prob_eval: float,
        dropout_prob_predict: float,
        replacement_value: int,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name or self._default_name, input_record, **kwargs)
        if not records.is_id_list(input_record):
            raise self.error("takes a list of ids")
        self.train_ratio = inputs.share(self, "dropout_prob_train", dropout_prob_train)
        self.eval_ratio = inputs.share(self, "dropout_prob_eval", dropout_prob_eval)
        self.predict_ratio = inputs.share(self, "dropout_prob_predict", dropout_prob_predict)
        self.replacement_value = int(replacement_value)
        self.output_schema = schema.NewRecord(model.net, input_record.clone_schema())

    def add_train_ops(self, net: core.Net) -> None:
        self._drop(net, self.train_ratio)

    def add_eval_ops(self, net: core.Net) -> None:
        self._drop(net, self.eval_ratio)

    def add_ops(self, net: core.Net) -> None:
        self._drop(net, self.predict_ratio)

    def _drop(self, net: core.Net, ratio: float) -> None:
        before, after = ([r.items(), r.lengths()] for r in (self.input_record, self.output_schema))
        add = getattr(net, self._op_type)
        add(before, after, ratio=ratio, replacement_value=self.replacement_value)


class SparseItemwiseDropoutWithReplacement(SparseDropoutWithReplacement):
    """Replaces each id on its own by `replacement_value`, with a chance for each net."""

    _default_name = "sparse_itemwise_dropout"
    _op_type = "SparseItemwiseDropoutWithReplacement"


class MapToRange(ModelLayer):
    """Numbers ids from 1 in the order that training meets them. Other nets give new ids 0.

    The index lives on the host, so this layer runs in a workspace and not as a pure function.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        max_index: int,
        name: str = "map_to_range",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.dense(self, input_record, rank=0)
        create = ("LongIndexCreate", {"max_elements": inputs.size(self, "max_index", max_index)})
        self.handler = self.create_param("handler", None, create, model.NoOptim)
        self.output_schema = schema.Struct(
            ("indices", self.new_output(shape, "indices", np.int64)),
            ("handler", schema.Scalar(blob=self.handler)),
        )

    def add_train_ops(self, net: core.Net) -> None:
        keys = inputs.converted(net, self.input_record, "keys", np.int64)
        indices = net.IndexGet([self.handler, keys], self.output_schema.indices())
        net.StopGradient(indices, indices)

    def add_ops(self, net: core.Net) -> None:
        net.IndexFreeze(self.handler, self.handler)
        self.add_train_ops(net)
