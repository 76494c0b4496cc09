"""Arithmetic, logic and activations, other than those that Caffe2 has in the same form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax

from jaxnet.ops.checks import expect, require
from jaxnet.ops.registry import operator


def is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def widened(x: jax.Array) -> jax.Array:
    """Floats of fewer than 32 bits as float32, in which sums of them should be taken."""
    return jnp.asarray(x, jnp.float32 if is_float(x) and x.dtype.itemsize < 4 else x.dtype)


def _require_divisor(b: jax.Array) -> None:
    if not is_float(b):
        require(b != 0, "an integer is divided by zero", got="'{blob[b]}'[{at}] is 0")


def _divide(a: jax.Array, b: jax.Array) -> jax.Array:
    _require_divisor(b)
    return lax.div(*jnp.broadcast_arrays(a, b))


def _power(a: jax.Array, b: jax.Array) -> jax.Array:
    if is_float(a):
        return jnp.power(widened(a), b.astype(widened(a).dtype)).astype(a.dtype)
    if is_float(b):
        return jnp.power(a.astype(float), b.astype(float)).astype(a.dtype)
    whole = jnp.power(a, jnp.abs(b).astype(a.dtype))
    return jnp.where((b < 0) & (jnp.abs(a) != 1), 0, whole)


UNARY: dict[str, Callable[..., jax.Array]] = {
    "Acosh": jnp.arccosh,
    "Asinh": jnp.arcsinh,
    "Atanh": jnp.arctanh,
    "BitwiseNot": jnp.invert,
    "Erf": lambda x: jax.scipy.special.erf(x).astype(x.dtype),
    "Expm1": jnp.expm1,
    "HardSwish": jax.nn.hard_swish,
    "Round": jnp.round,
}
BINARY: dict[str, Callable[..., jax.Array]] = {
    "Add": jnp.add,
    "And": jnp.logical_and,
    "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or,
    "BitwiseXor": jnp.bitwise_xor,
    "Div": _divide,
    "Equal": jnp.equal,
    "Greater": jnp.greater,
    "GreaterOrEqual": jnp.greater_equal,
    "Less": jnp.less,
    "LessOrEqual": jnp.less_equal,
    "Mul": jnp.multiply,
    "Or": jnp.logical_or,
    "Pow": _power,
    "Sub": jnp.subtract,
    "Xor": jnp.logical_xor,
}
FOLDS: dict[str, Callable[..., jax.Array]] = {
    "Max": jnp.maximum,
    "Min": jnp.minimum,
    "Sum": jnp.add,
}


def _unary(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda x: function(x)


def _binary(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    def apply(
        a: jax.Array, b: jax.Array, *, broadcast: bool = False, axis: int | None = None
    ) -> jax.Array:
        # Before opset 7, `b` could be aligned with any axis of `a`.
        if broadcast and axis is not None:
            b = b.reshape(b.shape + (1,) * (a.ndim - b.ndim - axis % a.ndim))
        return function(a, b)

    return apply


def _fold(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda first, *others: functools.reduce(function, others, first)


for _table, _wrap in ((UNARY, _unary), (BINARY, _binary), (FOLDS, _fold)):
    for _name, _function in _table.items():
        operator(f"onnx::{_name}", strings=_name == "Equal")(_wrap(_function))


@operator("onnx::Mean")
def mean(first: jax.Array, *others: jax.Array) -> jax.Array:
    return functools.reduce(jnp.add, others, first) / (1 + len(others))


@operator("onnx::Mod")
def mod(a: jax.Array, b: jax.Array, *, fmod: bool = False) -> jax.Array:
    _require_divisor(b)
    if fmod:
        return jnp.fmod(a, b)
    return jnp.copysign(jnp.mod(a, b), b) if is_float(a) else jnp.mod(a, b)


@operator("onnx::BitShift")
def bit_shift(x: jax.Array, y: jax.Array, *, direction: Literal["LEFT", "RIGHT"]) -> jax.Array:
    return jnp.left_shift(x, y) if direction == "LEFT" else jnp.right_shift(x, y)


@operator("onnx::IsInf")
def is_inf(
    x: jax.Array, *, detect_negative: bool = True, detect_positive: bool = True
) -> jax.Array:
    x = widened(x)
    return jnp.isinf(x) & jnp.where(x > 0, detect_positive, detect_negative)


@operator("onnx::Where", strings=True)
def where(condition: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.where(condition, x, y)


@operator("onnx::Clip")
def clip(x: jax.Array, min: jax.Array | None = None, max: jax.Array | None = None) -> jax.Array:
    low, high = (None if bound is None else bound.astype(x.dtype) for bound in (min, max))
    return jnp.clip(x, low, high)


@operator("onnx::PRelu")
def prelu(x: jax.Array, slope: jax.Array, *, opset: int) -> jax.Array:
    if opset < 7 and slope.ndim == 1 and x.ndim > 1:  # one slope for each channel
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    expect(jnp.broadcast_shapes(x.shape, slope.shape) == x.shape, "the slope is larger than X")
    return jnp.where(x < 0, x * slope, x)


@operator("onnx::Celu")
def celu(x: jax.Array, *, alpha: float = 1.0) -> jax.Array:
    return jax.nn.celu(x, alpha)


@operator("onnx::Selu")
def selu(x: jax.Array, *, alpha: float, gamma: float) -> jax.Array:
    return gamma * jax.nn.elu(x, alpha)


@operator("onnx::Gelu")
def gelu(x: jax.Array, *, approximate: Literal["none", "tanh"] = "none") -> jax.Array:
    wide = widened(x)
    if approximate == "none":
        return jax.nn.gelu(wide, approximate=False).astype(x.dtype)
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative inputs.
    twice_u = math.sqrt(8 / math.pi) * (wide + 0.044715 * wide**3)
    return (wide * jax.nn.sigmoid(twice_u)).astype(x.dtype)
