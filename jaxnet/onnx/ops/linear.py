"""Matrix products, also of quantized integers."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.onnx.ops.casts import saturated
from jaxnet.onnx.ops.elementwise import widened
from jaxnet.ops.checks import expect, expect_rank
from jaxnet.ops.registry import operator


@operator("onnx::MatMul")
def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    fits = a.ndim and b.ndim and a.shape[-1] == b.shape[max(b.ndim - 2, 0)]
    expect(fits, "the inner sizes differ", got=f"shapes {a.shape} and {b.shape}")
    return jnp.matmul(a, b)


@operator("onnx::Gemm", ignore=("broadcast",))
def gemm(
    a: jax.Array,
    b: jax.Array,
    c: jax.Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> jax.Array:
    expect_rank(b, "B", 2)
    result = matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    if alpha != 1:
        result = alpha * result
    if c is not None and beta != 0:
        result += jnp.broadcast_to(c if beta == 1 else beta * c, result.shape)
    return result.astype(a.dtype)


@operator("onnx::Einsum")
def einsum(first: jax.Array, *others: jax.Array, equation: str) -> jax.Array:
    return jnp.einsum(equation.replace(" ", ""), first, *others).astype(first.dtype)


@operator("onnx::Det")
def det(x: jax.Array) -> jax.Array:
    return jnp.linalg.det(widened(x)).astype(x.dtype)


def centred(x: jax.Array, zero_point: jax.Array | None) -> jax.Array:
    """Quantized values less their zero point, in a type that holds their products."""
    wide = jnp.int32 if jnp.issubdtype(x.dtype, jnp.integer) else jnp.float32
    return x.astype(wide) if zero_point is None else x.astype(wide) - zero_point.astype(wide)


def _per_row(value: jax.Array) -> jax.Array:
    return value[:, None] if value.ndim == 1 and value.size > 1 else value


@operator("onnx::MatMulInteger")
def matmul_integer(
    a: jax.Array, b: jax.Array, a_zero: jax.Array | None = None, b_zero: jax.Array | None = None
) -> jax.Array:
    return matmul(centred(a, None if a_zero is None else _per_row(a_zero)), centred(b, b_zero))


@operator("onnx::QLinearMatMul")
def qlinear_matmul(
    a: jax.Array,
    a_scale: jax.Array,
    a_zero: jax.Array,
    b: jax.Array,
    b_scale: jax.Array,
    b_zero: jax.Array,
    y_scale: jax.Array,
    y_zero: jax.Array,
) -> jax.Array:
    expect(jnp.issubdtype(y_zero.dtype, jnp.integer), "only integer results are supported")
    scale = widened(_per_row(a_scale)) * widened(b_scale) / widened(_per_row(y_scale))
    product = matmul_integer(a, b, a_zero, b_zero).astype(jnp.float32)
    return saturated(product * scale, _per_row(y_zero), y_zero.dtype)
