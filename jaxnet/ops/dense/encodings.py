"""Fixed ways to turn numbers into features."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_floats, expect_integers
from jaxnet.ops.padding import ELEMENTWISE, rowwise
from jaxnet.ops.registry import operator

__all__ = ["make_two_class", "sinusoid_position_encoding", "stump_func"]


@operator("MakeTwoClass", padding=rowwise(when=lambda x: x.ndim > 0))
def make_two_class(x: jax.Array) -> jax.Array:
    """The probabilities `1 - x` and `x`: [...] -> [..., 2]."""
    expect_floats(x, "x")
    return jnp.stack([1 - x, x], -1)


@operator("StumpFunc", wrt=(), padding=ELEMENTWISE)
def stump_func(
    x: jax.Array, *, threshold: float = 0.0, low_value: float = 0.0, high_value: float = 0.0
) -> jax.Array:
    """`low_value` where `x <= threshold`, and `high_value` elsewhere."""
    expect_floats(x, "x")
    return jnp.where(x <= threshold, low_value, high_value).astype(x.dtype)


@operator(
    "SinusoidPositionEncoding", wrt=(), padding=rowwise(when=lambda positions: positions.ndim > 0)
)
def sinusoid_position_encoding(
    positions: jax.Array,
    *,
    embedding_size: int = 100,
    alpha: float = 10000.0,
    amplitude: float = 1.0,
) -> jax.Array:
    """Entry k is `amplitude * sin(position / alpha ** (k / size))`, with cos for odd k.

    Integers [...] -> float32 [..., embedding_size].
    """
    expect_integers(positions, "positions")
    expect(embedding_size > 0 and alpha > 0, "'embedding_size' and 'alpha' must be positive")
    k = np.arange(embedding_size)
    frequencies = (alpha ** (-k / embedding_size)).astype(np.float32)
    angles = jnp.asarray(positions, jnp.float32)[..., None] * frequencies
    return amplitude * jnp.where(k % 2 == 0, jnp.sin(angles), jnp.cos(angles))
