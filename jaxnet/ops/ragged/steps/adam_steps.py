"""Adam steps. As in Caffe2 the step is added, so `lr` is negative for descent."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxnet.ops.padding import Rows
from jaxnet.ops.ragged.rows import scalar
from jaxnet.ops.ragged.steps.tables import Rule, TouchedRows, mean_square, sparse_step, step_all
from jaxnet.ops.registry import operator

__all__ = [
    "adam",
    "decay_adagrad",
    "row_wise_sparse_adam",
    "smart_decay_sparse_adam",
    "sparse_adam",
]


def step_number(iteration: jax.Array) -> jax.Array:
    return scalar(iteration, "iteration").astype(jnp.float32) + 1


def one_minus_power(beta: float, t: jax.Array) -> jax.Array:
    """1 - beta ** t, without the cancellation that a beta near 1 would bring."""
    return -jnp.expm1(t * math.log(beta)) if beta > 0 else (t > 0).astype(t.dtype)


def _rectified(adaptive: jax.Array, plain: jax.Array, beta2: float, t: jax.Array) -> jax.Array:
    """RAdam (Liu et al., 2020): plain momentum until the variance can be trusted."""
    limit, filled = 2 / (1 - beta2) - 1, one_minus_power(beta2, t)
    rho = limit - 2 * t * (1 - filled) / filled
    trust = jnp.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    return jnp.where(rho >= 5, trust * adaptive, plain)


def _adam_rule(
    lr: jax.Array,
    iteration: jax.Array,
    beta1: float,
    beta2: float,
    epsilon: float,
    square: Callable[[jax.Array], jax.Array] = jnp.square,
    rectify: bool = False,
) -> Rule:
    def rule(param: jax.Array, m: jax.Array, v: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        t = step_number(iteration)
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * square(g)
        unbiased = m / one_minus_power(beta1, t)
        step = jnp.sqrt(one_minus_power(beta2, t)) * unbiased / (jnp.sqrt(v) + epsilon)
        step = _rectified(step, unbiased, beta2, t) if rectify else step
        return param + scalar(lr, "lr") * step, m, v, step

    return rule


@operator("Adam", wrt=())
def adam(
    param: jax.Array,
    moment1: jax.Array,
    moment2: jax.Array,
    grad: jax.Array,
    lr: jax.Array,
    iteration: jax.Array,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
    num_outputs: int = 3,
) -> tuple[jax.Array, ...]:
    """m and v move towards grad and grad² at rates 1 - beta1 and 1 - beta2; param += lr * step.

    With t = iteration + 1, step = sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon).
    Returns param, m and v, then if `num_outputs` asks for it the step.
    """
    state = {"param": param, "moment1": moment1, "moment2": moment2}
    return step_all(_adam_rule(lr, iteration, beta1, beta2, epsilon), state, grad)[:num_outputs]


def _sparse_results(
    rows: TouchedRows, results: tuple[jax.Array, ...], num_outputs: int
) -> tuple[Rows, ...]:
    return (*results[:3], rows.per_occurrence(results[3])) if num_outputs > 3 else results[:3]


@operator("SparseAdam", **sparse_step("param", "moment1", "moment2"))
def sparse_adam(
    param: jax.Array,
    moment1: jax.Array,
    moment2: jax.Array,
    indices: Rows,
    grad: Rows,
    lr: jax.Array,
    iteration: jax.Array,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
    enableRAdam: bool = False,
    num_outputs: int = 3,
) -> tuple[Rows, ...]:
    """`Adam` on the rows `indices`: state [R, ...], indices [N], grad [N, ...].

    The gradients of a repeated id are added up, and its row takes one step. `enableRAdam`
    rectifies the early steps.
    """
    rows = TouchedRows(param, indices, grad)
    rule = _adam_rule(lr, iteration, beta1, beta2, epsilon, rectify=enableRAdam)
    state = {"param": param, "moment1": moment1, "moment2": moment2}
    return _sparse_results(rows, rows.step(rule, state), num_outputs)


@operator("RowWiseSparseAdam", **sparse_step("param", "moment1", "moment2"))
def row_wise_sparse_adam(
    param: jax.Array,
    moment1: jax.Array,
    moment2: jax.Array,
    indices: Rows,
    grad: Rows,
    lr: jax.Array,
    iteration: jax.Array,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
    num_outputs: int = 3,
) -> tuple[Rows, ...]:
    """`SparseAdam` with one second moment for a row, [R], which follows the row's mean of grad²."""
    rule = _adam_rule(lr, iteration, beta1, beta2, epsilon, mean_square)
    state = {"param": param, "moment1": moment1, "moment2": moment2}
    rows = TouchedRows(param, indices, grad)
    return _sparse_results(rows, rows.step(rule, state, row_wise=["moment2"]), num_outputs)


@operator("SmartDecaySparseAdam", **sparse_step("param", "moment1", "moment2", "last_seen"))
def smart_decay_sparse_adam(
    param: jax.Array,
    moment1: jax.Array,
    moment2: jax.Array,
    last_seen: jax.Array,
    indices: Rows,
    grad: Rows,
    lr: jax.Array,
    iteration: jax.Array,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-5,
) -> tuple[jax.Array, ...]:
    """`SparseAdam` that catches up on the k steps since a row was `last_seen` [R].

    The moments decay k times, and the row also takes the steps that its first moment would have
    caused meanwhile. There is no bias correction.
    """
    now = (scalar(iteration, "iteration") + 1).astype(last_seen.dtype)

    def rule(
        w: jax.Array, m: jax.Array, v: jax.Array, seen: jax.Array, g: jax.Array
    ) -> tuple[jax.Array, ...]:
        k = (now - seen).astype(w.dtype)
        missed = m * beta1 * one_minus_power(beta1, jnp.maximum(k - 1, 0)) / (1 - beta1)
        m, v = beta1**k * m + (1 - beta1) * g, beta2**k * v + (1 - beta2) * jnp.square(g)
        w = w + scalar(lr, "lr") * (m + missed) / (jnp.sqrt(v) + epsilon)
        return w, m, v, jnp.full_like(seen, now)

    state = {"param": param, "moment1": moment1, "moment2": moment2, "last_seen": last_seen}
    row_wise = ["last_seen"] if last_seen.size == len(param) else []
    return TouchedRows(param, indices, grad).step(rule, state, row_wise)


@operator("DecayAdagrad", wrt=(), ignore=("beta2",))
def decay_adagrad(
    param: jax.Array,
    moment1: jax.Array,
    moment2: jax.Array,
    grad: jax.Array,
    lr: jax.Array,
    iteration: jax.Array,
    *,
    beta1: float = 0.9,
    epsilon: float = 1e-5,
    weight_decay: float = 0.0,
    bias_correction_first: bool = True,
) -> tuple[jax.Array, ...]:
    """Adam's first moment m over Adagrad's sum of squares v, with decoupled weight decay.

    param += lr * (m / (1 - beta1^t) / (sqrt(v) + epsilon) + weight_decay * param), where the
    division by 1 - beta1^t needs `bias_correction_first`.
    """

    def rule(w: jax.Array, m: jax.Array, v: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        m, v = beta1 * m + (1 - beta1) * g, v + jnp.square(g)
        filled = one_minus_power(beta1, step_number(iteration)) if bias_correction_first else 1
        step = m / filled / (jnp.sqrt(v) + epsilon) + weight_decay * w
        return w + scalar(lr, "lr") * step, m, v

    return step_all(rule, {"param": param, "moment1": moment1, "moment2": moment2}, grad)
