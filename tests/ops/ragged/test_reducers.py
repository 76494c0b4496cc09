"""Every reducer against a loop over its lists."""

import functools

import chex
import jax
import jax.extend
import numpy as np
import pytest
from scipy import special

from jaxnet import ops

RNG = np.random.default_rng(0)
LENGTHS = np.array([0, 3, 1, 0, 2, 0], np.int32)
SEGMENTS = np.repeat(np.arange(6, dtype=np.int32), LENGTHS)
TABLE, IDS = RNG.normal(size=(4, 2)).astype(np.float32), np.array([3, 0, 3, 1, 2, 0], np.int32)
ROWS, WEIGHTS, SHUFFLE = TABLE[IDS], RNG.normal(size=6).astype(np.float32), RNG.permutation(6)
REDUCE = {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "log_sum_exp": special.logsumexp,
    "log_mean_exp": lambda x, axis: special.logsumexp(x, axis) - np.log(len(x)),
}


def by_loop(kind, rows=ROWS):
    if kind == "weighted_sum":
        return by_loop("sum", rows * WEIGHTS[:, None])
    out = np.zeros((len(LENGTHS), 2), np.float32)
    for b in np.flatnonzero(LENGTHS):
        out[b] = REDUCE[kind](rows[b == SEGMENTS], axis=0)
    return out


def close(actual, expected):
    chex.assert_trees_all_equal_shapes_and_dtypes(actual, expected)
    chex.assert_trees_all_close(actual, expected, rtol=1e-5, atol=1e-6)


class TestBothWays(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_lengths_reducers(self):
        for kind in ("sum", "mean", "max"):
            close(self.variant(getattr(ops, f"lengths_{kind}"))(ROWS, LENGTHS), by_loop(kind))
        actual = self.variant(ops.lengths_weighted_sum)(ROWS, WEIGHTS, LENGTHS)
        close(actual, by_loop("weighted_sum"))


@pytest.mark.parametrize("kind", ["sum", "mean", "weighted_sum"])
@pytest.mark.parametrize("family", ["sorted", "unsorted", "sparse_sorted", "sparse_unsorted"])
def test_segment_reducers(run, family, kind):
    order = SHUFFLE if "unsorted" in family else slice(None)
    weights = [WEIGHTS[order]] if "weighted" in kind else []
    inputs = [TABLE, *weights, IDS[order]] if "sparse" in family else [ROWS[order], *weights]
    reducer = getattr(ops, f"{family}_segment_{kind}")
    close(run(reducer, *inputs, SEGMENTS[order], num_segments=6), by_loop(kind))


@pytest.mark.parametrize("kind", REDUCE)
def test_range_reducers_do_not_overflow(run, kind):
    reducer = getattr(ops, f"sorted_segment_range_{kind}")
    close(run(reducer, ROWS + 500, SEGMENTS, num_segments=6), by_loop(kind, ROWS + 500))


def test_lookups_with_max_and_with_weights_by_position(run):
    close(run(ops.sparse_lengths_max, TABLE, IDS, LENGTHS), by_loop("max"))
    actual = run(ops.sparse_lengths_positional_weighted_sum, TABLE, WEIGHTS[:3], IDS, LENGTHS)
    close(actual, by_loop("sum", ROWS * WEIGHTS[[0, 1, 2, 0, 0, 1], None]))


def test_softmax_within_lists(run):
    expected = [special.softmax(ROWS[b == SEGMENTS] * 50, 0) for b in np.flatnonzero(LENGTHS)]
    close(run(ops.lengths_softmax, ROWS * 50, LENGTHS), np.concatenate(expected))


def test_each_tied_maximum_gets_the_whole_gradient(run):
    total = lambda x: ops.lengths_max(x, np.array([3, 0])).sum()  # noqa: E731
    assert run(jax.grad(total), np.float32([2, 1, 2])).tolist() == [1, 0, 1]


def test_spare_rows_reach_neither_result_nor_gradient(run):
    def attend(rows, scores):
        return ops.lengths_weighted_sum(rows, ops.lengths_softmax(scores, LENGTHS), LENGTHS).sum()

    spared = [np.concatenate([x, np.full_like(x[:2], np.nan)]) for x in (ROWS, WEIGHTS)]
    value, gradients = run(jax.value_and_grad(attend, (0, 1)), *spared)
    expected, exact = run(jax.value_and_grad(attend, (0, 1)), ROWS, WEIGHTS)
    close(value, expected)
    close(gradients, tuple(np.concatenate([g, np.zeros_like(g[:2])]) for g in exact))


def array_sizes(jaxpr):
    for equation in jaxpr.eqns:
        yield from (variable.aval.size for variable in equation.outvars)
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from array_sizes(inner)


@pytest.mark.parametrize(
    "operator",
    [
        ops.lengths_sum,
        ops.lengths_max,
        ops.lengths_softmax,
        functools.partial(ops.lengths_top_k, k=2),
        lambda x, n: ops.lambda_rank_ndcg(x, x, n),
        lambda x, n: ops.pair_wise_loss(x, x, n),
        lambda x, n: ops.lengths_tile(x[: len(n)], n, capacity=len(x)).buffer,
        lambda x, n: ops.unsorted_segment_mean(x, x.astype(np.int32), num_segments=len(n)),
    ],
)
def test_no_array_is_as_large_as_lists_times_values(operator):
    total = lambda x, n: jax.tree.leaves(operator(x, n))[0].sum()  # noqa: E731
    traced = jax.make_jaxpr(jax.grad(total))(np.ones(1000, np.float32), np.full(100, 10))
    assert max(array_sizes(traced.jaxpr)) <= 2000
