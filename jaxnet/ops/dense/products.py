"""Matrix products."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.dense.common import (
    aligned_and_masked,
    as_matrix,
    axis_in,
    expect_alike,
    expect_shape,
    spares_rows,
)
from jaxnet.ops.padding import Rows, broadcast_rows, counted, masked, rowwise, with_rows_of
from jaxnet.ops.registry import operator

__all__ = ["batch_mat_mul", "elementwise_linear", "fc", "fc_transposed", "mat_mul"]

_ROWS_OF_X = rowwise("x", when=lambda x, axis: spares_rows(x, axis))


def _contract(a: jax.Array, b: jax.Array, a_axis: int, b_axis: int) -> jax.Array:
    """The product of two matrices over the given axes, with no transposed copy."""
    expect_floats(a, "the first input")
    expect_alike((a, b), shapes=False)
    got = f"matrices of shapes {a.shape} and {b.shape}, over their axes {a_axis} and {b_axis}"
    expect(a.shape[a_axis] == b.shape[b_axis], "the inner sizes must be equal", got=got)
    return jax.lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())))


def _affine(x: jax.Array, w: jax.Array, b: jax.Array, axis: int, inner_axis: int) -> jax.Array:
    axis = axis_in(axis, x.ndim)
    y = _contract(as_matrix(x, axis), w, 1, inner_axis)
    width = y.shape[1]
    expect(b.size == width, f"b must have {width} elements", got=f"shape {b.shape}")
    expect_alike((y, b), shapes=False)
    return (y + jnp.reshape(b, (1, width))).reshape(*x.shape[:axis], width)


@operator("FC", padding=_ROWS_OF_X, ignore=("order",))
def fc(x: jax.Array, w: jax.Array, b: jax.Array, *, axis: int = 1, axis_w: int = 1) -> jax.Array:
    """`x @ w.T + b`: [M, K], [N, K], [N] -> [M, N].

    The axes of `x` from `axis` on, and of `w` from `axis_w` on, are merged into K.
    """
    return _affine(x, as_matrix(w, axis_w, "axis_w"), b, axis, 1)


@operator("FCTransposed", padding=_ROWS_OF_X, ignore=("order",))
def fc_transposed(
    x: jax.Array, w: jax.Array, b: jax.Array, *, axis: int = 1, axis_w: int = 1
) -> jax.Array:
    """`x @ w + b`: [M, K], [K, N], [N] -> [M, N]. Otherwise as `fc`."""
    return _affine(x, as_matrix(w, axis_w, "axis_w"), b, axis, 0)


def _operands_with_rows(
    a: Rows, b: Rows, axis_a: int, axis_b: int, trans_a: bool, trans_b: bool
) -> list[int]:
    if a.ndim < 2 or axis_a % a.ndim != 1:
        return []
    if not trans_a:
        return [0]
    return [0, 1] if b.ndim > 1 and axis_b % b.ndim == 1 and not trans_b else []


@operator("MatMul", padding=counted(when=_operands_with_rows))
def mat_mul(
    a: Rows,
    b: Rows,
    *,
    axis_a: int = 1,
    axis_b: int = 1,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Rows:
    """`a @ b`: [M, K], [K, N] -> [M, N].

    Each input is first flattened to a matrix at its `axis_`, then transposed if `trans_` is set.
    """
    # With trans_a the rows of both are summed over, and otherwise those of `a` are kept.
    (left, right), _ = aligned_and_masked((a, b)) if trans_a else ((masked(a), masked(b)), a)
    left, right = as_matrix(left, axis_a, "axis_a"), as_matrix(right, axis_b, "axis_b")
    product = _contract(left, right, 0 if trans_a else 1, 1 if trans_b else 0)
    return product if trans_a else with_rows_of(a, product)


def _batched_operands(a: Rows, b: Rows, trans_a: bool) -> list[int]:
    if max(a.ndim, b.ndim) > 2:
        return broadcast_rows(a, b)
    return [0] if a.ndim == 2 and not trans_a else []


@operator("BatchMatMul", padding=rowwise(when=_batched_operands), ignore=("use_scratch",))
def batch_mat_mul(
    a: jax.Array,
    b: jax.Array,
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    broadcast: bool = False,
) -> jax.Array:
    """`a @ b` for stacks of matrices: [..., M, K], [..., K, N] -> [..., M, N].

    `trans_` swaps an input's last two axes. With `broadcast` the shapes follow `numpy.matmul`.
    """
    got = f"shapes {a.shape} and {b.shape}"
    expect_floats(a, "a")
    expect_alike((a, b), shapes=False)
    expect(a.ndim and b.ndim, "the inputs must not be scalars", got=got)
    a = jnp.swapaxes(a, -1, -2) if trans_a and a.ndim > 1 else a
    b = jnp.swapaxes(b, -1, -2) if trans_b and b.ndim > 1 else b
    expect(a.shape[-1] == b.shape[-min(2, b.ndim)], "the inner sizes must be equal", got=got)
    stacks = list(zip(a.shape[:-2][::-1], b.shape[:-2][::-1]))
    fits = all(m == n or (broadcast and 1 in (m, n)) for m, n in stacks)
    expect(fits, "the leading axes must match, or with broadcast=1 be 1", got=got)
    product = jnp.matmul(a, b)
    return product if product.ndim else product.reshape(1)


@operator("ElementwiseLinear", padding=_ROWS_OF_X)
def elementwise_linear(x: jax.Array, w: jax.Array, b: jax.Array, *, axis: int = 1) -> jax.Array:
    """`x * w + b`: [N, D], [D], [D] -> [N, D]. The axes from `axis` on are merged into D."""
    matrix = as_matrix(x, axis)
    expect_shape(w, "w", matrix.shape[1:])
    expect_shape(b, "b", matrix.shape[1:])
    expect_alike((x, w, b), shapes=False)
    return (matrix * w + b).reshape(x.shape)
