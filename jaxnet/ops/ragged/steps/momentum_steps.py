"""Steps with momentum. Here the step is subtracted, so `lr` is positive for descent."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.padding import Rows
from jaxnet.ops.ragged.rows import scalar
from jaxnet.ops.ragged.steps.tables import Rule, TouchedRows, sparse_step, step_all
from jaxnet.ops.registry import operator

__all__ = ["momentum_sgd", "momentum_sgd_update", "sparse_momentum_sgd_update"]


def _momentum_rule(lr: jax.Array, momentum: float, nesterov: bool) -> Rule:
    def rule(moment: jax.Array, param: jax.Array, grad: jax.Array) -> tuple[jax.Array, ...]:
        new = momentum * moment + scalar(lr, "lr") * grad
        step = (1 + momentum) * new - momentum * moment if nesterov else new
        return new, param - step, step

    return rule


@operator("MomentumSGDUpdate", wrt=())
def momentum_sgd_update(
    grad: jax.Array,
    moment: jax.Array,
    lr: jax.Array,
    param: jax.Array,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`MomentumSGD`, then param -= step. Returns the step, the moment and param."""
    rule = _momentum_rule(lr, momentum, nesterov)
    moment, param, step = step_all(rule, {"moment": moment, "param": param}, grad)
    return step.astype(grad.dtype), moment, param


@operator("MomentumSGD", wrt=())
def momentum_sgd(
    grad: jax.Array,
    moment: jax.Array,
    lr: jax.Array,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> tuple[jax.Array, jax.Array]:
    """new = momentum * moment + lr * grad. Returns the step and the new moment.

    The step is `new`, or with `nesterov` (1 + momentum) * new - momentum * moment.
    """
    param = jnp.zeros_like(grad)
    return momentum_sgd_update(grad, moment, lr, param, momentum=momentum, nesterov=nesterov)[:2]


@operator("SparseMomentumSGDUpdate", **sparse_step("", "moment", "param"))
def sparse_momentum_sgd_update(
    grad: Rows,
    moment: jax.Array,
    lr: jax.Array,
    param: jax.Array,
    indices: Rows,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> tuple[Rows, jax.Array, jax.Array]:
    """`MomentumSGDUpdate` on the rows `indices`: grad [N, ...], moment and param [R, ...].

    The gradients of a repeated id are added up, and its row takes one step, which is returned
    for each occurrence.
    """
    rows = TouchedRows(param, indices, grad)
    rule = _momentum_rule(lr, momentum, nesterov)
    moment, param, step = rows.step(rule, {"moment": moment, "param": param})
    return rows.per_occurrence(step), moment, param
