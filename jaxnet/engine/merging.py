"""Gives one XLA call several of a pipeline's small batches, as a call costs more than their work.

Operators that treat each row alone and check no value give the same rows whether batches come
apart or end to end. So a run of them only notes its batch, and stores blobs that stand for the
results. The call is made once its buffers are full, or as soon as one of those blobs is read.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnet.engine import devices
from jaxnet.engine.calling import Obstacle
from jaxnet.engine.run_state import RunState
from jaxnet.engine.sharing import SharedFunction
from jaxnet.engine.steps import Step
from jaxnet.engine.store import Store
from jaxnet.engine.tracer import Tracer
from jaxnet.engine.values import Lazy
from jaxnet.errors import JaxnetError
from jaxnet.ops.bags.layout import aligned
from jaxnet.ops.padding import Padded

_BYTES = 1 << 21  # of a call's inputs and results, which then stay in the cache
_LEAST_BATCHES = 3  # in a call, for copying them together to pay


def may_merge(steps: Sequence[Step]) -> bool:
    """Whether no operator mixes rows. One without a rule is never given padded ones."""
    rules = [step.definition.padding for step in steps]
    are_plain = all(type(step) is Step and not step.definition.is_random for step in steps)
    return are_plain and all(rule is None or rule.kind == "row-wise" for rule in rules)


class _Form(NamedTuple):
    """A program of one shape, so that no rounding depends on how many batches happen to wait."""

    function: SharedFunction
    capacity: int
    has_rows: list[bool]  # for each result; the others are constants


class _NotRowWise(Exception):
    pass


class Mergers:
    """For one run of operators, which `may_merge`."""

    def __init__(
        self,
        steps: Sequence[Step],
        reads: Sequence[str],
        writes: Sequence[str],
        folded: Collection[Step],
    ) -> None:
        self._steps, self._reads, self._writes, self._folded = steps, reads, writes, folded
        self._forms: dict[Any, _Form | None] = {}

    def on(self, store: Store, state: RunState, alone: Callable[[], None]) -> Callable[[], None]:
        """What stores stand-ins for a batch's results in a plan's thread, or else runs `alone`."""

        def run() -> None:
            if not devices.this_thread.is_stage:
                return alone()
            arrays, kinds = [], []
            for x in store.read(self._reads):
                arrays.append(x := x.resolve() if type(x) is Merged else x)
                if type(x) is not np.ndarray or not x.ndim or len(x) != len(arrays[0]):
                    return alone()
                kinds.append((x.shape[1:], x.dtype))
            merger = state.waiting.get(self)
            if merger is None or merger.kinds != kinds:
                if (key := tuple(kinds)) not in self._forms:
                    self._forms[key] = self._form_for(kinds)
                if (form := self._forms[key]) is None:
                    return alone()
                merger = state.waiting[self] = _Merger(form, kinds)
            results = merger.add(arrays)
            return store.write(zip(self._writes, results)) if results else alone()

        return run

    def _results(self, given: Sequence[Any]) -> list[Any]:
        count, *buffers = given
        blobs = {name: Padded(x, count) for name, x in zip(self._reads, buffers)}
        never: Any = None
        tracer = Tracer(self._steps, blobs, key_for=never, sizes={}, folded=self._folded, net="")
        tracer.run()
        results: list[Any] = [blobs[name] for name in self._writes]
        is_plain = (
            x.count is count if type(x) is Padded else isinstance(x, jax.Array | np.ndarray)
            for x in results
        )
        if tracer.checks.verdicts or not all(is_plain):
            raise _NotRowWise
        return results

    def _form_for(self, kinds: Sequence[Any]) -> _Form | None:
        if devices.has_choice() or any(dtype.kind not in "biuf" for _, dtype in kinds):
            return None
        some = [jax.ShapeDtypeStruct((64, *shape), dtype) for shape, dtype in kinds]
        try:
            with jax.enable_x64(True):
                trace = jax.make_jaxpr(self._results, return_shape=True)
                closed, results = trace([np.int32(0), *some])
        except (Obstacle, JaxnetError, _NotRowWise):
            return None  # alone, the batch gets its result or its error
        rows: list[Any] = [*some, *(x for x in results if type(x) is Padded)]
        row_bytes = sum(math.prod(x.shape[1:]) * x.dtype.itemsize for x in rows)
        if closed.effects or not 0 < row_bytes <= _BYTES // 64:
            return None

        def buffers(given: Sequence[Any]) -> list[Any]:
            return [x.buffer if type(x) is Padded else x for x in self._results(given)]

        function = SharedFunction(buffers, self, is_awaited=True)
        return _Form(function, _BYTES // row_bytes // 64 * 64, [type(x) is Padded for x in results])


class _Call:
    __slots__ = ("merger", "results", "rows")

    def __init__(self, merger: _Merger) -> None:
        self.merger, self.rows = merger, 0
        self.results: list[np.ndarray] | None = None


class _Merger:
    """The batches that wait for a call. The stages that read their results share it."""

    def __init__(self, form: _Form, kinds: Sequence[Any]) -> None:
        self._form, self.kinds, self._lock = form, kinds, threading.Lock()
        self._buffers: list[np.ndarray] = []
        self._call: _Call | None = None
        self._stage = threading.get_ident()
        self._is_read_at_once = False  # by the stage itself, so that no second batch ever waits

    def add(self, arrays: Sequence[np.ndarray]) -> list[Lazy] | None:
        rows, (_, capacity, has_rows) = len(arrays[0]), self._form
        if self._is_read_at_once or not 0 < rows * _LEAST_BATCHES <= capacity:
            return None
        with self._lock:
            if not self._buffers:
                shapes = [((capacity, *shape), dtype) for shape, dtype in self.kinds]
                self._buffers = [aligned(math.prod(s), dtype).reshape(s) for s, dtype in shapes]
            if self._call is not None and self._call.rows + rows > capacity:
                self._make_call()
            call = self._call = self._call or _Call(self)
            start, call.rows = call.rows, call.rows + rows
            place = slice(start, call.rows)
            for buffer, array in zip(self._buffers, arrays):
                buffer[place] = array
        return [Merged(call, at, place if cut else ...) for at, cut in enumerate(has_rows)]

    def results_of(self, call: _Call) -> list[np.ndarray]:
        with self._lock:
            if call.results is None:
                self._is_read_at_once = threading.get_ident() == self._stage
                return self._make_call()
            return call.results

    def _make_call(self) -> list[np.ndarray]:
        call: Any = self._call
        function, capacity, has_rows = self._form
        with jax.enable_x64(True):
            results = list(map(np.asarray, function([np.int32(call.rows), *self._buffers])))
        if call.rows * _LEAST_BATCHES < capacity:  # a view would keep the spare rows alive
            results = [x[: call.rows].copy() if cut else x for x, cut in zip(results, has_rows)]
        call.results, self._call = results, None
        return results


class Merged(Lazy):
    """One batch's rows in a result of a call."""

    __slots__ = ("_call", "_index", "_place")

    def __init__(self, call: _Call, index: int, place: Any) -> None:
        self._call, self._index, self._place = call, index, place

    def resolve(self) -> Any:
        call = self._call
        return (call.results or call.merger.results_of(call))[self._index][self._place]
