"""Losses for each example of a batch."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.dense.common import divided, expect_shape
from jaxnet.ops.padding import rowwise
from jaxnet.ops.registry import operator

__all__ = ["sigmoid_cross_entropy_with_logits", "weighted_sigmoid_cross_entropy_with_logits"]

_ROWS_OF_MATRICES = rowwise(when=lambda logits: logits.ndim > 1)


def _like_logits(x: jax.Array, name: str, logits: jax.Array) -> jax.Array:
    expect_floats(logits, "logits")
    expect_shape(x, name, logits.shape)
    return jnp.asarray(x, logits.dtype)


def _mean_of_last_axis(losses: jax.Array) -> jax.Array:
    return divided(jnp.sum(losses, -1), losses.shape[-1]) if losses.ndim else losses


@operator("SigmoidCrossEntropyWithLogits", wrt=("logits",), padding=_ROWS_OF_MATRICES)
def sigmoid_cross_entropy_with_logits(
    logits: jax.Array,
    targets: jax.Array,
    *,
    log_D_trick: bool = False,
    unjoined_lr_loss: bool = False,
) -> jax.Array:
    """The mean over the last axis of `softplus(x) - t * x`: [..., K], [..., K] -> [...].

    With `log_D_trick` a term is `(2 * t - 1) * softplus(-x)`; with `unjoined_lr_loss` it is
    `(1 - t) * softplus(x) - t * x`.
    """
    expect(not (log_D_trick and unjoined_lr_loss), "log_D_trick excludes unjoined_lr_loss")
    targets = _like_logits(targets, "targets", logits)
    if log_D_trick:
        return _mean_of_last_axis((2 * targets - 1) * jax.nn.softplus(-logits))
    softened = jax.nn.softplus(logits)
    softened = (1 - targets) * softened if unjoined_lr_loss else softened
    return _mean_of_last_axis(softened - targets * logits)


@operator("WeightedSigmoidCrossEntropyWithLogits", wrt=("logits",), padding=_ROWS_OF_MATRICES)
def weighted_sigmoid_cross_entropy_with_logits(
    logits: jax.Array, targets: jax.Array, weights: jax.Array
) -> jax.Array:
    """The mean over the last axis of `w * (softplus(x) - t * x)`: three of [..., K] -> [...]."""
    losses = jax.nn.softplus(logits) - _like_logits(targets, "targets", logits) * logits
    return _mean_of_last_axis(_like_logits(weights, "weights", logits) * losses)
