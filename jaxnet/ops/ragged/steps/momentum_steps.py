"""Steps with momentum. Here the step is subtracted, so `lr` is positive for descent."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.padding import Rows
from jaxnet.ops.ragged.rows import scalar
from jaxnet.ops.ragged.steps.tables import Rule, TouchedRows, sparse_step, step_all
from jaxnet.ops.registry import operator

__all__ = ["momentum_sgd", "momentum_sgd_update", "rms_prop", "sparse_momentum_sgd_update"]


def _momentum_rule(
    lr: jax.Array, momentum: float, nesterov: bool, weight_decay: float = 0.0
) -> Rule:
    def rule(moment: jax.Array, param: jax.Array, grad: jax.Array) -> tuple[jax.Array, ...]:
        grad = grad + weight_decay * param if weight_decay else grad
        new = momentum * moment + scalar(lr, "lr") * grad
        step = (1 + momentum) * new - momentum * moment if nesterov else new
        return new, param - step, step

    return rule


@operator(
    "MomentumSGDUpdate",
    "FP16MomentumSGDUpdate",
    "FP32MomentumSGDUpdate",
    wrt=(),
    ignore=("fp32_update",),
)
def momentum_sgd_update(
    grad: jax.Array,
    moment: jax.Array,
    lr: jax.Array,
    param: jax.Array,
    *,
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`MomentumSGD` on grad + weight_decay * param, then param -= step.

    Returns the step, the moment and param. Half precision is updated in float32.
    """
    rule = _momentum_rule(lr, momentum, nesterov, weight_decay)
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


@operator("RmsProp", wrt=())
def rms_prop(
    grad: jax.Array,
    mean_squares: jax.Array,
    moment: jax.Array,
    lr: jax.Array,
    *,
    decay: float = 0.9,
    momentum: float = 0.0,
    epsilon: float = 1e-5,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """s += (1 - decay) * (grad² - s); moment = momentum * moment + lr * grad / sqrt(s + epsilon).

    Returns the step, which is the new moment, then the mean squares s and the moment.
    """

    def rule(s: jax.Array, m: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        s = s + (1 - decay) * (jnp.square(g) - s)
        return s, momentum * m + scalar(lr, "lr") * g / jnp.sqrt(epsilon + s)

    mean_squares, moment = step_all(rule, {"mean_squares": mean_squares, "moment": moment}, grad)
    return moment, mean_squares, moment
