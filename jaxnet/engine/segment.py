"""A run of numeric operators between host operators, and the programs compiled for it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import analysis, devices, intake, seeds
from jaxnet.engine.calling import NeedsExact, NeedsHost, NeedsValue, Obstacle
from jaxnet.engine.compiling import PROGRAMS
from jaxnet.engine.host_steps import run_on_objects
from jaxnet.engine.merging import Mergers, may_merge
from jaxnet.engine.program import Program, Traced
from jaxnet.engine.run_state import RunState
from jaxnet.engine.steps import GradientStep, Step
from jaxnet.engine.store import Store
from jaxnet.engine.tracer import Sizes, Tracer, blamed_on, compute_size, open_sizes, size_inputs
from jaxnet.engine.values import is_numeric, resolved, to_host
from jaxnet.errors import OperatorError
from jaxnet.ops.bags.layout import Bags
from jaxnet.ops.padding import Padded, capacity_for

_SMALL = 16  # elements in a blob that a shape is computed from, for it to key a program
_WORTH_KEEPING = 1 << 14  # bytes in a fed blob that is read twice, for it to move to the device
_LENGTHS_BEFORE_PADDING = 3
_QUICK = 1 << 20  # bytes in an input, for a call to be too short to hand to another thread


class _NotNumeric(Exception):
    pass


@dataclasses.dataclass
class _Inputs:
    traced: dict[str, Any]
    known: dict[str, np.ndarray]
    sizes: Sizes
    bags: Bags | None


class Segment:
    """It starts as one program, and splits where a trace shows that the host must step in."""

    def __init__(self, steps: Sequence[Step], wanted: Collection[str], only_wanted: bool) -> None:
        self._steps, self._wanted, self._only_wanted = steps, wanted, only_wanted
        self._parts: tuple[Segment, ...] = ()
        self._reads, self._writes = analysis.reads(steps), analysis.writes(steps)
        self._state = set(self._reads) & set(self._writes)
        if only_wanted:
            self._writes = [name for name in self._writes if name in {*wanted, *self._state}]
        self._tables = analysis.tables_updated_in_place(steps)
        self._features = analysis.packable_features(steps)
        self._shapes = analysis.shape_sources(steps)
        self._ragged = analysis.ragged_inputs(steps) - self._tables
        self._optional = analysis.optional_inputs(steps)
        self._exact: set[str] = set()
        self._trains = any(isinstance(step, GradientStep) for step in steps) and bool(self._state)
        # Time steps are costly to pad, so a recurrent net waits to see whether their number varies.
        recurs = any(step.definition.name == "RecurrentNetwork" for step in steps)
        self._repeatable = self._trains and not recurs
        self._is_plain = bool(self._reads) and not (self._state or self._features or self._optional)
        self._mergers = None
        if self._is_plain and may_merge(steps):
            self._mergers = Mergers(steps, self._reads, self._writes, self._shapes.folded)
        self._random = [s for s in steps if s.definition.is_random and type(s) is Step]
        self._sized = [
            (step, name)
            for at, step in enumerate(steps)
            for name in open_sizes(step)
            if {step.inputs[i] for i in size_inputs(step, name)}.isdisjoint(
                analysis.writes(steps[:at])
            )
        ]

    def on(self, store: Store, state: RunState) -> Callable[[], None]:
        """What runs it on that store, where the batches of a pipeline may share a call."""
        alone = functools.partial(self.run, store, state)
        return self._mergers.on(store, state, alone) if self._mergers else alone

    def run(self, store: Store, state: RunState) -> None:
        while not self._parts:
            try:
                return self._run_whole(store, state)
            except _NotNumeric as found:
                if len(self._steps) == 1:
                    return run_on_objects(self._steps[0], store, state, self.run)
                (name,) = found.args
                at = next(i for i, s in enumerate(self._steps) if name in analysis.reads([s]))
                self._split(at, at + 1)
            except Obstacle as obstacle:
                if isinstance(obstacle, NeedsHost) and len(self._steps) == 1:
                    return run_on_objects(self._steps[0], store, state, self.run)
                self._get_around(obstacle, state.net)
        for part in self._parts:
            part.run(store, state)

    def _split(self, *cuts: int) -> None:
        edges = sorted({0, *cuts, len(self._steps)})
        self._parts = tuple(
            Segment(
                self._steps[start:end],
                {*self._wanted, *self._state, *analysis.reads(self._steps[end:])},
                self._only_wanted,
            )
            for start, end in itertools.pairwise(edges)
        )

    def _get_around(self, obstacle: Obstacle, net: str) -> None:
        step = obstacle.step
        assert step is not None
        at = self._steps.index(step)
        blob = "".join(step.inputs[obstacle.position : obstacle.position + 1])
        is_input = blob in self._reads and blob not in analysis.writes(self._steps[:at])
        if isinstance(obstacle, NeedsHost):
            self._split(at, at + 1)
        elif isinstance(obstacle, NeedsExact) and obstacle.source:
            self._exact = self._exact | {obstacle.source}
        elif isinstance(obstacle, NeedsValue) and is_input and blob not in self._shapes.direct:
            self._shapes = self._shapes._replace(direct=self._shapes.direct | {blob})
        elif at:
            self._split(at)
        else:
            raise step.site.locate(OperatorError(f"'{blob}' must be a tensor"), net) from None

    def _take_in(self, store: Store, state: RunState) -> _Inputs:
        names = self._reads
        if self._optional:
            absent = {name for name in self._optional if not store.has(name)}
            names = [name for name in names if name not in absent]
        blobs = dict(zip(names, store.read(names)))
        for name, value in blobs.items():
            if type(value) is np.ndarray:
                if value.dtype.hasobject:
                    raise _NotNumeric(name)
            elif not isinstance(value, jax.Array):
                if not is_numeric(value):
                    raise _NotNumeric(name)
                blobs[name] = self._unwrapped(name, resolved(value))
        known = {}
        for name in self._shapes.direct | self._shapes.indirect:
            small = getattr(blobs[name], "size", _SMALL + 1) <= _SMALL and name not in self._state
            if (small or name in self._shapes.direct) and hasattr(blobs[name], "dtype"):
                known[name] = to_host(blobs[name])
        sizes = {}
        for step, name in self._sized:
            inputs = [blobs.get(blob) for blob in step.inputs]
            with blamed_on(step, inputs, state.net):
                sizes[step.site.position, name] = compute_size(step, name, inputs)
        for name in known:
            del blobs[name]
        bags = self._take_out_features(blobs) if self._features else None
        self._pad(blobs)
        return _Inputs(blobs, known, sizes, bags)

    def _unwrapped(self, name: str, value: Any) -> Any:
        if not isinstance(value, Padded):
            return value
        if name in self._exact or name in self._tables:
            return to_host(value)
        # An upper bound may be far above the count, and would grow from run to run.
        return (
            Padded.of(to_host(value))
            if value.shape[0] > capacity_for(int(np.asarray(value.count)))
            else value
        )

    def _take_out_features(self, blobs: dict[str, Any]) -> Bags | None:
        def on_host(name: str) -> Any:
            value = blobs.get(name)
            return value if type(value) is np.ndarray else to_host(value)

        ids = [on_host(name) for name, _ in self._features]
        bags = intake.pack(ids, [on_host(name) for _, name in self._features])
        if bags is not None:
            for pair in self._features:
                for name in pair:
                    blobs.pop(name, None)
        return bags

    def _pad(self, blobs: dict[str, Any]) -> None:
        names = [
            name
            for name in self._ragged
            if name in blobs
            and name not in self._exact
            and isinstance(blobs[name], np.ndarray | jax.Array)
            and blobs[name].ndim
            # One row may be meant to broadcast, which padding would prevent.
            and (len(blobs[name]) != 1 or name in self._values_of_lists())
        ]
        if names:
            blobs.update(zip(names, intake.pad_all([to_host(blobs[name]) for name in names])))

    def _values_of_lists(self) -> set[str]:
        return {blob for step in self._steps for blob in step.blobs(step.definition.ragged)}

    def _keep_on_device(self, blobs: dict[str, Any], store: Store, state: RunState) -> None:
        """A fed blob that is read again unchanged is a parameter: stop copying it in."""
        for name, value in blobs.items():
            if type(value) is np.ndarray and value.nbytes > _WORTH_KEEPING:
                if state.fed.pop(name, None) is value:
                    blobs[name] = jnp.array(value)
                    store.replace(name, value, blobs[name])
                elif name not in self._state:
                    state.fed[name] = value

    def _starts_padding(self, blobs: dict[str, Any], state: RunState) -> bool:
        """Pads an input whose length keeps changing, unless rounding must be repeatable."""
        varying = set()
        for name, value in blobs.items():
            if isinstance(value, np.ndarray | jax.Array) and value.ndim and not self._repeatable:
                seen = state.lengths_seen.setdefault(name, set())
                seen.add(len(value))
                if len(seen) >= _LENGTHS_BEFORE_PADDING:
                    varying.add(name)
        varying -= self._ragged | self._exact | self._tables
        self._ragged = self._ragged | varying
        return bool(varying)

    def _run_whole(self, store: Store, state: RunState) -> None:
        device = None
        if (index := self._steps[0].accelerator) is not None or devices.has_choice():
            device = devices.accelerator(index) or store.device or devices.default()
        elif self._is_plain and devices.this_thread.is_stage and self._ran_at_hand(store, state):
            return None
        placed = contextlib.nullcontext() if device is None else jax.default_device(device)
        with jax.enable_x64(True), placed, store.lock:
            inputs = self._take_in(store, state)
            self._keep_on_device(inputs.traced, store, state)
            (program, flat), bags = self._program_for(inputs, state, device), inputs.bags
            flat = flat if device is None else devices.moved(flat, device)
            outputs = program.start(flat, store)
            if self._state:  # other threads must not read that state until it is stored
                return program.finish(flat, outputs, bags, store, state)
        program.finish(flat, outputs, bags, store, state)

    def _ran_at_hand(self, store: Store, state: RunState) -> bool:
        """Runs on this thread if the inputs are small and on the host, and leaves results there."""
        with store.lock:
            inputs = self._take_in(store, state)
        arrays = [x.buffer if type(x) is Padded else x for x in inputs.traced.values()]
        if not arrays or any(type(x) is not np.ndarray or x.nbytes > _QUICK for x in arrays):
            return False
        with jax.enable_x64(True):
            program, flat = self._program_for(inputs, state, devices.at_hand())
            outputs = list(map(np.asarray, program.start(flat, store)))
        program.finish(flat, outputs, None, store, state)
        return True

    def _program_for(
        self, inputs: _Inputs, state: RunState, device: Any
    ) -> tuple[Program, list[Any]]:
        keys = seeds.key_data([s.seed for s in self._random], state.runs) if self._random else None
        flat, structure = jax.tree.flatten((list(inputs.traced.values()), inputs.bags, keys))
        key: Hashable = (
            self,
            structure,
            device,
            tuple(inputs.traced) if self._optional else (),
            *[x.shape for x in flat],
            *[x.dtype for x in flat],
            *[(name, x.shape, x.dtype, x.tobytes()) for name, x in inputs.known.items()],
            *inputs.sizes.values(),
        )
        program = PROGRAMS.get(key)
        if program is None:
            if self._starts_padding(inputs.traced, state):
                self._pad(inputs.traced)
                return self._program_for(inputs, state, device)
            try:
                with contextlib.nullcontext() if device is None else jax.default_device(device):
                    program = self._compile(inputs, flat, structure, state.net)
            except NeedsHost as obstacle:
                PROGRAMS.put(key, obstacle.step, 1)
                raise
            PROGRAMS.put(key, program, program.weight)
        elif isinstance(program, Step):  # which has refused inputs like these before
            refusal = NeedsHost()
            refusal.step = program
            raise refusal
        return program, flat

    def _compile(self, inputs: _Inputs, flat: list[Any], structure: Any, net: str) -> Program:
        def trace(leaves: Sequence[Any]) -> Traced:
            values, bags, keys = structure.unflatten(leaves)
            given = dict(zip(inputs.traced, values))
            blobs = dict.fromkeys(self._optional) | given | inputs.known
            if bags is not None:
                blobs |= intake.unpacked(bags, self._features)
            tracer = Tracer(
                self._steps,
                blobs,
                key_for=lambda step: keys[self._random.index(step)],
                sizes=inputs.sizes,
                folded=self._shapes.folded,
                net=net,
            )
            try:
                tracer.run()
            except NeedsExact as obstacle:
                obstacle.find_source(given)
                raise
            verdict = tracer.checks.verdict() if tracer.checks.verdicts else None
            written = {name: blobs[name] for name in self._writes}
            return Traced(written, verdict, tracer.lookups.only_limits())

        places = dict(zip(inputs.traced, structure.unflatten(range(len(flat)))[0]))
        places = {name: at for name, at in places.items() if isinstance(at, int)}
        return Program(
            trace,
            flat,
            tables={name: at for name, at in places.items() if name in self._tables},
            eager=self._state | set(self._wanted) if self._trains else None,
            unchanged={at for name, at in places.items() if name not in self._state},
        )
