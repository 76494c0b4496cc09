"""Several towers in one set of matrix products, and a blend of the parts of a model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.nn import kernels
from jaxnet.nn.interactions import pairwise_products
from jaxnet.ops.bags import native
from jaxnet.ops.padding import rowwise
from jaxnet.ops.registry import operator
from jaxnet.ops.twins import Twins

_LAST_SCALE = 0.5  # so that the logits start near 0
_LARGE = 1 << 17  # elements of an input


def tower_shapes(inputs: int, members: int, sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """The arrays in the parameter of `towers`. A layer's weights come before its bias."""
    shapes = [(inputs, sizes[-1]), (inputs, members * sizes[0]), (members, 1, sizes[0])]
    for ins, outs in itertools.pairwise(sizes):
        shapes += [(members, ins, outs), (members, 1, outs)]
    return shapes


def _cuts(inputs: int, members: int, sizes: Sequence[int]) -> list[tuple[int, int, Any, float]]:
    """Where each of those arrays starts and ends, its shape, and its scale."""
    shapes = tower_shapes(inputs, members, sizes)
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    scales = [_LAST_SCALE * inputs**-0.5, inputs**-0.5, inputs**-0.5]
    scales += [ins**-0.5 for ins in sizes[:-1] for _ in range(2)]
    scales[-2:] = [_LAST_SCALE * scale for scale in scales[-2:]]
    return list(zip([0, *ends], ends, shapes, scales))


def tower_weights(flat: Any, inputs: int, members: int, sizes: Sequence[int]) -> list[Any]:
    """Cuts the parameter up, and scales each layer by one over the root of its inputs."""
    cuts = _cuts(inputs, members, sizes)
    return [flat[start:end].reshape(shape) * scale for start, end, shape, scale in cuts]


def _product(x: jax.Array, weights: jax.Array) -> jax.Array:
    is_large = isinstance(x.size, int) and x.size >= _LARGE and weights.shape[1] >= 16
    return _large_product(x, weights) if is_large else x @ weights


@jax.custom_vjp
def _large_product(x: jax.Array, weights: jax.Array) -> jax.Array:
    return x @ weights


