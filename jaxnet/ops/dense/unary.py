"""Functions of one tensor, element by element."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats, expect_integers
from jaxnet.ops.dense.common import described
from jaxnet.ops.padding import ELEMENTWISE
from jaxnet.ops.registry import operator

__all__ = [
    "abs", "acos", "asin", "atan", "cbrt", "ceil", "clip", "cos", "cosh", "cube", "erf", "exp",
    "floor", "is_nan", "log", "log1p", "logit", "mod", "negative", "not_", "reciprocal",
    "replace_nan", "rsqrt", "scale", "sign", "sin", "sinh", "sqr", "sqrt", "tan",
]  # fmt: skip

Unary: TypeAlias = Callable[[jax.Array], jax.Array]


def unary(name: str, function: Unary, formula: str, *, integers: bool = False) -> Unary:
    """Registers a function without arguments. It takes floats, and with `integers` those too."""

    def apply(x: jax.Array) -> jax.Array:
        x = jnp.asarray(x)
        expect(x.dtype != bool, "x must hold numbers", got="bool", fix="Cast it first")
        if not integers:
            expect_floats(x, "x")
        return function(x)

    doc = f"`{formula}` for each element."
    return operator(name, padding=ELEMENTWISE)(described(apply, name.lower(), doc, __name__))


# x * sign(x) has Caffe2's gradient at 0, which is 0; that of jnp.abs is 1.
abs = unary("Abs", lambda x: x * jnp.sign(x), "|x|", integers=True)
acos = unary("Acos", jnp.arccos, "arccos(x)")
asin = unary("Asin", jnp.arcsin, "arcsin(x)")
atan = unary("Atan", jnp.arctan, "arctan(x)")
cbrt = unary("Cbrt", jnp.cbrt, "x ** (1 / 3)")
ceil = unary("Ceil", jnp.ceil, "ceil(x)")
cos = unary("Cos", jnp.cos, "cos(x)")
cosh = unary("Cosh", jnp.cosh, "cosh(x)")
cube = unary("Cube", lambda x: x * x * x, "x ** 3", integers=True)
erf = unary("Erf", jax.lax.erf, "erf(x)")
exp = unary("Exp", jnp.exp, "exp(x)")
floor = unary("Floor", jnp.floor, "floor(x)")
log = unary("Log", jnp.log, "log(x)")
log1p = unary("Log1p", jnp.log1p, "log(1 + x)")
negative = unary("Negative", jnp.negative, "-x", integers=True)
reciprocal = unary("Reciprocal", jnp.reciprocal, "1 / x")
rsqrt = unary("Rsqrt", jax.lax.rsqrt, "1 / sqrt(x)")
sign = unary("Sign", jnp.sign, "sign(x)", integers=True)
sin = unary("Sin", jnp.sin, "sin(x)")
sinh = unary("Sinh", jnp.sinh, "sinh(x)")
sqr = unary("Sqr", jnp.square, "x ** 2", integers=True)
sqrt = unary("Sqrt", jnp.sqrt, "sqrt(x)")
tan = unary("Tan", jnp.tan, "tan(x)")


@operator("Not", wrt=(), padding=ELEMENTWISE)
def not_(x: jax.Array) -> jax.Array:
    """`not x` for each element of a bool tensor."""
    expect(x.dtype == bool, "x must hold bools", got=str(x.dtype), fix="Cast it first")
    return jnp.logical_not(x)


@operator("IsNaN", wrt=(), padding=ELEMENTWISE)
def is_nan(x: jax.Array) -> jax.Array:
    """True for each element that is NaN."""
    return jnp.isnan(x)


@operator("ReplaceNaN", padding=ELEMENTWISE)
def replace_nan(x: jax.Array, *, value: float = 0.0) -> jax.Array:
    """`x` with `value` in place of each NaN."""
    expect_floats(x, "x")
    return jnp.where(jnp.isnan(x), value, x)


@operator("Scale", padding=ELEMENTWISE)
def scale(x: jax.Array, *, scale: float = 1.0) -> jax.Array:
    """`scale * x`."""
    expect_floats(x, "x")
    return jnp.multiply(x, scale)


@operator("Clip", padding=ELEMENTWISE)
def clip(x: jax.Array, *, min: float | None = None, max: float | None = None) -> jax.Array:
    """Limits each element to `[min, max]`. The gradient is 0 on the limits and beyond."""
    expect_floats(x, "x")
    x = jnp.asarray(x) if min is None else jnp.where(x <= min, min, x)
    return x if max is None else jnp.where(x >= max, max, x)


@operator("Logit", padding=ELEMENTWISE)
def logit(x: jax.Array, *, eps: float = 1e-6) -> jax.Array:
    """`log(p / (1 - p))`, where `p` is `x` limited to `[eps, 1 - eps]`."""
    expect_floats(x, "x")
    expect(0 <= eps < 0.5, "'eps' must be in [0, 0.5)", got=str(eps))
    p = jnp.where(x < eps, eps, jnp.where(x > 1 - eps, 1 - eps, x))
    return jnp.log(p / (1 - p))


@operator("Mod", wrt=(), padding=ELEMENTWISE)
def mod(x: jax.Array, *, divisor: int, sign_follow_divisor: bool = False) -> jax.Array:
    """The remainder of each integer: with the sign of `x` as in C, or of `divisor` as in Python."""
    expect_integers(x, "x")
    x = jnp.asarray(x)
    limits = jnp.iinfo(x.dtype)
    expect(divisor != 0, "'divisor' must not be 0")
    fits = limits.min <= divisor <= limits.max
    expect(fits, f"'divisor' must fit {x.dtype}", got=str(divisor), fix="Cast x to int64")
    return (jnp.remainder if sign_follow_divisor else jax.lax.rem)(x, jnp.asarray(divisor, x.dtype))
