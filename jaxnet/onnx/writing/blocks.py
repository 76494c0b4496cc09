"""Writers for the blocks of `jaxnet.nn`."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxnet import nn  # noqa: F401  (registers the operators)
from jaxnet.nn.ensembles import tower_weights
from jaxnet.onnx.writing.graph import Graph, Value
from jaxnet.onnx.writing.nets import WRITERS, writer

_SWAP = [1, 0, 2]


def _stacked(g: Graph, vectors: tuple[Value, ...]) -> Value:
    return WRITERS["Concat"](g, *vectors, axis=1, add_axis=True, order="NCHW")


@writer("PairwiseDots")
def pairwise_dots(g: Graph, *vectors: Value) -> Value:
    stack, (row, column) = _stacked(g, vectors), np.tril_indices(len(vectors), -1)
    products = g.Flatten(g.MatMul(stack, g.Transpose(stack, perm=[0, 2, 1])))
    return g.Gather(products, row * len(vectors) + column, axis=1)


@writer("SumOfPairwiseDots")
def sum_of_pairwise_dots(g: Graph, *vectors: Value) -> Value:
    stack = _stacked(g, vectors)
    total, squares = g.ReduceSum(stack, [1], keepdims=0), g.ReduceSumSquare(stack, [1], keepdims=0)
    return g.Mul(g.ReduceSum(g.Sub(g.Mul(total, total), squares), [1]), 0.5)


@writer("PairwiseProducts")
def pairwise_products(g: Graph, x: Value, *, width: int) -> Value:
    stack = g.Reshape(x, [0, x.sizes(slice(1, 2))[0] // width, width])
    total, squares = g.ReduceSum(stack, [1], keepdims=0), g.ReduceSumSquare(stack, [1], keepdims=0)
    return g.Mul(g.Sub(g.Mul(total, total), squares), 0.5)


@writer("Towers")
def towers(g: Graph, *arrays: Value, members: int, sizes: tuple[int, ...], paired: int) -> Any:
    x, flat = g.Concat(*arrays[:-1], axis=1), arrays[-1].array
    direct, first, *rest = tower_weights(flat, x.sizes(slice(1, 2))[0], members, sizes)
    y = g.Transpose(g.Reshape(g.MatMul(x, first), [0, members, sizes[0]]), perm=_SWAP)
    y = g.Add(y, rest[0])
    for weights, bias in zip(rest[1::2], rest[2::2]):
        y = g.Add(g.MatMul(g.Relu(y), weights), bias)
    logits = g.Add(g.Transpose(y, perm=_SWAP), g.Unsqueeze(g.MatMul(x, direct), [1]))
    return (logits, pairwise_products(g, arrays[-2], width=paired)) if paired else logits


@writer("MemberMeans")
def member_means(g: Graph, *parts: Value) -> Value:
    means = (g.ReduceMean(z, [1]) if z.ndim == 3 else g.Unsqueeze(z, [1]) for z in parts)
    return g.Concat(*means, axis=1)


@writer("Blend")
def blend(g: Graph, means: Value, weights: Value) -> Value:
    known: Any = weights.array
    return g.Add(g.ReduceSum(g.Mul(means, known[:-1]), [1], keepdims=0), known[-1])


@writer("Crosses")
def crosses(g: Graph, x: Value, *parameters: Value, depth: int) -> Value:
    maps, crossed = list(zip(parameters[::2], parameters[1::2])), x
    for level in np.split(np.arange(len(maps)), depth):
        mixed = crossed
        for at in level:
            mixed = g.Gemm(mixed, *maps[at], transB=1)
        crossed = g.Add(g.Mul(x, mixed), crossed)
    return crossed


@writer("MixOfExperts")
def mix_of_experts(g: Graph, gate: Value, *experts: Value) -> Value:
    weights = g.Unsqueeze(g.Softmax(gate), [2])
    return g.ReduceSum(g.Mul(weights, _stacked(g, experts)), [1], keepdims=0)


@writer("HeadScores")
def head_scores(
    g: Graph, logits: Value, *, link: str, start: int, offsets: tuple[float, ...], scale: float
) -> Value:
    z = g.Slice(logits, [start], [start + len(offsets)], [logits.ndim - 1])
    z = g.Add(g.Mul(z, scale), np.array(offsets, np.float32))
    scores = z if link == "identity" else g.node(link.capitalize(), z)
    return g.ReduceMean(scores, [1], keepdims=0) if logits.ndim == 3 else scores
