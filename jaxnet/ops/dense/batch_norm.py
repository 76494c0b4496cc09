"""Statistics for each channel over a whole batch, and normalization by them."""

from __future__ import annotations

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect
from jaxnet.ops.dense.common import (
    Order,
    channel_axis,
    divided,
    expect_alike,
    per_channel,
    true_shape,
    widened,
)
from jaxnet.ops.padding import Rows, counted, masked, rowwise, with_rows_of
from jaxnet.ops.registry import operator

__all__ = [
    "affine_channel", "batch_moments", "channel_backprop_stats", "channel_stats", "spatial_bn",
]  # fmt: skip


def _channel_sums(values: jax.Array, order: Order) -> jax.Array:
    kept = channel_axis(values, order)
    return jnp.sum(values, [axis for axis in range(values.ndim) if axis != kept])


def elements_per_channel(x: Rows, order: Order) -> Any:
    kept = channel_axis(x, order)
    return math.prod(size for axis, size in enumerate(true_shape(x)) if axis != kept)


@operator("ChannelStats", padding=counted())
def channel_stats(x: Rows, *, order: Order = "NCHW") -> tuple[jax.Array, jax.Array]:
    """The sum of each channel, and the sum of its squares: [N, C, ...] -> [C], [C]."""
    values = widened(masked(x))
    return _channel_sums(values, order), _channel_sums(values * values, order)


@operator("BatchMoments", padding=counted())
def batch_moments(x: Rows, *, order: Order = "NCHW") -> tuple[jax.Array, jax.Array]:
    """The mean of each channel, and the mean of its squares: [N, C, ...] -> [C], [C]."""
    sums, squares = channel_stats(x, order=order)
    count = elements_per_channel(x, order)
    return divided(sums, count), divided(squares, count)


@operator("ChannelBackpropStats", wrt=())
def channel_backprop_stats(
    x: jax.Array, mean: jax.Array, inv_std: jax.Array, gradient: jax.Array, *, order: Order = "NCHW"
) -> tuple[jax.Array, jax.Array]:
    """The gradients of `spatial_bn`'s scale and bias, given that of its output: [C], [C]."""
    expect_alike((x, gradient))
    normal = (x - per_channel(mean, "mean", x, order)) * per_channel(inv_std, "inv_std", x, order)
    return _channel_sums(normal * gradient, order), _channel_sums(gradient, order)


@operator(
    "AffineChannel",
    wrt=lambda is_learnable: ("x", "scale", "bias") if is_learnable else ("x",),
    padding=rowwise("x"),
)
def affine_channel(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    *,
    order: Order = "NCHW",
    is_learnable: bool = False,
) -> jax.Array:
    """`x * scale + bias` for each channel. In nets the two get gradients with `is_learnable`."""
    return x * per_channel(scale, "scale", x, order) + per_channel(bias, "bias", x, order)


def _mean_and_variance(x: Rows, order: Order) -> tuple[jax.Array, jax.Array]:
    values, count = widened(masked(x)), elements_per_channel(x, order)
    mean = divided(_channel_sums(values, order), count)
    # Two passes: the mean of squares less the squared mean cancels badly for large features.
    deviations = masked(with_rows_of(x, values - per_channel(mean, "mean", x, order)))
    return mean, divided(_channel_sums(deviations * deviations, order), count)


@operator("SpatialBN", wrt=("x", "scale", "bias", "sums", "squares"), padding=counted("x"))
def spatial_bn(
    x: Rows,
    scale: jax.Array,
    bias: jax.Array,
    mean: jax.Array,
    var: jax.Array,
    sums: jax.Array | None = None,
    squares: jax.Array | None = None,
    *,
    is_test: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    order: Order = "NCHW",
    num_batches: int = 1,
    spatial: Literal[1] = 1,
) -> tuple[Rows, jax.Array, jax.Array, jax.Array, jax.Array]:
    """Batch normalization: `(x - m) / sqrt(v + epsilon) * scale + bias` for each channel.

    With `is_test`, `m` and `v` are `mean` and `var`. Otherwise they are the batch's, or come from
    the `channel_stats` of `num_batches` batches. Also returns the running `mean` and `var`, moved
    towards them by `1 - momentum`, then `m` and `1 / sqrt(v + epsilon)`.
    """
    expect((sums is None) == (squares is None), "give both sums and squares, or neither")
    expect(num_batches == 1 or sums is not None or is_test, "num_batches needs sums and squares")
    for name, running in (("mean", mean), ("var", var)):
        per_channel(running, name, x, order)
    count = elements_per_channel(x, order) * num_batches
    if is_test:
        center, spread = mean, var
    elif sums is None or squares is None:
        center, spread = _mean_and_variance(x, order)
    else:
        center = divided(sums, count)
        spread = divided(squares, count) - center * center
    inv_std = jax.lax.rsqrt(spread + epsilon)
    centered = masked(x) - per_channel(center, "mean", x, order)
    factor = per_channel(scale, "scale", x, order).ravel() * inv_std.ravel()
    y = with_rows_of(x, affine_channel(centered, factor, bias, order=order).astype(x.dtype))
    if is_test:
        return y, mean, var, center, inv_std
    unbiased = spread + divided(spread, count - 1)
    moved = (momentum * mean + (1 - momentum) * center, momentum * var + (1 - momentum) * unbiased)
    # An empty batch says nothing, so it leaves the running figures alone.
    mean, var = (jnp.where(count > 0, new, old) for new, old in zip(moved, (mean, var)))
    return y, mean, var, jnp.where(count > 0, center, 0), jnp.where(count > 0, inv_std, 0)
