"""Normalization layers. Those that ONNX defines by a function body are expanded instead."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.onnx.ops.axes import along, axis_in
from jaxnet.onnx.ops.elementwise import widened
from jaxnet.onnx.ops.reductions import lp_norm
from jaxnet.ops.checks import expect
from jaxnet.ops.registry import operator


def _normalized(
    x: jax.Array, mean: jax.Array, var: jax.Array, scale: jax.Array, bias: jax.Array, epsilon: float
) -> jax.Array:
    factor = widened(scale) * lax.rsqrt(widened(var) + epsilon)
    return ((widened(x) - widened(mean)) * factor + widened(bias)).astype(x.dtype)


@operator("onnx::BatchNormalization", ignore=("is_test", "spatial"))
def batch_normalization(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    mean: jax.Array,
    var: jax.Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: bool = False,
    num_outputs: int,
) -> jax.Array | tuple[jax.Array, ...]:
    def normalized_by(centre: jax.Array, spread: jax.Array) -> jax.Array:
        shape = centre.shape + (1,) * (x.ndim - 1 - centre.ndim)
        centre, spread, factor, shift = (v.reshape(shape) for v in (centre, spread, scale, bias))
        return _normalized(x, centre, spread, factor, shift, epsilon)

    # Before opset 14, asking for the statistics was what chose training.
    if not training_mode and num_outputs == 1:
        return normalized_by(mean, var)
    expect(mean.ndim == 1, "training needs one mean for each channel", got=f"shape {mean.shape}")
    axes = (0, *range(2, x.ndim))
    seen_mean, seen_var = widened(x).mean(axes), widened(x).var(axes)
    y = normalized_by(seen_mean, seen_var)
    new_mean = (mean * momentum + seen_mean * (1 - momentum)).astype(mean.dtype)
    new_var = (var * momentum + seen_var * (1 - momentum)).astype(var.dtype)
    return y, new_mean, new_var, seen_mean.astype(mean.dtype), seen_var.astype(var.dtype)


@operator("onnx::InstanceNormalization")
def instance_normalization(
    x: jax.Array, scale: jax.Array, bias: jax.Array, *, epsilon: float = 1e-5
) -> jax.Array:
    axes = tuple(range(2, x.ndim))
    mean, var = widened(x).mean(axes, keepdims=True), widened(x).var(axes, keepdims=True)
    return _normalized(x, mean, var, along(scale, 1, x.ndim), along(bias, 1, x.ndim), epsilon)


@operator("onnx::LayerNormalization", ignore=("stash_type",))
def layer_normalization(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    # The function body takes the variance as E[x^2] - E[x]^2, which cancels for large means.
    axes = tuple(range(axis_in(axis, x.ndim), x.ndim))
    mean, var = widened(x).mean(axes, keepdims=True), widened(x).var(axes, keepdims=True)
    y = _normalized(x, mean, var, scale, jnp.zeros((), x.dtype) if bias is None else bias, epsilon)
    return y, mean.astype(jnp.float32), lax.rsqrt(var + epsilon).astype(jnp.float32)


@operator("onnx::LpNormalization")
def lp_normalization(x: jax.Array, *, axis: int = -1, p: int = 2) -> jax.Array:
    norm = lp_norm(widened(x), p, axis=axis_in(axis, x.ndim), keepdims=True)
    return (x / jnp.where(norm == 0, 1, norm)).astype(x.dtype)


@operator("onnx::LRN")
def lrn(
    x: jax.Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> jax.Array:
    squares = jnp.square(widened(x))
    window = [size if at == 1 else 1 for at in range(x.ndim)]
    total = lax.reduce_window(
        squares, np.zeros((), squares.dtype), lax.add, window, (1,) * x.ndim, "SAME"
    )
    return (x / (bias + alpha / size * total) ** beta).astype(x.dtype)
