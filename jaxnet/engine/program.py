"""One XLA program: a run of operators, compiled for inputs of given shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import allocator
from jaxnet.engine.compiling import compile_jaxpr
from jaxnet.engine.replay import Recipe, Replay, Replayed, sliced
from jaxnet.engine.run_state import RunState
from jaxnet.engine.store import Store
from jaxnet.engine.values import is_donatable, share
from jaxnet.ops.bags.layout import Bags
from jaxnet.ops.checks import raise_if_failed
from jaxnet.ops.padding import Padded


class Traced(NamedTuple):
    blobs: dict[str, Any]
    verdict: jax.Array | None  # None if nothing is checked
    limits: np.ndarray | None  # see Lookups.only_limits


class Program:
    """`tables` (blob -> flat position) are donated. With `eager`, other blobs are replayed."""

    def __init__(
        self,
        trace: Callable[[Sequence[Any]], Traced],
        inputs: Sequence[Any],
        tables: Mapping[str, int],
        eager: Collection[str] | None,
        unchanged: Collection[int],
    ) -> None:
        self._constants: dict[str, np.ndarray] = {}
        self._tables, self._donated = list(tables), tuple(tables.values())
        self._runs = 0
        self._limits: np.ndarray | None = None
        self._now: list[str] = []
        self._later: list[str] = []
        self._counts: list[tuple[int, int]] = []  # outputs whose count is an input's: both places

        def sorted_outputs(*flat: Any) -> Any:
            blobs, verdict, self._limits = trace(flat)
            for name, value in blobs.items():
                if isinstance(value, np.ndarray):
                    self._constants[name] = value
                elif name not in tables:
                    now = eager is None or name in eager or getattr(value, "size", 2) <= 1
                    (self._now if now else self._later).append(name)
            groups = (self._tables, self._now, self._later)
            donated, now_values, later_values = ([blobs[name] for name in g] for g in groups)
            places = {id(x): at for at, x in enumerate(flat)}
            for at, value in enumerate(now_values):
                if type(value) is Padded and id(value.count) in places:
                    self._counts.append((at, places[id(value.count)]))
                    now_values[at] = value.buffer
            return (donated, now_values, verdict), later_values

        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
        closed, (now, later) = jax.make_jaxpr(sorted_outputs, return_shape=True)(*shapes)
        self._structure: Any = jax.tree.structure(now)
        self._count = len(jax.tree.leaves(now))
        outvars, self._recipe = closed.jaxpr.outvars[: self._count], None
        if later:
            volatile = {closed.jaxpr.invars[at] for at in self._donated}
            volatile.update(outvars[: len(tables)])
            later_vars = closed.jaxpr.outvars[self._count :]
            self._recipe = Recipe(closed, later_vars, jax.tree.structure(later), volatile)
            self._held = [at for at in self._recipe.kept if at in unchanged]
            outvars = [*outvars, *self._recipe.saved]
        self._executable: Callable[..., Any] = lambda *flat: ()
        self.weight = 1 + sum(x.nbytes for x in self._constants.values()) // 100_000
        if outvars:
            self._executable, weight = compile_jaxpr(sliced(closed, outvars)[0], self._donated)
            self.weight += weight

    def start(self, inputs: list[Any], store: Store) -> Sequence[Any]:
        """Dispatches the program. Donated tables are stored at once: nothing else holds them."""
        for at in self._donated:
            if not is_donatable(inputs[at]):
                inputs[at] = jnp.array(inputs[at], copy=True).block_until_ready()
        self._runs += 1
        if self._runs == allocator.STEPS_BEFORE_SETTLING and self._donated:
            allocator.settle(inputs[at] for at in self._donated)
        outputs: Sequence[Any] = self._executable(*inputs)
        store.write(zip(self._tables, outputs))
        return outputs

    def finish(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        bags: Bags | None,
        store: Store,
        state: RunState,
    ) -> None:
        """Stores the other blobs, unless a check has failed."""
        _, values, verdict = self._structure.unflatten(outputs[: self._count])
        if bags is not None and self._limits is not None and bags.fits(self._limits):
            # The host can tell that the step will pass, so the caller may prepare the next batch
            # meanwhile. It gets one step ahead and no more, which bounds the memory in flight.
            previous, state.in_flight = state.in_flight, verdict
            if previous is not None:
                previous.block_until_ready()
        elif verdict is not None and (code := np.asarray(verdict))[0]:
            raise_if_failed(code, state.net)
        for at, source in self._counts:  # such a count stays on the host, if it came from there
            values[at] = Padded(values[at], inputs[source])
        store.write(itertools.chain(zip(self._now, values), self._constants.items()))
        if self._recipe is not None:
            for at in self._held:
                share(inputs[at])
            start = [inputs[at] for at in self._recipe.kept] + list(outputs[self._count :])
            replay = Replay(self._recipe, start)
            store.write([(name, Replayed(replay, at)) for at, name in enumerate(self._later)])
