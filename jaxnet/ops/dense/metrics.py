"""Figures that describe a batch. None has a gradient."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_floats, expect_rank
from jaxnet.ops.dense.common import aligned_and_masked, divided, expect_shape, true_shape
from jaxnet.ops.dense.cross_entropies import at_labels
from jaxnet.ops.dense.reductions import moments, reduce_max, reduce_min, sum_elements
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import Rows, buffer_of, count_of, counted, live, masked, with_rows_of
from jaxnet.ops.registry import operator

__all__ = ["accumulate_histogram", "accuracy", "multi_class_accuracy", "perplexity", "summarize"]


def _hits(scores: Rows, labels: Rows, top_k: int) -> tuple[jax.Array, jax.Array, Rows]:
    """Whether each real row's label is among its `top_k`; the labels; and whose rows they are."""
    expect_floats(scores, "scores")
    expect_rank(scores, "scores", 2)
    (values, classes), model = aligned_and_masked((scores, labels))
    own, classes = at_labels(values, classes)[:, None], classes.ravel()
    is_earlier = jnp.arange(values.shape[1], dtype=jnp.int32) < classes[:, None]
    ahead = jnp.sum((values > own) | ((values == own) & is_earlier), 1)
    return (ahead < top_k) & ~jnp.isnan(own[:, 0]) & live(model), classes, model


@operator("Accuracy", wrt=(), padding=counted())
def accuracy(scores: Rows, labels: Rows, *, top_k: int = 1) -> jax.Array:
    """The share of rows whose label is among their `top_k` scores: [N, K], [N] -> [].

    Of equal scores, that of the lower class comes first.
    """
    hits, _, model = _hits(scores, labels, top_k)
    return divided(jnp.sum(hits, dtype=jnp.float32), count_of(model))


@operator("MultiClassAccuracy", wrt=(), padding=counted())
def multi_class_accuracy(scores: Rows, labels: Rows) -> tuple[jax.Array, jax.Array]:
    """The accuracy on each class, and its number of rows: [N, K], [N] -> [K], int32 [K]."""
    hits, classes, model = _hits(scores, labels, 1)
    amounts = jax.ops.segment_sum(live(model).astype(jnp.int32), classes, scores.shape[1])
    correct = jax.ops.segment_sum(hits.astype(jnp.float32), classes, scores.shape[1])
    return divided(correct, amounts), amounts


@operator("Perplexity", wrt=(), padding=counted())
def perplexity(probabilities: Rows) -> jax.Array:
    """`exp(-mean(log(probabilities)))`: [N] -> []."""
    expect_floats(probabilities, "probabilities")
    logs = with_rows_of(probabilities, jnp.log(masked(probabilities, 1)))
    return jnp.exp(-sum_elements(logs, average=True))


@operator("Summarize", wrt=(), padding=counted())
def summarize(x: Rows, *, to_file: bool = False) -> jax.Array:
    """The minimum, maximum, mean and sample standard deviation of all elements: [...] -> [4]."""
    expect(not to_file, "'to_file' is not supported", fix="Print the output")
    mean, variance = map(buffer_of, moments(x, keepdims=False))
    count = math.prod(true_shape(x))
    deviation = jnp.sqrt(divided(variance * count, count - 1))
    extremes = [buffer_of(reduce(x, keepdims=False)) for reduce in (reduce_min, reduce_max)]
    return jnp.stack([*extremes, mean, deviation])


@operator("AccumulateHistogram", wrt=(), padding=counted("x"))
def accumulate_histogram(
    x: Rows,
    earlier: jax.Array | None = None,
    *,
    lower_bound: float = 0.0,
    upper_bound: float = 1.0,
    num_buckets: int = 1,
) -> tuple[jax.Array, jax.Array]:
    """Counts elements in equal buckets, with one more below and above: int64 [num_buckets + 2].

    Also returns these counts plus the `earlier` ones. Given no second input, a net remembers them.
    """
    expect_floats(x, "x")
    expect(num_buckets > 0 and lower_bound < upper_bound, "there must be a bucket, of some width")
    values, width = masked(x), (upper_bound - lower_bound) / num_buckets
    inside = jnp.clip((values - lower_bound) / width, 0, num_buckets - 1).astype(jnp.int32) + 1
    buckets = jnp.where(values < lower_bound, 0, jnp.where(values < upper_bound, inside, -1))
    ones = masked(with_rows_of(x, jnp.ones(x.shape, usable(np.int64))))
    counts = jnp.zeros(num_buckets + 2, ones.dtype).at[buckets].add(ones)
    if earlier is None:
        return counts, counts
    expect_shape(earlier, "earlier", counts.shape)
    return counts, counts + earlier
