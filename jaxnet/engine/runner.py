"""Runs a net: compiled segments, with host operators between them."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

from jaxnet.engine import analysis
from jaxnet.engine.compiling import Cache
from jaxnet.engine.history import with_history
from jaxnet.engine.host_steps import host_action
from jaxnet.engine.run_state import RunState
from jaxnet.engine.segment import Segment
from jaxnet.engine.steps import HostStep, Step, bind
from jaxnet.engine.store import Store
from jaxnet.engine.values import HIDDEN
from jaxnet.errors import JaxnetError, RunError
from jaxnet.ops.registry import generation


def steps_of(net: Any) -> list[Step | HostStep]:
    """Binds a copy of the `NetDef`'s operators, which its owner may go on editing."""
    frozen = type(net)()
    frozen.CopyFrom(net)
    option = frozen.device_option
    return with_history([bind(op, at, option, net.name) for at, op in enumerate(frozen.op)])


class _BoundNet:
    def __init__(self, net: Any, outputs_only: bool) -> None:
        self.steps = steps_of(net)
        optional = analysis.optional_inputs(self.steps)
        self.reads = [name for name in analysis.reads(self.steps) if name not in optional]
        self.stages: list[Segment | HostStep] = []
        done = 0
        for _, group in itertools.groupby(self.steps, lambda s: getattr(s, "accelerator", s)):
            run: list[Any] = list(group)
            done += len(run)
            if isinstance(run[0], HostStep):
                self.stages += run
            else:
                wanted = {*net.external_output, *analysis.reads(self.steps[done:])}
                self.stages.append(Segment(run, wanted, outputs_only))


_bound_nets = Cache(limit=50_000)


def _bound(net: Any, outputs_only: bool) -> _BoundNet:
    """Equal nets share their programs, whatever they are called."""
    digest, size = hashlib.sha256(), 0
    for message in (*net.op, net.device_option):
        data = message.SerializeToString()
        digest.update(len(data).to_bytes(8, "little") + data)
        size += len(data)
    key = digest.digest(), tuple(net.external_output), outputs_only, generation()
    bound: _BoundNet | None = _bound_nets.get(key)
    if bound is None:
        bound = _BoundNet(net, outputs_only)
        _bound_nets.put(key, bound, 20 + len(net.op) + size // 1000)
    return bound


class Runner:
    """A `NetDef` as it was when this was made, ready to run on any store.

    With `outputs_only`, a run need store no blobs but the net's external outputs and its state.
    """

    def __init__(self, net: Any, outputs_only: bool = False) -> None:
        self.name: str = net.name
        self._net = _bound(net, outputs_only)
        self._state = RunState(net.name)

    @property
    def outputs(self) -> list[str]:
        return [name for name in analysis.writes(self._net.steps) if HIDDEN not in name]

    def missing_inputs(self, store: Store) -> list[str]:
        return [name for name in self._net.reads if HIDDEN not in name and not store.has(name)]

    def check_inputs(self, store: Store) -> None:
        for name in self.missing_inputs(store):
            raise self._blamed(store.missing(name), name)

    def _blamed(self, error: RunError, blob: str) -> JaxnetError:
        step = next(step for step in self._net.steps if blob in analysis.reads([step]))
        return step.site.locate(error, self.name)

    def run(self, store: Store) -> None:
        self.on(store)()

    def on(self, store: Store) -> Callable[[], None]:
        """What runs the net on that store, with less to do each time than `run`."""
        state = self._state
        actions = [
            host_action(stage, store, state)
            if isinstance(stage, HostStep)
            else stage.on(store, state)
            for stage in self._net.stages
        ]

        def run() -> None:
            try:
                for action in actions:
                    action()
            except RunError as error:
                if error.op_position is None:
                    self.check_inputs(store)  # says which operator wanted a missing blob
                raise
            finally:
                state.runs += 1

        return run
