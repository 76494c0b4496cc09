"""Random floats for parameters, quick enough for tables of many gigabytes."""

from __future__ import annotations

import jax
import jax.numpy as jnp


def unit_uniform(rng: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """float32 values, uniform on [0, 1)."""
    return jax.random.uniform(rng, shape, jnp.float32)
