"""Optimizer steps against their formulas. A sparse step is the dense one on the rows touched."""

import chex
import jax
import numpy as np
import pytest

from jaxnet import ops

RNG = np.random.default_rng(0)
W, M, V, G = RNG.uniform(0.1, 1, (4, 5, 2)).astype(np.float32)
LR, ONE, STEP = np.float32([-0.1]), np.float32([0.7]), np.array([2])
NZ = np.stack([V, M], -1)
IDS, SLICES = np.array([3, 0, 3]), np.stack([G[3] - 1, G[0], np.ones(2, np.float32)])
TOUCHED = [0, 3]  # and the slices of each add up to its row of G


def close(actual, *expected):
    chex.assert_trees_all_close(actual[: len(expected)], expected, rtol=2e-5, atol=1e-6)


def adagrad(w, v, g, square=np.square):
    g = g + 0.1 * w
    v = v + square(g)
    return w + LR * g / (np.sqrt(v) + 1e-5), v


def adam(w, m, v, g, square=np.square):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * square(g)
    return w + LR * np.sqrt(1 - 0.999**3) / (1 - 0.9**3) * m / (np.sqrt(v) + 1e-5), m, v


def adadelta(w, v, u, g):
    v = 0.95 * v + 0.05 * g**2
    step = np.sqrt((u + 1e-5) / (v + 1e-5)) * g
    return w + LR * step, v, 0.95 * u + 0.05 * step**2


def ftrl(w, nz, g):
    n = nz[..., 0] + g**2
    z = nz[..., 1] + g - (np.sqrt(n) - np.sqrt(nz[..., 0])) / 0.5 * w
    w = -np.sign(z) * np.maximum(abs(z) - 0.8, 0) / ((1 + np.sqrt(n)) / 0.5 + 0.001)
    return w, np.stack([n, z], -1)


def storm(w, m, g):
    rate = LR / np.cbrt(0.1 + ONE + np.sum(g**2))
    m = g + (1 - 10 * rate**2) * (m - g)
    return w + rate * m, m


def on_rows(rule, *tables, **options):
    changed = [table.copy() for table in tables]
    for table, rows in zip(changed, rule(*(t[TOUCHED] for t in tables), G[TOUCHED], **options)):
        table[TOUCHED] = rows
    return changed


@pytest.mark.parametrize(
    ("rule", "state", "rest", "arguments"),
    [
        (adagrad, (W, V), (LR,), {"weight_decay": 0.1}),
        (adam, (W, M, V), (LR, STEP), {}),
        (adadelta, (W, V, M), (LR,), {}),
        (ftrl, (W, NZ), (), {"alpha": 0.5, "lambda1": 0.8}),
    ],
)
def test_dense_and_sparse_steps(run, rule, state, rest, arguments):
    dense, sparse = getattr(ops, rule.__name__), getattr(ops, f"sparse_{rule.__name__}")
    close(run(dense, *state, G, *rest, **arguments), *rule(*state, G))
    close(run(sparse, *state, IDS, SLICES, *rest, **arguments), *on_rows(rule, *state))


def test_row_wise_steps_keep_one_second_moment_for_a_row(run):
    column, square = V[:, :1], lambda g: np.mean(g**2, 1, keepdims=True)
    actual = run(ops.row_wise_sparse_adagrad, W, column, IDS, SLICES, LR, weight_decay=0.1)
    close(actual, *on_rows(adagrad, W, column, square=square))
    actual = run(ops.row_wise_sparse_adam, W, M, column, IDS, SLICES, LR, STEP)
    close(actual, *on_rows(adam, W, M, column, square=square))


def test_steps_with_one_number_for_the_whole_table(run):
    close(run(ops.storm, W, M, ONE, G, LR), *storm(W, M, G), ONE + np.sum(G**2))
    close(run(ops.sparse_storm, W, M, ONE, SLICES, IDS, LR), *on_rows(storm, W, M))
    close(run(ops.wngrad, W, ONE, G, LR, epsilon=0.0), W + LR / ONE * G, ONE + np.sum(G**2) / ONE)
    actual = run(ops.sparse_wngrad, W, ONE, IDS, SLICES, LR, epsilon=0.0)
    close(actual, *on_rows(lambda w, g: [w + LR / ONE * g], W), ONE + np.sum(G[TOUCHED] ** 2) / ONE)


def test_momentum(run):
    new = 0.9 * M + LR * G
    step, settings = 1.9 * new - 0.9 * M, {"momentum": 0.9, "nesterov": True}
    close(run(ops.momentum_sgd_update, G, M, LR, W, **settings), step, new, W - step)
    actual = run(ops.sparse_momentum_sgd_update, SLICES, M, LR, W, IDS, **settings)
    close(actual, step[IDS], *on_rows(lambda *_: (new[TOUCHED], (W - step)[TOUCHED]), M, W))
    squares = 0.9 * V + 0.1 * G**2
    close(
        run(ops.rms_prop, G, V, M, LR, momentum=0.5),
        M / 2 + LR * G / np.sqrt(squares + 1e-5),
        squares,
    )


def test_smart_decay_takes_the_steps_that_a_row_missed(run):
    def catch_up(w, m, v, g):
        v = 0.999**3 * v + 0.001 * g**2
        for gradient in (0, 0, g):
            m = 0.9 * m + 0.1 * gradient
            w = w + LR * m / (np.sqrt(v) + 1e-5)
        return w, m, v

    actual = run(ops.smart_decay_sparse_adam, W, M, V, np.zeros(5, np.int32), IDS, SLICES, LR, STEP)
    close(actual, *on_rows(catch_up, W, M, V), np.array([3, 0, 0, 3, 0]))


def test_plain_descent_adds_every_slice(run):
    actual = run(ops.scatter_weighted_sum, W, np.float32([1]), IDS, SLICES, LR)
    close((actual,), *on_rows(lambda w, g: [w + LR * g], W))


def test_constraints_change_a_repeated_row_once(run):
    unit = lambda w, _: [w / np.linalg.norm(w, axis=1, keepdims=True)]  # noqa: E731
    close((run(ops.sparse_normalize, W, IDS, use_max_norm=False),), *on_rows(unit, W))
    close(
        (run(ops.sparse_lp_regularizer, W, IDS, reg_lambda=0.5),), *on_rows(lambda w, _: [w / 2], W)
    )
    close((run(ops.ensure_clipped, W, IDS, max=0.0),), *on_rows(lambda w, _: [0 * w], W))


def test_the_counter_fades_and_counts_each_occurrence(run):
    seen, counts = np.zeros(5, np.int32), np.full(5, 8, np.float32)
    actual = run(ops.row_wise_counter, seen, counts, IDS, STEP, counter_halflife=1)
    close(actual, np.array([2, 0, 0, 2, 0]), np.float32([3, 8, 8, 4, 8]))


def test_yellow_fin_gives_what_caffe2_gives_after_three_steps(run):
    def step(state, inputs):
        return ops.yellow_fin(*state, *inputs, beta=0.9, curv_win_width=2), None

    start = ([1, 2], [0, 0], [0.5], [0.1], [0, 0], [0, 0], [0, 0], [0] * 5)
    inputs = np.float32([[1, 2], [-1, 0.5], [3, 1]]), np.array([1, 2, 3])
    state, _ = run(lambda *x: jax.lax.scan(step, *x), tuple(map(np.float32, start)), inputs)
    expected = [-0.39335, 0.14838, 1.34335, 0.50162, 0.42654, 0.13141, 2.30259, 0.22314]
    np.testing.assert_allclose(np.concatenate(state[:5]), expected, atol=2e-5)
