"""Adadelta, WNGrad and STORM. As in Caffe2 the step is added, so `lr` is negative for descent.

The sparse forms add up the gradients of a repeated id, and its row takes one step.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.padding import Rows
from jaxnet.ops.ragged.rows import scalar
from jaxnet.ops.ragged.steps.tables import Rule, TouchedRows, sparse_step, step_all
from jaxnet.ops.registry import operator

__all__ = ["adadelta", "sparse_adadelta", "sparse_storm", "sparse_wngrad", "storm", "wngrad"]


def _adadelta_rule(lr: jax.Array, epsilon: float, decay: float) -> Rule:
    def rule(w: jax.Array, v: jax.Array, u: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        v = decay * v + (1 - decay) * jnp.square(g)
        step = jnp.sqrt(u + epsilon) / jnp.sqrt(v + epsilon) * g
        return w + scalar(lr, "lr") * step, v, decay * u + (1 - decay) * jnp.square(step)

    return rule


@operator("Adadelta", wrt=())
def adadelta(
    param: jax.Array,
    moment: jax.Array,
    moment_delta: jax.Array,
    grad: jax.Array,
    lr: jax.Array,
    *,
    epsilon: float = 1e-5,
    decay: float = 0.95,
) -> tuple[jax.Array, ...]:
    """param += lr * step, for step = sqrt((moment_delta + epsilon) / (moment + epsilon)) * grad.

    `moment` first moves towards grad², and `moment_delta` afterwards towards step², at the rate
    1 - decay. Returns param and the two.
    """
    state = {"param": param, "moment": moment, "moment_delta": moment_delta}
    return step_all(_adadelta_rule(lr, epsilon, decay), state, grad)


@operator("SparseAdadelta", **sparse_step("param", "moment", "moment_delta"))
def sparse_adadelta(
    param: jax.Array,
    moment: jax.Array,
    moment_delta: jax.Array,
    indices: Rows,
    grad: Rows,
    lr: jax.Array,
    *,
    epsilon: float = 1e-5,
    decay: float = 0.95,
) -> tuple[jax.Array, ...]:
    """`Adadelta` on the rows `indices`: state [R, ...], indices [N], grad [N, ...]."""
    state = {"param": param, "moment": moment, "moment_delta": moment_delta}
    return TouchedRows(param, indices, grad).step(_adadelta_rule(lr, epsilon, decay), state)


def _wngrad_rule(seq_b: jax.Array, lr: jax.Array, epsilon: float, guard: float) -> Rule:
    def rule(w: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        b, squares = scalar(seq_b, "seq_b"), jnp.sum(jnp.square(g))
        rate = scalar(lr, "lr") / (b + epsilon)
        grown = seq_b + jnp.where(squares == 0, 0, squares / (b + guard))
        return w + rate * g, grown, rate.reshape(seq_b.shape), rate * g

    return rule


@operator("Wngrad", wrt=())
def wngrad(
    param: jax.Array,
    seq_b: jax.Array,
    grad: jax.Array,
    lr: jax.Array,
    *,
    epsilon: float = 1e-5,
    num_outputs: int = 2,
) -> tuple[jax.Array, ...]:
    """With the one number b = seq_b + epsilon: param += lr / b * grad; seq_b += |grad|² / b.

    Returns param and seq_b, then if `num_outputs` asks for them the rate and the update.
    """
    return step_all(_wngrad_rule(seq_b, lr, epsilon, epsilon), {"param": param}, grad)[:num_outputs]


@operator("SparseWngrad", **sparse_step("param", "seq_b"))
def sparse_wngrad(
    param: jax.Array,
    seq_b: jax.Array,
    indices: Rows,
    grad: Rows,
    lr: jax.Array,
    *,
    epsilon: float = 1e-5,
) -> tuple[jax.Array, ...]:
    """`Wngrad` on the rows `indices`. As in Caffe2, seq_b grows by |grad|² / seq_b."""
    rule = _wngrad_rule(seq_b, lr, epsilon, 0.0)
    return TouchedRows(param, indices, grad).step(rule, {"param": param})[:2]


def _storm_rule(grad_sq_sum: jax.Array, lr: jax.Array, momentum: float, beta: float) -> Rule:
    def rule(w: jax.Array, m: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        squares = grad_sq_sum + jnp.sum(jnp.square(g))
        rate = scalar(lr, "lr") / jnp.cbrt(beta + scalar(squares, "grad_sq_sum"))
        m = g + (1 - momentum * jnp.square(rate)) * (m - g)
        return w + rate * m, m, squares

    return rule


@operator("Storm", wrt=())
def storm(
    param: jax.Array,
    moment: jax.Array,
    grad_sq_sum: jax.Array,
    grad: jax.Array,
    lr: jax.Array,
    *,
    momentum: float = 10.0,
    beta: float = 0.1,
) -> tuple[jax.Array, ...]:
    """grad_sq_sum += |grad|²; rate = lr / cbrt(beta + grad_sq_sum); param += rate * moment.

    The moment first moves towards grad by the share momentum * rate². Returns all three.
    """
    rule = _storm_rule(grad_sq_sum, lr, momentum, beta)
    return step_all(rule, {"param": param, "moment": moment}, grad)


@operator("SparseStorm", **sparse_step("param", "moment", "grad_sq_sum"))
def sparse_storm(
    param: jax.Array,
    moment: jax.Array,
    grad_sq_sum: jax.Array,
    grad: Rows,
    indices: Rows,
    lr: jax.Array,
    *,
    momentum: float = 10.0,
    beta: float = 0.1,
) -> tuple[jax.Array, ...]:
    """`Storm` on the rows `indices`: param and moment [R, ...], grad [N, ...], indices [N]."""
    rule = _storm_rule(grad_sq_sum, lr, momentum, beta)
    return TouchedRows(param, indices, grad).step(rule, {"param": param, "moment": moment})
