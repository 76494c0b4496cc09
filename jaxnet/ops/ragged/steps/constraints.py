"""Changes parameters between steps: decay, clipping, norms, and counts of use.

The sparse forms change each row that `indices` names once, however often it is named.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.padding import Rows, counted
from jaxnet.ops.ragged.rows import scalar, take, valid_ids, widened
from jaxnet.ops.ragged.scatters import DROP
from jaxnet.ops.registry import Scatter, operator

__all__ = [
    "ensure_clipped",
    "row_wise_counter",
    "sparse_lp_regularizer",
    "sparse_normalize",
    "weight_scale",
]

# Optimizers pass the gradient along with its ids, though only the ids matter.
_ON_ROWS: dict[str, Any] = {
    "wrt": (),
    "padding": counted("indices"),
    "scatter": Scatter(("param",), "indices"),
    "unused": ("grad",),
}


def _rewritten(param: jax.Array, indices: Rows, change: Callable[..., jax.Array]) -> jax.Array:
    expect_floats(param, "param")
    expect(param.ndim > 0, "param must have rows", got="a scalar")
    at = valid_ids(indices, len(param)).ravel()
    rows = change(widened(take(param, at)))
    return jnp.asarray(param).at[at].set(rows.astype(param.dtype), **DROP)


@operator("SparseNormalize", "Float16SparseNormalize", **_ON_ROWS)
def sparse_normalize(
    param: jax.Array,
    indices: Rows,
    grad: None = None,
    *,
    use_max_norm: bool = True,
    norm: float = 1.0,
) -> jax.Array:
    """Scales the rows `indices` to the length `norm`; with `use_max_norm`, only the longer ones."""
    expect(norm >= 0, "norm must not be negative", got=str(norm))

    def change(rows: jax.Array) -> jax.Array:
        lengths = jnp.sqrt(jnp.sum(jnp.square(rows), tuple(range(1, rows.ndim)), keepdims=True))
        scaled = rows * (norm / (lengths + 1e-12))
        return jnp.where(lengths <= norm, rows, scaled) if use_max_norm else scaled

    return _rewritten(param, indices, change)


@operator("SparseLpRegularizer", **_ON_ROWS)
def sparse_lp_regularizer(
    param: jax.Array, indices: Rows, grad: None = None, *, p: float = 2.0, reg_lambda: float = 1e-5
) -> jax.Array:
    """Shrinks the rows `indices`: by the share `reg_lambda` if p is 2, by that amount if p is 1."""
    expect(p in (1, 2), "p must be 1 or 2", got=str(p))
    expect(0 <= reg_lambda < 1, "reg_lambda must be in [0, 1)", got=str(reg_lambda))
    if p == 2:
        return _rewritten(param, indices, lambda rows: rows * (1 - reg_lambda))
    return _rewritten(param, indices, lambda rows: rows - jnp.clip(rows, -reg_lambda, reg_lambda))


@operator("EnsureClipped", **_ON_ROWS)
def ensure_clipped(
    param: jax.Array,
    indices: Rows | None = None,
    grad: None = None,
    *,
    min: float = -math.inf,
    max: float = math.inf,
) -> jax.Array:
    """Clips `param`, or only its rows `indices`, to [min, max]."""
    if indices is None:
        return jnp.clip(param, min, max)
    return _rewritten(param, indices, lambda rows: jnp.clip(rows, min, max))


@operator("WeightScale", wrt=())
def weight_scale(
    param: jax.Array,
    iteration: jax.Array,
    *,
    stepsize: int | None = None,
    upper_bound_iter: int | None = None,
    scale: float = 1.0,
) -> jax.Array:
    """param * scale if iteration + 1 is a multiple of `stepsize` below `upper_bound_iter`."""
    expect(stepsize is None or stepsize > 0, "stepsize must be positive", got=str(stepsize))
    t = scalar(iteration, "iteration") + 1
    due = stepsize is not None and t % stepsize == 0
    return jnp.where(due & (upper_bound_iter is None or t < upper_bound_iter), param * scale, param)


@operator(
    "RowWiseCounter",
    wrt=(),
    padding=counted("indices"),
    scatter=Scatter(("last_seen", "counter"), "indices"),
)
def row_wise_counter(
    last_seen: jax.Array,
    counter: jax.Array,
    indices: Rows,
    iteration: jax.Array,
    *,
    counter_halflife: float = -1,
) -> tuple[jax.Array, jax.Array]:
    """Counts each occurrence of a row, with a memory that halves every `counter_halflife` steps.

    `last_seen` [R] is the step at which `counter` [R] was last brought up to date. Without a
    positive half-life nothing changes.
    """
    got = f"shapes {last_seen.shape} and {counter.shape}"
    ok = counter.ndim > 0 and last_seen.ndim > 0 and last_seen.size == counter.size == len(counter)
    expect(ok, "last_seen and counter must have one number for each row", got=got)
    if counter_halflife <= 0:
        return last_seen, counter
    now, at = scalar(iteration, "iteration"), valid_ids(indices, len(counter)).ravel()
    counts = take(counter, at)
    age = (now - take(last_seen, at)).astype(counter.dtype).reshape(counts.shape)
    faded = jnp.asarray(counter).at[at].set(counts * jnp.exp2(-age / counter_halflife), **DROP)
    seen = jnp.asarray(last_seen).at[at].set(now.astype(last_seen.dtype), **DROP)
    return seen, faded.at[at].add(1, **DROP)
