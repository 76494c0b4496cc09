"""Random floats for parameters, quick enough for tables of many gigabytes."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np

_LARGE = 1 << 16


def _mixed(x: jax.Array) -> jax.Array:
    """A bijection on uint32 in which each input bit flips about half of the output's."""
    for shift, factor in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        x = (x ^ (x >> shift)) * np.uint32(factor)
    return x ^ (x >> 15)


def unit_uniform(rng: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """float32 values, uniform on [0, 1).

    A large array is a keyed hash of each element's row and column. That is one fused loop with no
    temporaries, some ten times quicker on a CPU than Threefry.
    """
    if not all(isinstance(size, int) for size in shape) or math.prod(shape) < _LARGE:
        return jax.random.uniform(rng, shape, jnp.float32)
    flat = shape[0], math.prod(shape[1:])
    first, second = jax.random.bits(rng, (2,), jnp.uint32)
    rows, columns = (jax.lax.broadcasted_iota(jnp.uint32, flat, axis) for axis in (0, 1))
    bits = _mixed(_mixed(rows + first) ^ _mixed(_mixed(columns) + second))
    return ((bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24).reshape(shape)
