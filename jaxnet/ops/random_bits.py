"""Random numbers for parameters and dropout, as a keyed hash of each element's place.

That is one fused loop with no temporaries. On a CPU it fills a table some ten times quicker than
Threefry, and compiles in a fraction of the time. It is not for cryptography.
"""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np


def _mixed(x: jax.Array) -> jax.Array:
    """A bijection on uint32 in which each input bit flips about half of the output's."""
    for shift, factor in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        x = (x ^ (x >> shift)) * np.uint32(factor)
    return x ^ (x >> 15)


def derived(words: jax.Array, salt: int) -> jax.Array:
    """Two uint32 words, unrelated to `words` and to what any other `salt` gives."""
    first, second = words[0], words[1]
    for turn in range(3):  # a Feistel network, so no two keys merge
        constant = np.uint32((3 * salt + turn + 1) * 0x9E3779B9 & 0xFFFFFFFF)
        first, second = second, first ^ _mixed(second + constant)
    return jnp.stack([first, second])


def unit_uniform(rng: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """float32 values, uniform on [0, 1)."""
    words = derived(jax.random.key_data(rng), 0)
    flat = math.prod(shape[:1]), math.prod(shape[1:])
    rows, columns = (jax.lax.broadcasted_iota(jnp.uint32, flat, axis) for axis in (0, 1))
    bits = _mixed(_mixed(rows + words[0]) ^ _mixed(_mixed(columns) + words[1]))
    return ((bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24).reshape(shape)
