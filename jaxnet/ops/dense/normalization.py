"""Normalization within each example."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.dense.batch_norm import affine_channel
from jaxnet.ops.dense.common import (
    Order,
    as_matrix,
    axis_in,
    channel_axis,
    spares_rows,
    widened,
)
from jaxnet.ops.dense.reductions import reduce_l1, reduce_l2
from jaxnet.ops.padding import Rows, buffer_of, counted, masked, rowwise, with_rows_of
from jaxnet.ops.registry import operator

__all__ = [
    "group_norm", "instance_norm", "layer_norm", "lrn", "normalize", "normalize_l1", "rms_norm",
]  # fmt: skip

_ROWS_OF_X = rowwise("x", when=lambda x, axis: spares_rows(x, axis))


def _standardized(matrix: jax.Array, epsilon: float) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each row with mean 0 and variance 1, its mean, and its `sqrt(variance + epsilon)`."""
    values = widened(matrix)
    mean = jnp.mean(values, -1, keepdims=True)
    std = jnp.sqrt(jnp.mean(jnp.square(values - mean), -1, keepdims=True) + epsilon)
    dtype = matrix.dtype
    return ((values - mean) / std).astype(dtype), mean.astype(dtype), std.astype(dtype)


def _scaled_and_shifted(matrix: jax.Array, gamma: jax.Array, beta: jax.Array) -> jax.Array:
    width, got = matrix.shape[1], f"shapes {gamma.shape} and {beta.shape}"
    expect(gamma.size == beta.size == width, f"gamma and beta must have {width} elements", got=got)
    return matrix * jnp.ravel(gamma) + jnp.ravel(beta)


@operator("LayerNorm", padding=_ROWS_OF_X)
def layer_norm(
    x: jax.Array,
    gamma: jax.Array | None = None,
    beta: jax.Array | None = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    elementwise_affine: bool = False,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`(x - mean) / std` over the axes from `axis` on, where `std = sqrt(variance + epsilon)`.

    With `elementwise_affine` it is then multiplied by `gamma` and shifted by `beta`. Also returns
    `mean` and `std`, which have one axis of size 1 for all those.
    """
    expect_floats(x, "x")
    given = {gamma is not None, beta is not None, elementwise_affine}
    expect(len(given) == 1, "gamma, beta and elementwise_affine=1 go together")
    axis = axis_in(axis, x.ndim)
    y, mean, std = _standardized(as_matrix(x, axis), epsilon)
    if gamma is not None and beta is not None:
        y = _scaled_and_shifted(y, gamma, beta)
    kept = (*x.shape[:axis], 1)
    return y.reshape(x.shape), mean.reshape(kept), std.reshape(kept)


@operator("RMSNorm", padding=_ROWS_OF_X)
def rms_norm(
    x: jax.Array, gamma: jax.Array, beta: jax.Array, *, axis: int = 1, eps: float = 0.0
) -> tuple[jax.Array, jax.Array]:
    """`x * r * gamma + beta` and `r = 1 / sqrt(mean(x ** 2) + eps)`, taken from `axis` on."""
    expect_floats(x, "x")
    axis = axis_in(axis, x.ndim)
    matrix = as_matrix(x, axis)
    factor = jax.lax.rsqrt(jnp.mean(jnp.square(widened(matrix)), 1) + eps).astype(matrix.dtype)
    y = _scaled_and_shifted(matrix * factor[:, None], gamma, beta)
    return y.reshape(x.shape), factor.reshape(x.shape[:axis])


@operator("GroupNorm", padding=rowwise("x"), ignore=("is_test",))
def group_norm(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    *,
    group: int = 32,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Standardizes each of `group` sets of channels of each example, then applies `affine_channel`.

    Also returns the means and the inverse standard deviations, [N, group].
    """
    axis = channel_axis(x, order)
    got = f"{group}, for {x.shape[axis]} channels"
    expect(group > 0 and x.shape[axis] % group == 0, "'group' must divide the channels", got=got)
    planes = jnp.moveaxis(x, axis, 1)
    groups = planes.reshape(x.shape[0], group, math.prod(x.shape[1:]) // group)
    normal, mean, std = _standardized(groups, epsilon)
    normal = jnp.moveaxis(normal.reshape(planes.shape), 1, axis)
    return affine_channel(normal, scale, bias, order=order), mean[..., 0], 1 / std[..., 0]


@operator("InstanceNorm", padding=rowwise("x"), ignore=("is_test",))
def instance_norm(
    x: jax.Array, scale: jax.Array, bias: jax.Array, *, epsilon: float = 1e-5, order: Order = "NCHW"
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`group_norm` with one group for each channel."""
    channels = x.shape[channel_axis(x, order)]
    return group_norm(x, scale, bias, group=channels, epsilon=epsilon, order=order)


@operator("LRN", padding=rowwise())
def lrn(
    x: jax.Array,
    *,
    size: int,
    alpha: float,
    beta: float,
    bias: float = 1.0,
    order: Order = "NCHW",
) -> tuple[jax.Array, jax.Array]:
    """`x / s ** beta` and `s = bias + alpha * mean(x ** 2)`, over the `size` nearest channels."""
    expect(size > 0 and size % 2, "'size' must be odd", got=str(size))
    axis = channel_axis(x, order)
    window = [size if at == axis else 1 for at in range(x.ndim)]
    sums = jax.lax.reduce_window(jnp.square(x), 0.0, jax.lax.add, window, (1,) * x.ndim, "SAME")
    scale = bias + alpha / size * sums
    return x * scale**-beta, scale


@operator("Normalize", padding=counted())
def normalize(x: Rows, *, axis: int = -1) -> Rows:
    """`x` over its Euclidean norm along `axis`, which counts as at least 1e-12."""
    values = widened(masked(x))
    norms = buffer_of(reduce_l2(values, axes=(axis,)))
    return with_rows_of(x, (values / jnp.maximum(norms, 1e-12)).astype(x.dtype))


@operator("NormalizeL1", padding=counted())
def normalize_l1(x: Rows, *, axis: int = -1) -> Rows:
    """`x` over the sum of its absolute values along `axis`. Zeros stay zeros."""
    expect_floats(x, "x")
    values = widened(masked(x))
    norms = buffer_of(reduce_l1(values, axes=(axis,)))
    return with_rows_of(x, (values / jnp.where(norms == 0, 1, norms)).astype(x.dtype))
