"""The nonlinearities between layers."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.dense.common import (
    Order,
    as_matrix,
    axis_in,
    expect_alike,
    per_channel,
    spares_rows,
    widened,
)
from jaxnet.ops.dense.unary import unary
from jaxnet.ops.padding import ELEMENTWISE, Rows, counted, masked, rowwise, with_rows_of
from jaxnet.ops.random_bits import unit_uniform
from jaxnet.ops.registry import operator

__all__ = [
    "dropout", "elu", "gelu", "glu", "hard_sigmoid", "leaky_relu", "log_softmax", "mish", "prelu",
    "relu", "relu_n", "selu", "sigmoid", "softmax", "softplus", "softsign", "swish", "tanh",
    "thresholded_relu",
]  # fmt: skip


SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@jax.custom_jvp
def _relu(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, 0)


# Reading the output lets a backward pass free the input, which the next layer does not need.
_relu.defjvps(lambda tangent, y, _: jnp.where(y > 0, tangent, 0))

relu = unary("Relu", _relu, "max(x, 0)")
sigmoid = unary("Sigmoid", jax.nn.sigmoid, "1 / (1 + exp(-x))")
tanh = unary("Tanh", jnp.tanh, "tanh(x)")
softplus = unary("Softplus", jax.nn.softplus, "log(1 + exp(x))")
softsign = unary("Softsign", jax.nn.soft_sign, "x / (1 + abs(x))")
swish = unary("Swish", jax.nn.silu, "x * sigmoid(x)")
mish = unary("Mish", jax.nn.mish, "x * tanh(softplus(x))")


@operator("ReluN", padding=ELEMENTWISE)
def relu_n(x: jax.Array, *, n: float = 6.0) -> jax.Array:
    """`min(max(x, 0), n)`."""
    expect(n > 0, "'n' must be positive", got=str(n))
    return jnp.where(x >= n, n, relu(x))


@operator("LeakyRelu", padding=ELEMENTWISE, ignore=("order",))
def leaky_relu(x: jax.Array, *, alpha: float = 0.01) -> jax.Array:
    """`x` where it is positive, `alpha * x` elsewhere."""
    expect_floats(x, "x")
    return jnp.where(x >= 0, x, alpha * x)


@operator("ThresholdedRelu", padding=ELEMENTWISE)
def thresholded_relu(x: jax.Array, *, alpha: float = 1.0) -> jax.Array:
    """`x` where it exceeds `alpha`, 0 elsewhere."""
    expect_floats(x, "x")
    return jnp.where(x <= alpha, 0, x)


@operator("PRelu", padding=rowwise("x"), ignore=("alpha",))
def prelu(x: jax.Array, slope: jax.Array, *, order: Order = "NCHW") -> jax.Array:
    """`x` where it is positive, `slope * x` elsewhere, with one slope or one for each channel."""
    slopes = jnp.reshape(slope, ()) if slope.size == 1 else per_channel(slope, "slope", x, order)
    expect_alike((x, slope), shapes=False)
    return jnp.where(x > 0, x, slopes * x)


@operator("Elu", padding=ELEMENTWISE)
def elu(x: jax.Array, *, alpha: float = 1.0) -> jax.Array:
    """`x` where it is positive, `alpha * (exp(x) - 1)` elsewhere."""
    expect_floats(x, "x")
    return jax.nn.elu(x, alpha)


@operator("Selu", padding=ELEMENTWISE)
def selu(x: jax.Array, *, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> jax.Array:
    """`scale * elu(x, alpha)`."""
    return scale * elu(x, alpha=alpha)


@operator("Gelu", padding=ELEMENTWISE)
def gelu(x: jax.Array, *, fast_gelu: bool = False) -> jax.Array:
    """`x * P(N(0, 1) <= x)`, or with `fast_gelu` its approximation by tanh."""
    expect_floats(x, "x")
    return jax.nn.gelu(x, approximate=fast_gelu)


@operator("HardSigmoid", padding=ELEMENTWISE)
def hard_sigmoid(x: jax.Array, *, alpha: float = 0.2, beta: float = 0.5) -> jax.Array:
    """`alpha * x + beta`, limited to [0, 1]."""
    expect_floats(x, "x")
    return relu_n(alpha * x + beta, n=1.0)


@operator("Glu", padding=rowwise(when=lambda x, dim: spares_rows(x, dim)))
def glu(x: jax.Array, *, dim: int = -1) -> jax.Array:
    """`a * sigmoid(b)`, where `a` and `b` are the halves of `x` along `dim`."""
    expect_floats(x, "x")
    size = x.shape[axis_in(dim, x.ndim, "dim")]
    expect(size % 2 == 0, f"axis {dim} must have an even size", got=f"shape {x.shape}")
    return jax.nn.glu(x, dim)


def _over_trailing_axes(x: Rows, axis: int, *, log: bool) -> Rows:
    expect_floats(x, "x")
    axis = axis_in(axis, x.ndim)
    if math.prod(x.shape) == 0:
        return x
    # Not -inf, which gives NaN when there are no real rows.
    values = masked(x, jnp.finfo(x.dtype).min if axis == 0 else 0)
    result = (jax.nn.log_softmax if log else jax.nn.softmax)(as_matrix(widened(values), axis))
    return with_rows_of(x, result.reshape(x.shape).astype(values.dtype))


@operator("Softmax", padding=counted(), ignore=("order",))
def softmax(x: Rows, *, axis: int = 1) -> Rows:
    """`exp(x) / sum(exp(x))`, with the sum over all axes from `axis` on. Keeps the shape."""
    return _over_trailing_axes(x, axis, log=False)


@operator("LogSoftmax", padding=counted())
def log_softmax(x: Rows, *, axis: int = 1) -> Rows:
    """`log(softmax(x, axis))`, without overflow."""
    return _over_trailing_axes(x, axis, log=True)


@operator("Dropout", padding=rowwise(), ignore=("order",))
def dropout(
    x: jax.Array, *, rng: jax.Array, ratio: float = 0.5, is_test: bool = False
) -> tuple[jax.Array, jax.Array]:
    """Zeroes each element with probability `ratio`, and divides the rest by `1 - ratio`.

    Returns that and the bool mask of what was kept. With `is_test`, all is kept as it is.
    """
    expect_floats(x, "x")
    expect(0 <= ratio <= 1, "'ratio' must be in [0, 1]", got=str(ratio))
    if is_test or ratio == 0:
        return jnp.asarray(x), jnp.ones(x.shape, bool)
    keep = unit_uniform(rng, x.shape) >= ratio
    return jnp.where(keep, x * (1 / (1 - ratio) if ratio < 1 else 0.0), 0), keep
