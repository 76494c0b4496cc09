"""Buckets, curves, hashing, ranking losses and sampling."""

import itertools

import jax
import numpy as np
import pytest

from jaxnet import ops
from jaxnet.errors import OperatorError

RNG = np.random.default_rng(0)
DATA = np.float32([[-1, 0.5], [1, 0.25], [1.5, 3], [2, 0], [9, 1]])
EDGES, LENGTHS = np.float32([1, 1, 2, 0, 1]), np.array([3, 2])
KEY = jax.random.key(0)


def test_buckets(run):
    below = np.stack([np.searchsorted(e, x) for e, x in zip(np.split(EDGES, [3]), DATA.T)], 1)
    assert run(ops.bucketize, DATA[:, 0], boundaries=(1.0, 1.0, 2.0)).tolist() == [*below[:, 0]]
    actual = run(ops.batch_bucketize, DATA[:, ::-1], np.array([1, 0]), EDGES, LENGTHS)
    np.testing.assert_array_equal(actual, below)
    hot = run(ops.batch_bucket_one_hot, DATA, LENGTHS, EDGES)
    assert np.nonzero(hot)[1].tolist() == [0, 5, 1, 5, 2, 6, 2, 4, 3, 5]
    matches = run(ops.batch_one_hot, DATA, LENGTHS, EDGES)
    np.testing.assert_array_equal(matches, DATA[:, [0, 0, 0, 1, 1]] == EDGES)


def test_ngram_is_a_number_with_a_digit_for_each_column(run):
    arguments = {"col_ids": (0, 1), "categorical_limits": (3, 2), "vals": (9, 2, 1, 0, 1)}
    assert run(ops.ngram_from_categorical, DATA, **arguments).tolist() == [0, 2, 0, 1, 3]


def test_curves(run):
    table = np.float32([[0, 0.1], [1, 0.5], [3, 0.9], [0, 0.2], [1, 0.6]])
    expected = [np.interp(x, *t.T, left=0, right=1) for x, t in zip(DATA.T, np.split(table, [3]))]
    np.testing.assert_allclose(run(ops.percentile, DATA, table, LENGTHS).T, expected, rtol=1e-6)
    pieces = {"bounds": (0.0, 1.0, 2.0), "slopes": (1.0, -1.0), "intercepts": (0.0, 2.0)}
    tent = run(ops.piecewise_linear_transform, DATA[:, 0], binary=True, **pieces)
    assert tent.tolist() == [0, 1, 0.5, 0, 0]
    actual = run(ops.batch_box_cox, DATA, np.float32([0, 2]), np.float32([2, 1]))
    expected = [np.log(DATA[:, 0] + 2), ((DATA[:, 1] + 1) ** 2 - 1) / 2]
    np.testing.assert_allclose(actual.T, expected, rtol=1e-5)


def test_hashes_are_those_of_caffe2(run):
    assert run(ops.index_hash, np.int32([5, -3]), seed=3, modulo=1000).tolist() == [898, 415]
    with jax.enable_x64(True):
        wide = run(ops.index_hash, np.int64([5, -3, 2**40]), seed=3, modulo=1000)
    assert wide.tolist() == [138, 123, 862]


def test_int64_ids_are_never_hashed_as_int32():
    with pytest.raises(OperatorError, match="hashed as int32"):
        ops.index_hash(np.int64([5, -3]))


GROUPS = np.array([4, 0, 1, 3, 2])
SCORES, LABELS = RNG.normal(size=10).astype(np.float32), np.float32([0, 2, 1, 1, 1, 0, 1, 0, 0, 0])


def by_group(loss, scores):
    cuts = np.cumsum(GROUPS)[:-1]
    return np.array([loss(*x) for x in zip(np.split(scores, cuts), np.split(LABELS, cuts))])


def pairs(y, r):
    ordered = [(i, j) for i, j in itertools.permutations(range(len(y)), 2) if r[i] > r[j]]
    return [(i, j, np.log1p(np.exp(y[j] - y[i]))) for i, j in ordered]


def pair_wise(y, r):
    return np.mean([loss for *_, loss in pairs(y, r)] or [0])


def lambda_rank(y, r):
    discount, gain = 1 / np.log2(2 + np.argsort(np.argsort(-y))), 2.0**r
    ideal = np.sum(np.sort(gain)[::-1] / np.log2(2 + np.arange(len(r))))
    swaps = [abs((gain[i] - gain[j]) * (discount[i] - discount[j])) * x for i, j, x in pairs(y, r)]
    return 2 * sum(swaps) / max(ideal, 1e-5)


@pytest.mark.parametrize(
    ("operator", "reference", "share"),
    [
        (ops.pair_wise_loss, pair_wise, 1),
        (lambda *x: ops.lambda_rank_ndcg(*x)[0], lambda_rank, 0.5),
    ],
)
def test_ranking_losses_and_their_gradients(run, operator, reference, share):
    def both(scores):
        loss, pull = jax.vjp(lambda y: operator(y, LABELS, GROUPS), scores)
        return loss, pull(np.ones(5, np.float32))[0]

    loss, gradient = run(both, SCORES)
    np.testing.assert_allclose(loss, by_group(reference, SCORES), rtol=1e-5)
    total = lambda step: by_group(reference, SCORES + step).sum()  # noqa: E731
    slopes = [(total(step) - total(-step)) / 2e-4 for step in 1e-4 * np.eye(10)]
    np.testing.assert_allclose(gradient, share * np.array(slopes), atol=1e-4)


def test_draws_follow_the_weights(run):
    weights = np.float32([0, 1, 0, 3, 0])
    each_row = run(ops.weighted_sample, np.tile(weights, (4000, 1)), rng=KEY)
    for drawn in (
        each_row.ravel(),
        run(ops.weighted_multi_sampling, weights, num_samples=4000, rng=KEY),
    ):
        assert set(drawn) == {1, 3}
        assert np.mean(drawn == 3) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("top", [59, 600])
def test_unique_draws_avoid_what_they_are_told_to(run, top):
    drawn = run(ops.unique_uniform_fill, np.zeros(50), np.arange(10), min=0, max=top, rng=KEY)
    assert len(set(drawn)) == 50
    assert 10 <= drawn.min() <= drawn.max() <= top


def test_dropout_replaces_whole_lists_or_single_ids(run):
    lengths, ids = np.full(500, 2), np.arange(1000)
    settings = {"ratio": 0.3, "replacement_value": -1, "rng": KEY}
    kept, sizes = run(ops.sparse_dropout_with_replacement, ids, lengths, **settings)
    assert kept.tolist() == [
        x for b, n in enumerate(sizes) for x in ([-1], [2 * b, 2 * b + 1])[n - 1]
    ]
    assert np.mean(sizes == 1) == pytest.approx(0.3, abs=0.06)
    kept, _ = run(ops.sparse_itemwise_dropout_with_replacement, ids, lengths, **settings)
    assert np.all((kept == ids) | (kept == -1))
    assert np.mean(kept == -1) == pytest.approx(0.3, abs=0.06)
