"""Losses on the order of scores within a group.

Pairs are visited in a loop and never stored, so memory follows the number of scores, and time
that number times the largest group.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats
from jaxnet.ops.padding import Rows, count_of, counted, rowwise, with_rows_of
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.lengths import lengths_broadcast
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import aligned, iota, take, widened
from jaxnet.ops.registry import operator

__all__ = ["lambda_rank_ndcg", "margin_ranking_criterion", "pair_wise_loss"]

# (scores, labels, their groups) -> each group's loss, and its slope along each score.
Loss: TypeAlias = Callable[[jax.Array, jax.Array, Lists], tuple[jax.Array, jax.Array]]


def _over_partners(groups: Lists, term: Callable[..., Any], *columns: jax.Array) -> Any:
    """For each row, the sum over the other rows of its group of `term`.

    That gets, for each of `columns`, the row's entry minus its partner's.
    """
    sizes, starts = groups.spread(groups.lengths), groups.spread(groups.starts)
    places = groups.positions

    def add_offset(offset: jax.Array, sums: Any) -> Any:
        partner = starts + jnp.where(places + offset < sizes, places, places - sizes) + offset
        terms = term(*(column - take(column, partner) for column in columns))
        return jax.tree.map(lambda a, b: a + jnp.where(offset < sizes, b, 0), sums, terms)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, *columns))
    return jax.lax.fori_loop(jnp.int32(1), jnp.max(groups.lengths, initial=0), add_offset, zeros)


def _per_group(x: jax.Array, groups: Lists) -> jax.Array:
    return reductions.total(x, groups.owners, groups.size)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_slope(
    loss: Loss, scores: jax.Array, labels: jax.Array, lengths: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """`loss`, differentiated by its own slope: a loop of traced length has no reverse mode."""
    return loss(scores, labels, Lists(lengths, len(scores)))


@_with_slope.defjvp
def _with_slope_jvp(loss: Loss, primals: Any, tangents: Any) -> Any:
    scores, labels, lengths = primals
    groups = Lists(lengths, len(scores))
    value, slope = loss(scores, labels, groups)
    return (value, slope), (_per_group(slope * tangents[0], groups), jnp.zeros_like(slope))


def _evaluate(loss: Loss, scores: Rows, labels: Rows, lengths: Rows | None) -> tuple[Rows, Rows]:
    expect_floats(scores, "scores")
    for name, x in {"scores": scores, "labels": labels}.items():
        ok = x.ndim > 0 and set(x.shape[1:]) <= {1}
        expect(ok, f"{name} must be one column", got=f"shape {x.shape}")
    whole = jnp.full(1, count_of(scores), jnp.int32)
    groups = Lists.over(whole if lengths is None else lengths, scores, "scores")
    y, r = (
        jnp.where(groups.filled, widened(x.ravel()), 0)
        for x in aligned({"scores": scores, "labels": labels})
    )
    value, slope = _with_slope(loss, y, r.astype(y.dtype), groups.lengths)
    return groups.per_list(value), with_rows_of(scores, slope.reshape(scores.shape))


def _logistic(weight: jax.Array, lead: jax.Array, better: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A pair's weighted loss, and its slope along the first's score."""
    sign = jnp.sign(better)
    return weight * jax.nn.softplus(-sign * lead), -weight * sign * jax.nn.sigmoid(-sign * lead)


def _pair_wise(scores: jax.Array, labels: jax.Array, groups: Lists) -> tuple[jax.Array, jax.Array]:
    def term(lead: jax.Array, better: jax.Array) -> tuple[jax.Array, ...]:
        counts = (better != 0).astype(lead.dtype)
        return counts, *_logistic(counts, lead, better)

    pairs, losses, slopes = _over_partners(groups, term, scores, labels)
    share = 1 / jnp.maximum(_per_group(pairs, groups), 1)  # each pair was met from both ends
    return _per_group(losses, groups) * share, 2 * slopes * groups.spread(share)


@operator("PairWiseLoss", wrt=("scores",), padding=counted())
def pair_wise_loss(scores: Rows, labels: Rows, lengths: Rows | None = None) -> Rows:
    """The mean of log(1 + exp(worse's score - better's)) over a group's pairs of unequal labels.

    [N], [N], [B] -> [B]. Without lengths there is one group. A group with no such pair gives 0.
    """
    return _evaluate(_pair_wise, scores, labels, lengths)[0]


