"""Calls one operator while tracing, treating padding as it has declared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine.steps import Step
from jaxnet.engine.values import is_concrete, to_host
from jaxnet.ops.checks import expect, require_same_rows, waived
from jaxnet.ops.padding import Padded, buffer_of, live, resized


class Obstacle(Exception):
    """An operator cannot be traced with its inputs in the form that they have."""

    step: Step | None = None

    def __init__(self, position: int = 0) -> None:
        self.position = position


class NeedsExact(Obstacle):
    """The input at `position` is padded, and the operator does not take padding there."""

    def __init__(self, position: int, count: Any) -> None:
        self.position, self._count = position, count
        self.source = ""

    def find_source(self, blobs: Mapping[str, Any]) -> None:
        """Notes which of a program's inputs the padding came from, if it was not made inside."""
        for name, value in blobs.items():
            if isinstance(value, Padded) and value.count is self._count:
                self.source = name


class NeedsValue(Obstacle):
    """The input at `position` decides a shape, and is not known while tracing."""


class NeedsHost(Obstacle):
    """These inputs are for the host operator of the same name."""


def _row_positions(step: Step, inputs: Sequence[Any]) -> Sequence[int]:
    rule = step.definition.padding
    answer = rule is not None and (rule.when is None or step.ask(rule.when, inputs))
    if rule is None or isinstance(answer, bool | np.bool_):
        named = step.positions(rule.inputs) if rule and rule.inputs else range(len(inputs))
        return [at for at in named if inputs[at] is not None] if answer else ()
    return answer


def _harmless(x: Padded, rows: int) -> jax.Array:
    """Copies of the first row pass any check that it passes, and are as finite as it is."""
    x = Padded(resized(x.buffer, rows), x.count)
    blank = jnp.asarray(jnp.issubdtype(x.dtype, jnp.floating), x.dtype)
    filler = jnp.where(x.count > 0, jax.lax.stop_gradient(x.buffer[:1]), blank)
    return jnp.where(live(x, x.ndim), x.buffer, filler)


def _call_row_wise(
    step: Step, inputs: list[Any], positions: Sequence[int], keywords: dict[str, Any]
) -> list[Any]:
    expect(all(inputs[at].ndim for at in positions), "an input has no rows", got="a scalar")
    names = [step.definition.signature.input_name(at) for at in positions]
    for name, at in zip(names[1:], positions[1:]):
        other = name if name != names[0] else f"input {at}"
        require_same_rows({names[0]: inputs[positions[0]], other: inputs[at]})
    # Beside an exact input, the number of rows is known after all.
    exact = [inputs[at].shape[0] for at in positions if not isinstance(inputs[at], Padded)]
    rows = exact[0] if exact else min(inputs[at].shape[0] for at in positions)
    count = None if exact else inputs[positions[0]].count
    for at in positions:
        if isinstance(inputs[at], Padded):
            x = inputs[at]
            inputs[at] = resized(buffer_of(x), rows) if exact else _harmless(x, rows)
    with waived(count is not None and count == 0):  # then there is no first row to copy
        results = _as_list(step.definition.function(*inputs, **keywords))
    rule = step.definition.padding
    if count is not None and rule is not None:
        for at in range(len(results)) if rule.outputs is None else rule.outputs:
            if at < len(results) and results[at] is not None:
                results[at] = Padded(jnp.asarray(results[at]), count)
    return results


def _as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]


def _prepared(step: Step, inputs: Sequence[Any]) -> list[Any]:
    static = step.positions(step.definition.static)
    for at in static:
        if not is_concrete(inputs[at]):
            raise NeedsValue(at)
    return [
        to_host(x) if at in static else jnp.asarray(x) if isinstance(x, np.ndarray) else x
        for at, x in enumerate(inputs)
    ]


def call(step: Step, inputs: Sequence[Any], supplied: dict[str, Any]) -> list[Any]:
    """The operator's results. `supplied` holds its random key and sizes, if it takes any."""
    inputs, keywords = _prepared(step, inputs), step.arguments | supplied
    padded = [at for at, x in enumerate(inputs) if isinstance(x, Padded)]
    positions = _row_positions(step, inputs) if padded else ()
    for at in padded:
        if at not in positions:
            raise NeedsExact(at, inputs[at].count)
    if padded and step.definition.padding and step.definition.padding.kind == "row-wise":
        results = _call_row_wise(step, inputs, positions, keywords)
    else:
        results = _as_list(step.definition.function(*inputs, **keywords))
    wanted = len(step.op.output)
    expect(wanted <= len(results), f"it has {len(results)} outputs", got=f"{wanted} names")
    return results[:wanted]
