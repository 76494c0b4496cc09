"""Multiplying tensors, or their rows, by given factors."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats, require
from jaxnet.ops.dense.common import scalar_of
from jaxnet.ops.padding import Rows, counted, masked, rowwise, with_rows_of
from jaxnet.ops.registry import operator

__all__ = ["clip_tensor_by_scaling", "row_mul", "scale_blobs", "square_root_divide"]


@operator("RowMul", padding=rowwise(when=lambda x, weights: x.ndim > 0 and weights.ndim == 1))
def row_mul(x: jax.Array, weights: jax.Array) -> jax.Array:
    """Row i of `x` times `weights[i]`: [N, ...], [N] -> [N, ...]."""
    expect_floats(x, "x")
    got = f"shapes {x.shape} and {weights.shape}"
    expect(x.ndim and weights.size == x.shape[0], "there must be one factor for each row", got=got)
    return x * jnp.reshape(weights, (x.shape[0],) + (1,) * (x.ndim - 1)).astype(x.dtype)


@operator("SquareRootDivide", wrt=("x",), padding=rowwise())
def square_root_divide(x: jax.Array, scale: jax.Array) -> jax.Array:
    """Row i of `x` over `sqrt(scale[i])`, or unchanged if that is 0: [N, ...], [N] -> [N, ...]."""
    require(scale >= 0, "a scale is negative", got="'{blob[scale]}'[{at}] is {value}", value=scale)
    dtype = jnp.promote_types(x.dtype, jnp.float32)
    return row_mul(x, jax.lax.rsqrt(jnp.where(scale == 0, 1, scale).astype(dtype)))


@operator("ScaleBlobs", padding=counted())
def scale_blobs(*inputs: Rows, scale: float = 1.0) -> tuple[Rows, ...]:
    """Each input times `scale`."""
    for x in inputs:
        expect_floats(x, "the inputs")
    return tuple(with_rows_of(x, masked(x) * scale) for x in inputs)


@operator("ClipTensorByScaling", wrt=(), padding=rowwise("x"))
def clip_tensor_by_scaling(
    x: jax.Array, norm: jax.Array, multiplier: jax.Array | None = None, *, threshold: float
) -> jax.Array:
    """`x * min(1, limit / norm)`, where the limit is `threshold`, times `multiplier` if given."""
    expect_floats(x, "x")
    expect(threshold > 0, "'threshold' must be positive", got=str(threshold))
    limit = threshold if multiplier is None else threshold * scalar_of(multiplier, "multiplier")
    norm = scalar_of(norm, "norm")
    return x * jnp.where(norm > limit, limit / norm, 1).astype(x.dtype)
