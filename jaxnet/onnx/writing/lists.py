"""Writers for pooled lookups and the other operators on lists. ONNX has none, so they are built.

The number of lists and the number of their values stay separate dynamic sizes.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jaxnet.onnx.writing.graph import Graph, Value
from jaxnet.onnx.writing.nets import WRITERS, writer
from jaxnet.ops.checks import expect

_BLOCK = 8


def _ends(g: Graph, lengths: Value) -> Value:
    return g.CumSum(g.cast(lengths, np.int64), 0)


def _starts(g: Graph, lengths: Value) -> Value:
    return g.Sub(_ends(g, lengths), g.cast(lengths, np.int64))


def _count(g: Graph, lengths: Value) -> Value:
    return g.ReduceSum(g.cast(lengths, np.int64), [0])


def owners(g: Graph, lengths: Value) -> Value:
    """The list that each value is in: the number of lists that end at it or before."""
    places = g.filled(g.Add(_count(g, lengths), 1), np.int64(0), (None,))
    ones = g.filled(g.Shape(lengths), np.int64(1), lengths.shape)
    endings = g.ScatterElements(places, _ends(g, lengths), ones, reduction="add")
    return g.Slice(g.CumSum(endings, 0), [0], [-1])


def positions(g: Graph, lengths: Value) -> Value:
    """The place of each value in its list."""
    every = g.Range(0, g.Squeeze(_count(g, lengths), [0]), 1)
    return g.Sub(every, g.Gather(_starts(g, lengths), owners(g, lengths)))


def _per_row(g: Graph, vector: Value, rows: Value) -> Value:
    return g.Unsqueeze(vector, list(range(1, rows.ndim))) if rows.ndim > 1 else vector


def _combined(g: Graph, rows: Value, lengths: Value, reduction: str, start: float) -> Value:
    # Not ScatterND: onnxruntime runs that on several threads, which race on repeated indices.
    index = g.Expand(_per_row(g, owners(g, lengths), rows), g.Shape(rows), result_shape=rows.shape)
    shape = g.Concat(g.Shape(lengths), g.Shape(rows, start=1), axis=0)
    empty = g.filled(shape, rows.dtype.type(start), (*lengths.shape, *rows.shape[1:]))
    return g.ScatterElements(empty, index, rows, reduction=reduction)


def _block_sums(g: Graph, rows: Value, lengths: Value) -> tuple[Value, Value]:
    """The sum of each block of a few rows within a list, and how many blocks each list has."""
    counts = g.Div(g.Add(g.cast(lengths, np.int64), _BLOCK - 1), _BLOCK)
    firsts = g.Add(
        lengths_tile(g, _starts(g, lengths), counts), g.Mul(positions(g, counts), _BLOCK)
    )
    places = g.Add(g.Unsqueeze(firsts, [1]), list(range(_BLOCK)))
    inside = g.Less(places, g.Unsqueeze(lengths_tile(g, _ends(g, lengths), counts), [1]))
    one_row = g.Concat([1], g.Shape(rows, start=1), axis=0)
    ending_in_zeros = g.Concat(
        rows, g.filled(one_row, rows.dtype.type(0), (1, *rows.shape[1:])), axis=0
    )
    blocks = g.Gather(ending_in_zeros, g.Where(inside, places, -1))
    return g.ReduceSum(blocks, [1], keepdims=0), counts


@writer("LengthsSum")
def lengths_sum(g: Graph, rows: Value, lengths: Value) -> Value:
    """Scatters are slow, so blocks are added up first. A running total would be quicker still,
    but one huge value would then spoil all the lists after it."""
    wide = g.cast(rows, np.float32) if rows.dtype == np.float16 else rows
    return g.cast(_combined(g, *_block_sums(g, wide, lengths), "add", 0), rows.dtype)


@writer("LengthsMean")
def lengths_mean(g: Graph, rows: Value, lengths: Value) -> Value:
    sizes = g.Max(g.cast(lengths, rows.dtype), 1.0)
    return g.Div(lengths_sum(g, rows, lengths), _per_row(g, sizes, rows))


@writer("LengthsWeightedSum")
def lengths_weighted_sum(
    g: Graph, rows: Value, weights: Value, lengths: Value, *, grad_on_weights: bool = False
) -> Value:
    return lengths_sum(g, g.Mul(rows, _per_row(g, g.cast(weights, rows.dtype), rows)), lengths)


@writer("LengthsMax")
def lengths_max(g: Graph, rows: Value, lengths: Value) -> Value:
    expect(rows.dtype.kind == "f", "only floats can be written", got=str(rows.dtype))
    filled = _per_row(g, g.Greater(g.cast(lengths, np.int64), 0), rows)
    return g.Where(filled, _combined(g, rows, lengths, "max", -np.inf), 0.0)


@writer("LengthsTile", "LengthsBroadcast")
def lengths_tile(g: Graph, rows: Value, lengths: Value, like: Value | None = None) -> Value:
    return g.Gather(rows, owners(g, lengths))


@writer("LengthsSoftmax")
def lengths_softmax(g: Graph, rows: Value, lengths: Value) -> Value:
    powers = g.Exp(g.Sub(rows, lengths_tile(g, lengths_max(g, rows, lengths), lengths)))
    return g.Div(powers, lengths_tile(g, lengths_sum(g, powers, lengths), lengths))


@writer("LengthsRangeFill", "LengthsPositions")
def lengths_range_fill(g: Graph, lengths: Value, like: Value | None = None) -> Value:
    return g.cast(positions(g, lengths), np.int32)


@writer("LengthsToSegmentIds")
def lengths_to_segment_ids(g: Graph, lengths: Value) -> Value:
    return g.cast(owners(g, lengths), np.int32)


@writer("LengthsToWeights")
def lengths_to_weights(g: Graph, lengths: Value, *, power: float) -> Value:
    return lengths_tile(g, g.Pow(g.cast(lengths, np.float32), -power), lengths)


def _plain_rows(g: Graph, table: Value, indices: Value) -> Value:
    rows = g.Gather(table, indices)
    return g.cast(rows, np.float32) if rows.dtype == np.float16 else rows


@writer("GatherFused8BitRowwise")
def _fused_rows(g: Graph, table: Value, indices: Value) -> Value:
    """Each row ends in the bytes of a float32 scale and bias, which ONNX needs apart."""
    codes, tail = g.once(table, lambda: _taken_apart(g, table))
    ends = g.Gather(tail, indices)
    scale, bias = (g.Slice(ends, [at], [at + 1], [-1]) for at in (0, 1))
    return g.Add(g.Mul(g.cast(g.Gather(codes, indices), np.float32), scale), bias)


def _taken_apart(g: Graph, table: Value) -> tuple[Value, Value]:
    expect(table.array is not None, "a quantized table must be a parameter")
    fused = np.asarray(table.array)
    tail = np.ascontiguousarray(fused[:, -8:]).view("<f4")
    return g.constant(fused[:, :-8], f"{table.name}/codes"), g.constant(
        tail, f"{table.name}/scales"
    )


def _lookup(pool: Callable[..., Value], read: Callable[..., Value]) -> Callable[..., Value]:
    def write(g: Graph, table: Value, *inputs: Value, grad_on_weights: bool = False) -> Value:
        *weights, indices, lengths = inputs
        return pool(g, read(g, table, indices), *weights, lengths)

    return write


for _kind in ("Sum", "Mean", "WeightedSum"):
    _pool = WRITERS[f"Lengths{_kind}"]
    WRITERS[f"SparseLengths{_kind}"] = _lookup(_pool, _plain_rows)
    WRITERS[f"SparseLengths{_kind}Fused8BitRowwise"] = _lookup(_pool, _fused_rows)
WRITERS["SparseLengthsMax"] = _lookup(lengths_max, _plain_rows)


@writer("SparseLengthsPositionalWeightedSum")
def positional_weighted_sum(
    g: Graph, table: Value, weights: Value, indices: Value, lengths: Value
) -> Value:
    by_place = g.Gather(weights, positions(g, lengths))
    return lengths_weighted_sum(g, _plain_rows(g, table, indices), by_place, lengths)
