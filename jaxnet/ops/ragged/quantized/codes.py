"""Chooses each row's scale and bias, and rounds its values to codes."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.ragged.quantized.layouts import expanded

Coded = tuple[jax.Array, jax.Array, jax.Array]  # codes [..., D]; scale and bias [..., 1]


def extremes(data: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The data as float32, and each row's least and greatest value."""
    expect_floats(data, "data")
    expect(data.ndim > 0 and data.shape[-1], "data must have columns", got=f"shape {data.shape}")
    rows = jnp.asarray(data, jnp.float32)
    return rows, rows.min(axis=-1, keepdims=True), rows.max(axis=-1, keepdims=True)


def step_between(low: jax.Array, high: jax.Array, steps: int) -> jax.Array:
    # XLA would multiply by a constant's reciprocal, and the stored bytes would not be Caffe2's.
    return (high - low) / jnp.where(high == low, 1, steps).astype(low.dtype)


def byte_codes(data: jax.Array) -> Coded:
    rows, low, high = extremes(data)
    codes = jnp.round((rows - low) * (255 / (high - low + 1e-8)))
    return codes, step_between(low, high, 255), low


def _as_stored(x: jax.Array) -> jax.Array:
    return jax.lax.optimization_barrier(x.astype(jnp.float16)).astype(jnp.float32)


def _codes_between(rows: jax.Array, low: jax.Array, high: jax.Array, bits: int) -> Coded:
    """Rounds against the half-precision scale and bias that a reader will see."""
    top, bias = 2**bits - 1, _as_stored(low)
    scale = _as_stored(step_between(bias, high, top))
    scale = jnp.where(scale == 0, 1, scale)
    return jnp.clip(jnp.round((rows - bias) * (1 / scale)), 0, top), scale, bias


def _clipped_range(
    rows: jax.Array, low: jax.Array, high: jax.Array, bits: int
) -> tuple[jax.Array, jax.Array]:
    """The greedy search of Guan et al. (2019), which gives up outliers for finer steps.

    It narrows the range by 16%, in 32 moves of the end whose move costs less, and keeps the
    best range at which both moves were worse.
    """
    stride = step_between(low, high, 200)
    narrowest = 168 * stride

    def error(low: jax.Array, high: jax.Array) -> jax.Array:
        restored = expanded(*_codes_between(rows, low, high, bits))
        return jnp.sum(jnp.square(rows - restored), axis=-1, keepdims=True)

    def move(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        now, best = state
        low, high, cost = now
        raised = jnp.stack([low + stride, high, error(low + stride, high)])
        lowered = jnp.stack([low, high - stride, error(low, high - stride)])
        after = jnp.where(raised[2] < lowered[2], raised, lowered)
        keep = (low + narrowest < high) & (cost < after[2]) & (cost < best[2])
        return after, jnp.where(keep, now, best)

    start = jnp.stack([low, high, error(low, high)])
    _, best = jax.lax.fori_loop(0, 33, move, (start, start.at[2].set(jnp.inf)))
    return best[0], best[1]


def narrow_codes(data: jax.Array, bits: int, *, greedy: bool) -> Coded:
    rows, low, high = extremes(data)
    if greedy:
        low, high = _clipped_range(rows, low, high, bits)
    return _codes_between(rows, low, high, bits)
