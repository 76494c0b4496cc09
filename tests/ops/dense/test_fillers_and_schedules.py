import functools
import math

import jax
import numpy as np
import pytest

from jaxnet import ops
from jaxnet.errors import OperatorError

KEY = jax.random.key(0)
LIKE = np.zeros((2, 3), np.int32)


def test_fillers(check):
    check(ops.constant_fill, [LIKE], np.full((2, 3, 4), 1.5), value=1.5, extra_shape=(4,))
    check(ops.constant_fill, [], np.array(7), value=7)
    check(ops.constant_fill, [LIKE, np.array([True])], np.ones((2, 3), bool))
    check(ops.given_tensor_int_fill, [], [[1], [2]], values=[1, 2], shape=(2, 1))
    check(ops.diagonal_fill, [LIKE], 2 * np.eye(2, 3), value=2.0)
    check(ops.range_fill, [LIKE], np.arange(6.0).reshape(2, 3))


def test_an_input_may_hold_the_shape():
    assert ops.constant_fill(np.array([4, 0]), input_as_shape=True).shape == (4, 0)
    assert ops.range_(np.array(5), np.array(0), np.array(-2)).tolist() == [5, 3, 1]


@pytest.mark.parametrize(
    ("function", "arguments", "mean", "variance"),
    [
        (ops.uniform_fill, {"min": 1.0, "max": 4.0}, 2.5, 9 / 12),
        (ops.uniform_int_fill, {"min": -1, "max": 2}, 0.5, 15 / 12),
        (ops.gaussian_fill, {"mean": 1.0, "std": 2.0}, 1, 4),
        (ops.xavier_fill, {}, 0, 1 / (50 * 4)),
        (ops.msra_fill, {}, 0, 2 / (200 * 4)),
    ],
)
def test_random_fillers_have_their_moments(function, arguments, mean, variance):
    fill = jax.jit(functools.partial(function, shape=(200, 50, 4), **arguments))
    values = np.asarray(fill(rng=KEY), np.float64)
    assert values.mean() == pytest.approx(mean, abs=0.02 * math.sqrt(variance))
    assert values.var() == pytest.approx(variance, rel=0.03)


def test_bounds_the_wrong_way_round_give_no_rows():
    values = ops.uniform_int_fill(LIKE, np.int32(3), np.int32(2), rng=KEY)
    assert values.exact().shape == (0, 3)


WARMUP = {
    "constant_warmup_num_iter": 1,
    "linear_warmup_num_iter": 2,
    "start_warmup_multiplier": 0.5,
}


@pytest.mark.parametrize(
    ("policy", "arguments", "factors"),
    [
        ("fixed", {"gamma": 0.5}, [1, 1, 1, 1, 1, 1]),
        ("step", {"stepsize": 2, "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ("inv", {"gamma": 1.0, "power": 1.0}, [1 / n for n in range(1, 7)]),
        ("poly", {"max_iter": 5, "power": 1.0}, [1, 0.8, 0.6, 0.4, 0.2, 0]),
        ("alter", {"active_period": 1, "inactive_period": 2}, [1, 0, 0, 1, 0, 0]),
        ("hill", {"num_iter": 2, "gamma": 1.0, "power": 1.0, "end_multiplier": 0.3},
         [0, 0.5, 1, 0.5, 1 / 3, 0.3]),
        ("cyclical", {"stepsize": 2, "max_lr": 6.0, "decay": 0.5}, [1, 2, 3, 2, 1, 1.5]),
        ("cosine", {"period": 2, "min_lr": 0.0, "max_lr": 1.0, "lr_shrink": 0.5},
         [1, 0.5, 0.5, 0.25, 0.25, 0.125]),
        ("compositeCyclical", {**WARMUP, "cyclical_step_size": 1, "cyclical_max_lr": 4.0},
         [0.5, 0.5, 0.75, 1, 2, 1]),
        ("composite",
         {"sub_policy_num_iters": [2, 1], "sub_policy_0_policy": "fixed",
          "sub_policy_1_policy": "exp", "sub_policy_1_gamma": 0.5, "sub_policy_1_lr_scale": 16.0},
         [1, 1, 1, 2, 1, 0.5]),
    ],
)  # fmt: skip
def test_learning_rates(policy, arguments, factors):
    rate = functools.partial(ops.learning_rate, base_lr=-2.0, policy=policy, **arguments)
    rates = jax.jit(jax.vmap(rate))(np.arange(6)[:, None])
    np.testing.assert_allclose(rates, -2 * np.float32(factors), atol=1e-6, strict=True)


def rate(**arguments):
    return ops.learning_rate(np.array([0]), base_lr=1.0, **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.constant_fill(LIKE, shape=(2,)), "either 'shape' or an input"),
        (lambda: ops.constant_fill(shape=3), "must be a list"),
        (lambda: ops.constant_fill(shape=(-1,)), "negative"),
        (lambda: ops.constant_fill(value=2**40, dtype="int32"), "must fit int32"),
        (lambda: ops.given_tensor_fill(values=[1.0], shape=(2,)), "must fill the shape"),
        (lambda: ops.uniform_fill(rng=KEY, min=2.0), "must not exceed"),
        (lambda: rate(policy="stepp"), "did you mean step"),
        (lambda: rate(policy="step", gamma=0.5), "'stepsize' must be given"),
        (lambda: rate(policy="exp", gama=0.5), "did you mean gamma"),
        (lambda: rate(policy="composite", sub_policy_num_iters=[1], sub_policy_0_policy="fixed",
                      sub_policy_1_policy="exp"), "no argument 'sub_policy_1_policy'"),
    ],
)  # fmt: skip
def test_bad_input_is_refused(call, message):
    with pytest.raises(OperatorError, match=message):
        call()