def _pulled_back(operands: Any, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    """On a CPU the weights' gradient is twice as quick transposed, which XLA would undo."""
    x, weights = operands
    return g @ weights.T, jax.lax.optimization_barrier(jnp.einsum("bo,bi->oi", g, x)).T


_large_product.defvjp(lambda x, weights: (x @ weights, (x, weights)), _pulled_back)


def _towers(flat: Any, *inputs: Any, members: int, sizes: Sequence[int], paired: int) -> Any:
    """The logits, the pairs, and each row's hidden activations."""
    starts, rows = [0, *itertools.accumulate(x.shape[1] for x in inputs)], inputs[0].shape[0]
    direct, first, *rest = tower_weights(flat, starts[-1], members, sizes)

    def times(weights: jax.Array) -> Any:
        return sum(_product(x, weights[at : at + x.shape[1]]) for x, at in zip(inputs, starts))

    y = times(first).reshape(rows, members, sizes[0]).transpose(1, 0, 2) + rest[0]
    hidden = [nothing := inputs[0][:, :0]]
    for weights, bias in zip(rest[1::2], rest[2::2]):
        y = jax.nn.relu(y)
        hidden.append(y.transpose(1, 0, 2).reshape(rows, members * y.shape[2]))
        y = y @ weights + bias
    pairs = pairwise_products(inputs[-1], width=paired) if paired else nothing
    return y.transpose(1, 0, 2) + times(direct)[:, None], pairs, jnp.concatenate(hidden, axis=1)


def _layers(inputs: Sequence[Any], members: int, sizes: Sequence[int]) -> dict[str, Any]:
    """As `Layer` in towers.h has them: the linear term, and then each member's."""
    width = sum(x.shape[1] for x in inputs)
    direct, *cuts = _cuts(width, members, sizes)
    table, scales = [(0, sizes[-1], -1, width, sizes[-1])], [direct[3]]
    for member in range(members):
        for (start, _, shape, scale), bias, outs in zip(cuts[::2], cuts[1::2], sizes):
            ins, stride = shape[-2:]
            start += member * outs * (1 if len(shape) == 2 else ins)
            table.append((start, stride, bias[0] + member * outs, ins, outs))
            scales.append(scale)
    return {"table": np.array(table, np.int32).ravel(), "scales": np.array(scales, np.float32)}


def _results(rows: int, members: int, sizes: Sequence[int], paired: int) -> list[Any]:
    shapes = (rows, members, sizes[-1]), (rows, paired), (rows, members * sum(sizes[:-1]))
    return [(shape, np.float32) for shape in shapes]


def _by_kernel(flat: Any, *inputs: Any, members: int, sizes: Sequence[int], paired: int) -> Any:
    results = _results(len(inputs[0]), members, sizes, paired)
    return kernels.call("towers", results, flat, *inputs, **_layers(inputs, members, sizes))


def _gradient(arrays: Any, results: Any, cotangents: Any, *, paired: int, **form: Any) -> Any:
    *others, last = arrays
    # XLA would copy a reshaped array for the kernel to overwrite, so this undoes the flattening.
    given = *others, last.reshape(len(last), -1, paired) if paired else last
    shapes, layers = [(x.shape, x.dtype) for x in given], _layers(arrays[1:], **form)
    gradients = kernels.call(
        "towers_gradient", shapes, *cotangents, results[-1], *given, in_place=True, **layers
    )
    return [g.reshape(x.shape) for g, x in zip(gradients, arrays)]


_TOWERS = Twins(_towers, _by_kernel, gradient=_gradient, kept=1)


@operator("Towers", padding=rowwise(when=lambda arrays: range(len(arrays) - 1)))
def towers(*arrays: jax.Array, members: int, sizes: tuple[int, ...], paired: int = 0) -> Any:
    """Towers of ReLUs that share only their input and a linear term: [B, members, sizes[-1]].

    All but the last of `arrays` are the input, side by side. The last holds all weights, and should
    start uniform from -1 to 1: a program compiles far quicker with one such array than with many.

    With `paired`, the last input holds vectors of that width, and a second result is their
    `pairwise_products`. On a CPU that spares several passes over them.
    """
    *inputs, flat = arrays
    form: Any = {"members": members, "sizes": tuple(sizes), "paired": paired}
    if _suits_kernel(inputs, flat, **form):
        logits, pairs, _ = _TOWERS((flat, *inputs), _results(len(inputs[0]), **form), **form)
    else:
        logits, pairs, _ = _towers(flat, *inputs, **form)
    return (logits, pairs) if paired else logits


def _suits_kernel(inputs: Any, flat: Any, members: int, sizes: Sequence[int], paired: int) -> bool:
    """It trusts the shapes. Wrong ones go to the definition, which refuses them."""
    if not (kernels.can_take(np.float32, flat, *inputs) and native.has_wide_vectors()):
        return False
    if any(x.ndim != 2 or len(x) != len(inputs[0]) for x in inputs) or min(members, *sizes) < 1:
        return False
    size = _cuts(sum(x.shape[1] for x in inputs), members, sizes)[-1][1]
    pairs_fit = not paired or (paired > 0 and inputs[-1].shape[1] % paired == 0)
    return flat.shape == (size,) and pairs_fit


@operator("MemberMeans", padding=rowwise())
def member_means(*parts: jax.Array) -> jax.Array:
    """The mean logits of P parts, each [B, W] or [B, members, W]: [B, P, W]."""
    return jnp.stack([z.mean(1) if z.ndim == 3 else z for z in parts], axis=1)


@operator("Blend", padding=rowwise("means"))
def blend(means: jax.Array, weights: jax.Array) -> jax.Array:
    """A weighted sum of the parts' logits [B, P, W]. `weights` [P + 1, W] ends in an offset."""
    return (means * weights[None, :-1]).sum(1) + weights[-1:]
