"""FTRL-Proximal (McMahan et al., 2013). The state `nz` holds n and z along its last axis."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect
from jaxnet.ops.padding import Rows
from jaxnet.ops.ragged.rows import scalar, take
from jaxnet.ops.ragged.steps.tables import Rule, TouchedRows, sparse_step, step_all
from jaxnet.ops.registry import operator

__all__ = ["ftrl", "gftrl", "sparse_ftrl"]


def _shrink_each(z: jax.Array, lambda1: float) -> jax.Array:
    return jnp.where(jnp.abs(z) <= lambda1, 0, z - jnp.sign(z) * lambda1)


def _shrink_columns(z: jax.Array, lambda1: float) -> jax.Array:
    norms, limit = jnp.sqrt(jnp.sum(jnp.square(z), axis=0)), lambda1 * math.sqrt(len(z))
    return jnp.where(norms <= limit, 0, z * (1 - limit / norms))


def _ftrl_rule(
    nz: jax.Array,
    rate: jax.Array | float,
    beta: float,
    lambda1: float,
    lambda2: float,
    shrink: Callable[[jax.Array, float], jax.Array] = _shrink_each,
) -> Rule:
    def rule(w: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        n, z = jnp.moveaxis(nz.reshape(*g.shape, 2), -1, 0)
        grown = n + jnp.square(g)
        z = z + g - (jnp.sqrt(grown) - jnp.sqrt(n)) / rate * w
        shrunk = shrink(z, lambda1)
        w = jnp.where(shrunk == 0, 0, -shrunk / ((beta + jnp.sqrt(grown)) / rate + lambda2))
        return w, jnp.stack([grown, z], axis=-1).reshape(nz.shape).astype(nz.dtype)

    return rule


def _rate(
    param: jax.Array, nz: jax.Array, rate: jax.Array | None, alpha: float
) -> jax.Array | float:
    ok = nz.size == 2 * param.size and (param.ndim == 0 or nz.shape[:1] == param.shape[:1])
    expect(ok, "nz must have param's shape, then 2", got=f"shapes {nz.shape} and {param.shape}")
    return alpha if rate is None else scalar(rate, "rate")


@operator("Ftrl", wrt=())
def ftrl(
    param: jax.Array,
    nz: jax.Array,
    grad: jax.Array,
    rate: jax.Array | None = None,
    *,
    alpha: float = 0.005,
    beta: float = 1.0,
    lambda1: float = 0.001,
    lambda2: float = 0.001,
) -> tuple[jax.Array, ...]:
    """n += grad²; z += grad - (the growth of sqrt(n)) / alpha * param. Returns param and nz.

    param = -(z, moved lambda1 towards 0) / ((beta + sqrt(n)) / alpha + lambda2). The input `rate`
    overrides `alpha`.
    """
    rule = _ftrl_rule(nz, _rate(param, nz, rate, alpha), beta, lambda1, lambda2)
    return step_all(rule, {"param": param}, grad)


@operator("GFtrl", wrt=())
def gftrl(
    param: jax.Array,
    nz: jax.Array,
    grad: jax.Array,
    rate: jax.Array | None = None,
    *,
    alpha: float = 0.005,
    beta: float = 1.0,
    lambda1: float = 0.001,
    lambda2: float = 0.001,
) -> tuple[jax.Array, ...]:
    """`Ftrl` with a group lasso: each column of z [M, ...] shrinks by lambda1 * sqrt(M) in norm."""
    expect(grad.ndim > 0, "grad must have rows", got="a scalar")
    step = _rate(param, nz, rate, alpha)
    rule = _ftrl_rule(nz, step, beta, lambda1, lambda2, _shrink_columns)
    return step_all(rule, {"param": param}, grad)


@operator("SparseFtrl", **sparse_step("param", "nz"))
def sparse_ftrl(
    param: jax.Array,
    nz: jax.Array,
    indices: Rows,
    grad: Rows,
    rate: jax.Array | None = None,
    *,
    alpha: float = 0.005,
    beta: float = 1.0,
    lambda1: float = 0.001,
    lambda2: float = 0.001,
) -> tuple[jax.Array, jax.Array]:
    """`Ftrl` on the rows `indices`, with the gradients of a repeated id added up."""
    rows, step = TouchedRows(param, indices, grad), _rate(param, nz, rate, alpha)
    rule = _ftrl_rule(take(nz, rows.ids), step, beta, lambda1, lambda2)
    param, touched = rows.step(rule, {"param": param})
    return param, rows.write(nz, touched)
