"""Losses for yes-or-no labels."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.dense.common import divided, expect_shape
from jaxnet.ops.dense.cross_entropies import safe_log
from jaxnet.ops.padding import rowwise
from jaxnet.ops.registry import operator

__all__ = [
    "bernoulli_jsd",
    "cosine_embedding_criterion",
    "sigmoid_cross_entropy_with_logits",
    "weighted_sigmoid_cross_entropy_with_logits",
]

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


def _entropy(p: jax.Array) -> jax.Array:
    return -p * safe_log(p) - (1 - p) * safe_log(1 - p)


@operator("BernoulliJSD", wrt=("x",), padding=rowwise())
def bernoulli_jsd(x: jax.Array, targets: jax.Array) -> jax.Array:
    """The Jensen-Shannon divergence between coins with probabilities `x` and `targets`."""
    targets = _like_logits(targets, "targets", x)
    return (_entropy((x + targets) / 2) - (_entropy(x) + _entropy(targets)) / 2).astype(x.dtype)


@operator("CosineEmbeddingCriterion", wrt=("similarity",), padding=rowwise())
def cosine_embedding_criterion(
    similarity: jax.Array, labels: jax.Array, *, margin: float = 0.0
) -> jax.Array:
    """`1 - similarity` where the label is 1, and `max(similarity - margin, 0)` elsewhere."""
    is_pair = _like_logits(labels, "labels", similarity) == 1
    return jnp.where(is_pair, 1 - similarity, jax.nn.relu(similarity - margin))
