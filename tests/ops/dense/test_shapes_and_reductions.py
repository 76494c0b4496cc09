import numpy as np
import pytest

from jaxnet import ops
from jaxnet.errors import OperatorError

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
M = np.float32([[1, 3, 3], [0, -1, -0.0]])
EMPTY = np.zeros((0, 4), np.float32)

CASES = [
    (ops.reshape, [X], {"shape": (0, -1)}, (X.reshape(2, 12), [2, 3, 4])),
    (ops.reshape, [X], {"shape": (-1, 0)}, X.reshape(8, 3)),
    (ops.reshape, [EMPTY], {"shape": (0, -1, 2)}, np.zeros((0, 2, 2))),
    (ops.flatten, [X], {"axis": 2}, X.reshape(6, 4)),
    (ops.prepend_dim, [X.ravel()], {"dim_size": 6}, X.reshape(6, 4)),
    (ops.expand_dims, [M], {"dims": (3, 0, 0)}, M[None, :, :, None]),
    (ops.squeeze, [X[:, :1]], {"dims": (1,)}, X[:, 0]),
    (ops.transpose, [X], {}, X.T),
    (ops.shape, [X], {"axes": (2, 0)}, [4, 2]),
    (ops.size, [X], {}, 24),
    (ops.concat, [M, M[:, :1]], {}, (np.hstack([M, M[:, :1]]), [3, 1])),
    (ops.concat, [M, -M], {"axis": -1, "add_axis": True}, np.stack([M, -M], -1)),
    (ops.split, [X], {"axis": 2, "split": (1, 3)}, (X[..., :1], X[..., 1:])),
    (ops.split, [X], {"axis": 0, "add_axis": True}, (X[0], X[1])),
    (ops.slice, [X], {"starts": (0, 1, -3), "ends": (-1, 9, -2)}, X[:, 1:, 2:3]),
    (ops.tile, [M], {"tiles": 2, "axis": 1}, np.hstack([M, M])),
    (ops.reduce_sum, [X], {"axes": (0, -1)}, X.sum((0, 2), keepdims=True)),
    (ops.reduce_mean, [EMPTY], {"axes": (0,), "keepdims": False}, np.zeros(4)),
    (ops.reduce_max, [EMPTY], {"axes": (0,), "keepdims": False}, np.zeros(4)),
    (ops.reduce_min, [np.int32([4, -2])], {}, [-2]),
    (ops.reduce_l2, [X], {"keepdims": False}, np.sqrt((X**2).sum())),
    (ops.reduce_front_mean, [X], {"num_reduce_dim": 2}, X.mean((0, 1))),
    (ops.reduce_front_sum, [M, np.int32([0, 1, 2])], {}, [0.0, 3.0, 3.0]),
    (ops.reduce_back_max, [-M, np.int32([2, 0])], {}, [-1.0, 0.0]),
    (ops.reduce_front_weighted_sum, [M, np.float32([2, 1])], {}, 2 * M[0] + M[1]),
    (ops.colwise_max, [X], {}, X.max(1)),
    (ops.sum_elements, [np.ones(4096, np.float16)], {}, np.float16(4096)),
    (ops.sum_sqr_elements, [X], {"average": True}, (X**2).mean()),
    (ops.lp_norm, [X], {"p": 1}, [np.abs(X).sum()]),
    (ops.moments, [X], {"axes": (1,), "keepdims": False}, (X.mean(1), X.var(1))),
    (ops.summarize, [X], {}, [X.min(), X.max(), X.mean(), X.std(ddof=1)]),
    (ops.arg_max, [M], {}, [[1], [0]]),
    (ops.arg_max, [np.float32([[0, 1e-42], [-1e-42, -0.0], [1, np.nan]])], {}, [[1]] * 3),
    (ops.arg_min, [np.float32([[0, -1e-42], [-1, -2], [1, np.nan]])], {}, [[1]] * 3),
    (ops.arg_min, [M], {"axis": 0, "keepdims": False}, [1, 1, 1]),
    (
        ops.top_k,
        [M],
        {"k": 4},
        (
            np.float32([[3, 3, 1, 0], [0, 0, -1, 0]]),
            [[1, 2, 0, -1], [0, 2, 1, -1]],
            [1, 2, 0, -1, 3, 5, 4, -1],
        ),
    ),
    (ops.accumulate_histogram, [M], {"upper_bound": 3.0, "num_buckets": 3}, [1, 2, 1, 0, 2]),
]


@pytest.mark.parametrize(
    ("function", "inputs", "arguments", "expected"), CASES, ids=lambda v: getattr(v, "__name__", "")
)
def test_matches_numpy(check, function, inputs, arguments, expected):
    check(function, inputs, expected, **arguments)


def test_shapes_may_be_given_as_inputs():
    np.testing.assert_array_equal(ops.reshape(X, np.array([4, -1]))[0], X.reshape(4, 6))
    np.testing.assert_array_equal(ops.expand(M[:, :1], np.array([-1, 2])), M[:, [0, 0]])
    np.testing.assert_array_equal(ops.numpy_tile(M, np.array([2, 1])), np.vstack([M, M]))
    np.testing.assert_array_equal(ops.slice(M, np.array([1]), np.array([2])), M[1:])


def test_concat_joins_padded_rows_of_any_capacity():
    parts = [ops.Padded.of(X[0], 256), X[1], ops.Padded.of(EMPTY, 4), ops.Padded.of(X[0, :1], 2)]
    joined, sizes = ops.concat(*parts, axis=0)
    np.testing.assert_array_equal(joined.exact(), np.vstack([X[0], X[1], X[0, :1]]))
    assert sizes.tolist() == [3, 3, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.reshape(X, shape=(5, -1)), "as many elements"),
        (lambda: ops.reshape(ops.Padded.of(X[0]), shape=(-1, 8)), "do not fill rows"),
        (lambda: ops.squeeze(X, dims=(1,)), "size 1"),
        (lambda: ops.concat(M, X[0]), "may differ only"),
        (lambda: ops.concat(ops.Padded.of(M), ops.Padded.of(M[:1])), "number of rows"),
        (lambda: ops.split(X, axis=1, num_outputs=2), "equal parts"),
        (lambda: ops.slice(M, starts=(2,), ends=(1,)), "out of range"),
        (lambda: ops.slice(ops.Padded.of(M), starts=(-5,), ends=(-1,)), "for 2 rows"),
        (lambda: ops.reduce_sum(M, axes=(2,)), "out of range"),
        (lambda: ops.reduce_back_sum(M, np.int32([1, 4])), r"\[1\] is 4"),
        (lambda: ops.top_k(M), "one positive integer"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(OperatorError, match=message):
        call()