def _times_group(slopes: Rows, lengths: Rows, gradient: Rows) -> Rows:
    factors = aligned({"slopes": slopes, "gradient": lengths_broadcast(gradient, lengths, slopes)})
    return with_rows_of(slopes, factors[0] * factors[1].reshape(slopes.shape))


@operator("PairWiseLossGradient", wrt=())
def pair_wise_loss_gradient(
    scores: jax.Array, labels: jax.Array, gradient: jax.Array, lengths: jax.Array | None = None
) -> Rows:
    """The gradient of `PairWiseLoss` along the scores, given that along its result."""
    sizes = jnp.full(1, len(scores), jnp.int32) if lengths is None else lengths
    return _times_group(_evaluate(_pair_wise, scores, labels, sizes)[1], sizes, gradient)


def _discounts(x: jax.Array, groups: Lists) -> jax.Array:
    """1 / log2(2 + rank) within the group, from the largest x; a tie goes to the earlier row."""

    def is_behind(lead: jax.Array, later: jax.Array) -> jax.Array:
        return ((lead < 0) | ((lead == 0) & (later > 0))).astype(x.dtype)

    return 1 / jnp.log2(2 + _over_partners(groups, is_behind, x, iota(len(x))))


@operator("LambdaRankNdcg", wrt=("scores",), padding=counted(), ragged=("scores", "labels"))
def lambda_rank_ndcg(
    scores: Rows,
    labels: Rows,
    lengths: Rows,
    *,
    use_ndcg_as_loss: bool = False,
    use_idcg_normalization: bool = True,
    use_exp_gain: bool = True,
) -> tuple[Rows, Rows]:
    """LambdaRank (Burges et al., 2006): [N], [N], [B] -> the loss [B] and the lambdas [N].

    Each ordered pair's logistic loss is weighted by the change in DCG if the two swapped places.
    The gain is 2^label. `use_ndcg_as_loss` reports ideal DCG - DCG instead, with the label as the
    gain unless `use_exp_gain`. `use_idcg_normalization` divides by the ideal DCG. In every case
    the gradient of the loss is defined to be the lambdas.
    """

    def term(lead: jax.Array, better: jax.Array, gain: jax.Array, discount: jax.Array) -> Any:
        return _logistic(jnp.abs(gain * discount), lead, better)

    def loss(y: jax.Array, r: jax.Array, groups: Lists) -> tuple[jax.Array, jax.Array]:
        gains = r if use_ndcg_as_loss and not use_exp_gain else jnp.exp2(r)
        discounts, ideal = _discounts(y, groups), _per_group(gains * _discounts(r, groups), groups)
        losses, lambdas = _over_partners(groups, term, y, r, gains, discounts)
        shortfall = ideal - _per_group(gains * discounts, groups)
        value = shortfall if use_ndcg_as_loss else _per_group(losses, groups)
        scale = 1 / jnp.maximum(ideal, 1e-5) if use_idcg_normalization else jnp.ones_like(ideal)
        scale = jnp.where(_per_group(jnp.abs(r), groups) < 1e-6, 0, scale)
        return value * scale, lambdas * groups.spread(scale)

    return _evaluate(loss, scores, labels, lengths)


@operator("LambdaRankNdcgGradient", wrt=(), unused=("scores",))
def lambda_rank_ndcg_gradient(
    scores: None, lengths: jax.Array, lambdas: jax.Array, gradient: jax.Array
) -> Rows:
    """The lambdas of `LambdaRankNdcg`, each times the gradient along its group's loss."""
    return _times_group(lambdas, lengths, gradient)


@operator("MarginRankingCriterion", wrt=("first", "second"), padding=rowwise())
def margin_ranking_criterion(
    first: jax.Array, second: jax.Array, order: jax.Array, *, margin: float = 1.0
) -> jax.Array:
    """max(0, margin - order * (first - second)), with `order` 1 if `first` should win, or -1."""
    expect_floats(first, "first")
    shapes = f"shapes {first.shape}, {second.shape} and {order.shape}"
    expect(first.size == second.size == order.size, "the inputs must have one size", got=shapes)
    lead = (first - second.reshape(first.shape)) * order.reshape(first.shape).astype(first.dtype)
    return jnp.where(lead > margin, 0, margin - lead)
