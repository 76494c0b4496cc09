"""A ranker's predict net in the form that both formats are written from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from jaxnet import engine
from jaxnet.ops.ragged.quantized.conversions import float_to_fused_8bit_rowwise_quantized
from jaxnet.proto.caffe2_pb2 import NetDef, OperatorDef
from jaxnet.schema.features import Encoder

_POOLS = {f"SparseLengths{kind}": f"Lengths{kind}" for kind in ("Sum", "Mean", "WeightedSum")}
_FACTOR_BYTES = 8  # a quantized row's scale and bias


class Model(Protocol):
    """What export reads of a `Ranker`."""

    @property
    def encoder(self) -> Encoder: ...
    @property
    def nets(self) -> Any: ...
    @property
    def params(self) -> Mapping[str, Any]: ...
    @property
    def score_names(self) -> Sequence[str]: ...


@dataclasses.dataclass(frozen=True)
class ScoringNet:
    """Every lookup is a gather, followed for a list by its pooling.

    Attributes:
        numbers: The blob of all numbers, or None.
        categories: The blobs of each category's lengths, which are all 1, and ids.
        lists: The blobs of each list's lengths, ids and perhaps weights.
    """

    net: NetDef
    params: dict[str, np.ndarray]
    numbers: str | None
    categories: list[list[str]]
    lists: list[list[str]]
    scores: str

    @classmethod
    def of(cls, model: Model, quantize: bool) -> ScoringNet:
        nets, encoder = model.nets, model.encoder
        categories = [nets.ids[feature.name] for feature in encoder.categories]
        lists = [nets.ids[feature.name] for feature in encoder.lists]
        ones = {lengths for lengths, _ in categories}
        net = NetDef(op=[part for op in nets.predict.op for part in _in_parts(op, ones)])
        params = {name: np.asarray(value) for name, value in model.params.items()}
        if quantize:
            _quantize(net, params)
        return cls(net, params, nets.numbers, categories, lists, nets.scores)


def _in_parts(op: OperatorDef, ones: set[str]) -> Iterator[OperatorDef]:
    if op.type not in _POOLS:
        yield op
        return
    table, *weights, ids, lengths = op.input
    if lengths in ones and not weights:
        yield OperatorDef(type="Gather", input=[table, ids], output=op.output)
    else:
        rows = f"{op.output[0]}/rows"
        yield OperatorDef(type="Gather", input=[table, ids], output=[rows])
        yield OperatorDef(type=_POOLS[op.type], input=[rows, *weights, lengths], output=op.output)


def _quantize(net: NetDef, params: dict[str, np.ndarray]) -> None:
    """Stores in 8 bits each table that is only gathered from, unless its rows are too short to gain."""
    for name, table in params.items():
        if table.dtype != np.float32 or table.ndim != 2 or 3 * table.shape[1] <= _FACTOR_BYTES:
            continue
        readers = [op for op in net.op if name in op.input]
        if readers and all(op.type == "Gather" and not op.arg for op in readers):
            params[name] = np.asarray(engine.jit(float_to_fused_8bit_rowwise_quantized)(table))
            for op in readers:
                op.type = "GatherFused8BitRowwise"
