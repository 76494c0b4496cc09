"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxnet.ops.checks import expect, require
from jaxnet.ops.dense import activations
from jaxnet.ops.registry import operator

Activation = Callable[..., jax.Array]
States = tuple[jax.Array, ...]
# Takes a direction's number and activations, a step's projected input, and the states.
Cell = Callable[[int, Sequence[Activation], jax.Array, States], States]


def _affine(x: jax.Array, alpha: float = 1.0, beta: float = 0.0) -> jax.Array:
    return alpha * x + beta


def _scaled_tanh(x: jax.Array, alpha: float = 1.0, beta: float = 1.0) -> jax.Array:
    return alpha * jnp.tanh(beta * x)


_ACTIVATIONS: dict[bytes, Activation] = {
    b"relu": jax.nn.relu,
    b"tanh": jnp.tanh,
    b"sigmoid": jax.nn.sigmoid,
    b"softsign": jax.nn.soft_sign,
    b"softplus": jax.nn.softplus,
    b"affine": _affine,
    b"scaledtanh": _scaled_tanh,
    b"leakyrelu": activations.leaky_relu,
    b"thresholdedrelu": activations.thresholded_relu,
    b"hardsigmoid": activations.hard_sigmoid,
    b"elu": activations.elu,
}


def _activations(names: Sequence[bytes], options: dict[str, Any]) -> list[Activation]:
    """Each takes the next of the alphas and betas, if it has such a parameter."""
    unused = {key: list(options.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    functions: list[Activation] = []
    for name in names:
        expect(name.lower() in _ACTIVATIONS, "there is no such activation", got=repr(name))
        function = _ACTIVATIONS[name.lower()]
        wanted = inspect.signature(function).parameters
        given = {key: left.pop(0) for key, left in unused.items() if key in wanted and left}
        functions.append(functools.partial(function, **given))
    return functions


def _clipped(x: jax.Array, options: dict[str, Any]) -> jax.Array:
    return jnp.clip(x, -options["clip"], options["clip"]) if "clip" in options else x


def _unroll(
    cell: Cell,
    default_activations: list[bytes],
    x: jax.Array,
    w: jax.Array,
    bias: jax.Array,
    lengths: jax.Array | None,
    initial: Sequence[jax.Array | None],
    size: int,
    options: dict[str, Any],
) -> tuple[jax.Array, ...]:
    """Runs `cell` along each direction, and returns all outputs and the last states."""
    batch_first, direction = options.get("layout", 0), options.get("direction", b"forward")
    backwards = {b"forward": [False], b"reverse": [True], b"bidirectional": [False, True]}
    expect(len(backwards.get(direction, ())) == len(w), "the weights do not fit the direction")
    x = x.swapaxes(0, 1) if batch_first else x
    steps, batch = x.shape[:2]
    ends = jnp.full(batch, steps, jnp.int32) if lengths is None else lengths
    require((ends >= 0) & (ends <= steps), "a length is out of range", got="{n}", n=ends)
    running = (jnp.arange(steps, dtype=jnp.int32)[:, None] < ends)[..., None]
    zeros = jnp.zeros((len(w), batch, size), x.dtype)
    starts = [zeros if s is None else s.swapaxes(0, 1) if batch_first else s for s in initial]
    each = len(default_activations)
    functions = _activations(options.get("activations") or default_activations * len(w), options)

    def step(way: int, states: States, inputs: States) -> tuple[States, jax.Array]:
        projected, live = inputs
        new = cell(way, functions[way * each : (way + 1) * each], projected, states)
        kept = tuple(jnp.where(live, after, before) for after, before in zip(new, states))
        return kept, jnp.where(live, new[0], 0)

    results = [
        lax.scan(
            functools.partial(step, way),
            tuple(start[way] for start in starts),
            (x @ w[way].T + bias[way], running),
            reverse=reverse,
        )
        for way, reverse in enumerate(backwards[direction])
    ]
    y = jnp.stack([outputs for _, outputs in results], 1)
    last = [jnp.stack(states, batch_first) for states in zip(*(states for states, _ in results))]
    return y.transpose(2, 0, 1, 3) if batch_first else y, *last


def _biases(b: jax.Array | None, w: jax.Array) -> list[jax.Array]:
    """Those of the input and of the recurrence."""
    return [jnp.zeros(w.shape[:2], w.dtype)] * 2 if b is None else jnp.split(b, 2, 1)


@operator("onnx::RNN")
def rnn(
    x: jax.Array,
    w: jax.Array,
    r: jax.Array,
    b: jax.Array | None = None,
    lengths: jax.Array | None = None,
    h: jax.Array | None = None,
    **options: Any,
) -> tuple[jax.Array, ...]:
    def cell(way: int, acts: Sequence[Activation], projected: jax.Array, states: States) -> States:
        return (acts[0](_clipped(projected + states[0] @ r[way].T, options)),)

    bias = jnp.add(*_biases(b, w))
    return _unroll(cell, [b"tanh"], x, w, bias, lengths, [h], r.shape[-1], options)


@operator("onnx::GRU")
def gru(
    x: jax.Array,
    w: jax.Array,
    r: jax.Array,
    b: jax.Array | None = None,
    lengths: jax.Array | None = None,
    h: jax.Array | None = None,
    *,
    linear_before_reset: bool = False,
    **options: Any,
) -> tuple[jax.Array, ...]:
    (input_bias, own_bias), size = _biases(b, w), r.shape[-1]

    def cell(way: int, acts: Sequence[Activation], projected: jax.Array, states: States) -> States:
        def recur(state: jax.Array, part: slice) -> jax.Array:
            return state @ r[way, part].T + own_bias[way, part]

        (old,), gated, rest = states, slice(2 * size), slice(2 * size, None)
        gates = acts[0](_clipped(projected[:, gated] + recur(old, gated), options))
        update, reset = jnp.split(gates, 2, 1)
        memory = reset * recur(old, rest) if linear_before_reset else recur(reset * old, rest)
        candidate = acts[1](_clipped(projected[:, rest] + memory, options))
        return ((1 - update) * candidate + update * old,)

    return _unroll(cell, [b"sigmoid", b"tanh"], x, w, input_bias, lengths, [h], size, options)


@operator("onnx::LSTM")
def lstm(
    x: jax.Array,
    w: jax.Array,
    r: jax.Array,
    b: jax.Array | None = None,
    lengths: jax.Array | None = None,
    h: jax.Array | None = None,
    c: jax.Array | None = None,
    peepholes: jax.Array | None = None,
    *,
    input_forget: bool = False,
    **options: Any,
) -> tuple[jax.Array, ...]:
    def cell(way: int, acts: Sequence[Activation], projected: jax.Array, states: States) -> States:
        def gate(total: jax.Array, which: int, memory: jax.Array) -> jax.Array:
            if peepholes is not None:
                total += jnp.split(peepholes[way], 3)[which] * memory
            return acts[0](_clipped(total, options))

        hidden, memory = states
        into, out, forget, candidate = jnp.split(projected + hidden @ r[way].T, 4, 1)
        into = gate(into, 0, memory)
        forget = 1 - into if input_forget else gate(forget, 2, memory)
        memory = forget * memory + into * acts[1](_clipped(candidate, options))
        return gate(out, 1, memory) * acts[2](memory), memory

    defaults, bias = [b"sigmoid", b"tanh", b"tanh"], jnp.add(*_biases(b, w))
    return _unroll(cell, defaults, x, w, bias, lengths, [h, c], r.shape[-1], options)
