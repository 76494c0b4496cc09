"""Lets a training step leave out its intermediate blobs, and works them out if one is fetched.

Returning every activation would cost a small step more than its arithmetic. So the traced
program is cut in two: the step proper, and a replay that is compiled only when first needed.
The replay starts from the step's inputs and from whatever the step read out of donated tables.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Literal

from jaxnet.engine.compiling import PROGRAMS, compile_jaxpr
from jaxnet.engine.values import Lazy


def sliced(
    closed: Any, outvars: Sequence[Any], is_given: Callable[[Any], bool] = lambda equation: False
) -> tuple[Any, set[Any]]:
    """The part of a jaxpr that computes `outvars`, and the variables that it starts from."""
    needed = {var for var in outvars if not isinstance(var, Literal)}
    equations = []
    for equation in reversed(closed.jaxpr.eqns):
        wanted = equation.effects or not needed.isdisjoint(equation.outvars)
        if wanted and not is_given(equation):
            equations.append(equation)
            needed.difference_update(equation.outvars)
            needed.update(var for var in equation.invars if not isinstance(var, Literal))
    jaxpr = closed.jaxpr.replace(
        eqns=equations[::-1],
        outvars=list(outvars),
        debug_info=closed.jaxpr.debug_info.with_unknown_names(),
    )
    return ClosedJaxpr(jaxpr, closed.consts), needed - set(jaxpr.constvars)


class Recipe:
    """How to work out `outvars` later, without the buffers `volatile`, which will be gone."""

    def __init__(
        self, closed: Any, outvars: Sequence[Any], structure: Any, volatile: Collection[Any]
    ) -> None:
        def touches_a_table(equation: Any) -> bool:
            variables = (*equation.invars, *equation.outvars)
            return any(not isinstance(var, Literal) and var in volatile for var in variables)

        part, start = sliced(closed, outvars, lambda e: bool(e.effects) or touches_a_table(e))
        invars = closed.jaxpr.invars
        self.kept = [at for at, var in enumerate(invars) if var in start and var not in volatile]
        in_order = [*(v for v in invars if v in volatile)]
        in_order += [var for equation in closed.jaxpr.eqns for var in equation.outvars]
        self.saved = [var for var in in_order if var in start]
        inputs = [invars[at] for at in self.kept] + self.saved
        self._closed = ClosedJaxpr(part.jaxpr.replace(invars=inputs), part.consts)
        self._structure = structure

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        with jax.enable_x64(True), jax.default_device(_device_of(inputs)):
            executable = PROGRAMS.get(self)
            if executable is None:
                executable, weight = compile_jaxpr(self._closed)
                PROGRAMS.put(self, executable, weight)
            return self._structure.unflatten(executable(*inputs))


def _device_of(values: Sequence[Any]) -> Any:
    return next((x.device for x in values if isinstance(x, jax.Array)), None)


class Replay:
    """One run's share of a `Recipe`."""

    __slots__ = ("_inputs", "_recipe", "_values")

    def __init__(self, recipe: Recipe, inputs: Sequence[Any]) -> None:
        self._recipe, self._inputs = recipe, inputs
        self._values: list[Any] | None = None

    def values(self) -> list[Any]:
        if self._values is None:
            self._values = self._recipe.run(self._inputs)
        return self._values


class Replayed(Lazy):
    __slots__ = ("_index", "_replay")

    def __init__(self, replay: Replay, index: int) -> None:
        self._replay, self._index = replay, index

    def resolve(self) -> Any:
        return self._replay.values()[self._index]
