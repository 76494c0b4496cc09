"""Chooses learning rates from the gradients themselves."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect
from jaxnet.ops.ragged.rows import iota, scalar, widened
from jaxnet.ops.ragged.steps.adam_steps import one_minus_power
from jaxnet.ops.ragged.steps.tables import step_all
from jaxnet.ops.registry import operator

__all__ = ["lars", "learning_rate_adaption", "yellow_fin"]


def _norm(x: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum(jnp.square(widened(x))))


@operator("Lars", wrt=())
def lars(
    param: jax.Array,
    grad: jax.Array,
    weight_decay: jax.Array,
    trust: jax.Array,
    lr_max: jax.Array,
    *,
    offset: float = 0.5,
    lr_min: float = 0.02,
) -> jax.Array:
    """A layer's factor for the rate: trust / (|grad| / |param| + weight_decay + offset), shape [1].

    It is 1 if param is zero, and is then kept from `lr_min` to `lr_max`.
    """
    expect(offset >= 0 and lr_min >= 0, "offset and lr_min must not be negative")
    damping = _norm(grad) / _norm(param) + scalar(weight_decay, "weight_decay") + offset
    factor = jnp.where(_norm(param) > 0, scalar(trust, "trust") / damping, 1)
    return jnp.maximum(jnp.minimum(factor, scalar(lr_max, "lr_max")), lr_min).reshape(1)


@operator("LearningRateAdaption", wrt=())
def learning_rate_adaption(
    lr: jax.Array,
    grad: jax.Array,
    step: jax.Array,
    *,
    lr_alpha: float = 0.01,
    normalized_lr_adaption: bool = True,
) -> jax.Array:
    """lr * (1 - lr_alpha * cos(grad, step)), or if not normalized lr - lr_alpha * (grad . step)."""
    got = f"shapes {grad.shape} and {step.shape}"
    expect(grad.size == step.size, "grad and step must have one size", got=got)
    dot = jnp.sum(widened(grad).ravel() * step.ravel())
    if not normalized_lr_adaption:
        return lr - lr_alpha * dot
    lengths = jnp.maximum(_norm(grad), 1e-12) * jnp.maximum(_norm(step), 1e-12)
    return lr * (1 - lr_alpha * dot / lengths)


def _tuned(
    distance: jax.Array, variance: jax.Array, flattest: jax.Array, steepest: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The rate and momentum that minimise the next step's expected error on a quadratic."""
    p = jnp.square(distance * flattest) / (2 * variance)
    # Cardano's root of p x = (1 - x)³, in a form that does not cancel.
    root = 1 - 2 * jnp.sqrt(p / 3) * jnp.sinh(jnp.arcsinh(1.5 * jnp.sqrt(3 / p)) / 3)
    ratio = jnp.sqrt(steepest / flattest)
    sqrt_mu = jnp.maximum(jnp.where(p > 0, root, 1), (ratio - 1) / (ratio + 1))
    return jnp.square(1 - sqrt_mu) / flattest, jnp.square(sqrt_mu)


@operator("YellowFin", wrt=())
def yellow_fin(
    param: jax.Array,
    moment: jax.Array,
    lr: jax.Array,
    mu: jax.Array,
    curvatures: jax.Array,
    grad_mean: jax.Array,
    grad_squares: jax.Array,
    averages: jax.Array,
    grad: jax.Array,
    iteration: jax.Array,
    *,
    beta: float = 0.999,
    curv_win_width: int = 20,
    epsilon: float = 1e-6,
    nesterov: bool = False,
    zero_debias: bool = True,
) -> tuple[jax.Array, ...]:
    """A momentum step that then tunes its own `lr` and `mu` (Zhang and Mitliagkas, 2019).

    `curvatures` is a ring of the last log |grad|². `averages` holds five running means: of |grad|,
    |grad|², the ring's least and greatest entries, and the distance to the optimum. `iteration`
    counts from 1. Returns the first eight inputs.
    """
    expect(curvatures.shape == (curv_win_width,), "curvatures must have curv_win_width entries")
    expect(averages.shape == (5,), "averages must have 5 entries", got=f"shape {averages.shape}")
    t, rate, inertia = scalar(iteration, "iteration"), scalar(lr, "lr"), scalar(mu, "mu")
    filled = one_minus_power(beta, t.astype(jnp.float32)) if zero_debias else 1.0

    def follow(mean: jax.Array, value: jax.Array) -> jax.Array:
        return beta * mean + (1 - beta) * value

    def rule(*state: jax.Array) -> tuple[jax.Array, ...]:
        w, m, mean, squares, g = state
        new = inertia * m + rate * g
        step = (1 + inertia) * new - inertia * m if nesterov else new
        return w - step, new, follow(mean, g), follow(squares, jnp.square(g))

    state = {"param": param, "moment": moment, "grad_mean": grad_mean, "grad_squares": grad_squares}
    param, moment, grad_mean, grad_squares = step_all(rule, state, grad)

    energy, slots = jnp.maximum(jnp.square(_norm(grad)), epsilon), iota(curv_win_width)
    curvatures = jnp.where(slots == (t - 1) % curv_win_width, jnp.log(energy), curvatures)
    least = jnp.min(jnp.where(slots < t, curvatures, jnp.inf))
    greatest = jnp.max(jnp.where(slots < t, curvatures, -jnp.inf))
    means = follow(averages[:4], jnp.stack([jnp.sqrt(energy), energy, least, greatest]))
    distance = follow(averages[4], means[0] / means[1])
    flattest, steepest = jnp.maximum(jnp.exp(means[2:] / filled), epsilon)
    variance = means[1] / filled - jnp.sum(jnp.square(grad_mean / filled))
    best_lr, best_mu = _tuned(distance / filled, jnp.maximum(variance, epsilon), flattest, steepest)
    lr, mu = jnp.where(t > 1, follow(lr, best_lr), lr), jnp.where(t > 1, follow(mu, best_mu), mu)
    averages = jnp.append(means, distance)
    return param, moment, lr, mu, curvatures, grad_mean, grad_squares, averages
