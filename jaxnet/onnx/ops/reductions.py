"""Reductions and running totals along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.onnx.ops.axes import axes_in, axis_in, integer
from jaxnet.onnx.ops.elementwise import is_float, widened
from jaxnet.ops.dtypes import usable
from jaxnet.ops.registry import operator


def extremes(dtype: Any) -> tuple[Any, Any]:
    """The least and the greatest value of a type."""
    if jnp.issubdtype(dtype, jnp.floating):
        return -np.inf, np.inf
    return (False, True) if dtype == np.bool_ else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)


def _mean(x: jax.Array, **where: Any) -> jax.Array:
    if is_float(x):
        return jnp.mean(x, **where)
    total = jnp.sum(x, **where)
    return lax.div(total, jnp.asarray(x.size // max(total.size, 1), total.dtype))


REDUCTIONS: dict[str, Callable[..., jax.Array]] = {
    "L1": lambda x, **where: jnp.sum(jnp.abs(x), **where),
    "L2": lambda x, **where: jnp.sqrt(jnp.sum(x * x, **where)),
    "LogSum": lambda x, **where: jnp.log(jnp.sum(x, **where)),
    "LogSumExp": jax.nn.logsumexp,
    "Max": lambda x, **where: jnp.max(x, initial=extremes(x.dtype)[0], **where),
    "Mean": _mean,
    "Min": lambda x, **where: jnp.min(x, initial=extremes(x.dtype)[1], **where),
    "Prod": jnp.prod,
    "Sum": jnp.sum,
    "SumSquare": lambda x, **where: jnp.sum(x * x, **where),
}


def _reduction(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    def reduce(
        x: jax.Array,
        axes: np.ndarray | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
    ) -> jax.Array:
        chosen = () if axes is None else axes_in(axes, x.ndim)
        if not chosen and not noop_with_empty_axes:
            chosen = tuple(range(x.ndim))
        return function(widened(x), axis=chosen, keepdims=keepdims).astype(x.dtype)

    return reduce


def _arg_reduction(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    def find(
        x: jax.Array, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
    ) -> jax.Array:
        axis = axis_in(axis, x.ndim)
        if select_last_index:
            found = x.shape[axis] - 1 - function(jnp.flip(x, axis), axis, jnp.int32)
        else:
            found = function(x, axis, jnp.int32)
        return (jnp.expand_dims(found, axis) if keepdims else found).astype(usable(np.int64))

    return find


def _running(function: Callable[..., jax.Array], neutral: int) -> Callable[..., jax.Array]:
    def run(
        x: jax.Array, axis: np.ndarray, *, exclusive: bool = False, reverse: bool = False
    ) -> jax.Array:
        at = axis_in(integer(axis), x.ndim)
        totals = function(widened(x), at, reverse=reverse).astype(x.dtype)
        if not exclusive or not x.size:
            return totals
        shift = (-1, 1, 0) if reverse else (1, -1, 0)
        widths = [shift if other == at else (0, 0, 0) for other in range(x.ndim)]
        return lax.pad(totals, jnp.asarray(neutral, x.dtype), widths)

    return run


def _hardmax(x: jax.Array, axis: int) -> jax.Array:
    return jax.nn.one_hot(lax.argmax(x, axis, jnp.int32), x.shape[axis], dtype=x.dtype, axis=axis)


def _log_softmax(x: jax.Array, axis: int | tuple[int, ...] | None) -> jax.Array:
    """The largest term, which is 1, stays out of the sum, where it would swamp tiny losses."""
    shifted = x - lax.stop_gradient(jnp.max(x, axis, keepdims=True, initial=-np.inf))
    is_top = shifted == 0
    terms = jnp.where(is_top, jnp.expm1(shifted), jnp.exp(shifted))
    ties = jnp.sum(is_top, axis, x.dtype, keepdims=True) - 1
    return shifted - jnp.log1p(jnp.sum(terms, axis, keepdims=True) + ties)


@operator("onnx::LogSoftmaxOver", static=("axes",))
def log_softmax_over(x: jax.Array, axes: np.ndarray | None = None) -> jax.Array:
    """`LogSoftmax` over the axes of a `ReduceSum`."""
    chosen = None if axes is None else axes_in(axes, x.ndim) or None
    return _log_softmax(widened(x), chosen).astype(x.dtype)


def _over_axis(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    def apply(x: jax.Array, *, axis: int, opset: int) -> jax.Array:
        axis = axis_in(axis, x.ndim)
        # Before opset 13 the axis and all that follow it were taken as one.
        rows = lax.collapse(x, axis) if opset < 13 else x
        return function(widened(rows), axis).reshape(x.shape).astype(x.dtype)

    return apply


for _name, _function in REDUCTIONS.items():
    operator(f"onnx::Reduce{_name}", static=("axes",))(_reduction(_function))
operator("onnx::ArgMax")(_arg_reduction(lax.argmax))
operator("onnx::ArgMin")(_arg_reduction(lax.argmin))
operator("onnx::CumSum", static=("axis",))(_running(lax.cumsum, 0))
operator("onnx::CumProd", static=("axis",))(_running(lax.cumprod, 1))
operator("onnx::Softmax")(_over_axis(jax.nn.softmax))
operator("onnx::LogSoftmax")(_over_axis(_log_softmax))
operator("onnx::Hardmax")(_over_axis(_hardmax))


def _over_space(function: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
    return function(widened(x), axis=tuple(range(2, x.ndim)), keepdims=True).astype(x.dtype)


def lp_norm(x: jax.Array, p: float, **where: Any) -> jax.Array:
    total = jnp.sum(jnp.abs(x) ** p, **where)
    return jnp.where(total == 0, 0, jnp.where(total == 0, 1, total) ** (1 / p))


operator("onnx::GlobalAveragePool")(lambda x: _over_space(jnp.mean, x))
operator("onnx::GlobalMaxPool")(lambda x: _over_space(jnp.max, x))


@operator("onnx::GlobalLpPool")
def global_lp_pool(x: jax.Array, *, p: float = 2) -> jax.Array:
    return _over_space(functools.partial(lp_norm, p=p), x)
