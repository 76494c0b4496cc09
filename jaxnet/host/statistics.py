"""Timers, and registries of named integer statistics."""

from __future__ import annotations

import collections
import dataclasses
import threading
import time
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import HostContext, host_operator
from jaxnet.host.blobs import holding
from jaxnet.ops.checks import expect
from jaxnet.ops.dense import metrics


class StatRegistry:
    def __init__(self) -> None:
        self._totals: collections.Counter[bytes] = collections.Counter()
        self._lock = threading.Lock()

    def add(self, amounts: Mapping[bytes, int]) -> None:
        with self._lock:
            for key, amount in amounts.items():
                self._totals[key] += amount

    def totals(self, reset: bool = False) -> dict[bytes, int]:
        with self._lock:
            totals = dict(self._totals)
            if reset:
                self._totals.subtract(totals)
        return totals


GLOBAL_REGISTRY = StatRegistry()


def _registry(value: Any) -> StatRegistry:
    return GLOBAL_REGISTRY if value is None else holding(value, StatRegistry, "StatRegistryCreate")


@host_operator("StatRegistryCreate")
def stat_registry_create() -> StatRegistry:
    """A registry apart from the process's own."""
    return StatRegistry()


@host_operator("StatRegistryUpdate")
def stat_registry_update(
    keys: np.ndarray, values: np.ndarray, registry: StatRegistry | None = None
) -> None:
    """Adds each value to the total of its key."""
    expect(np.shape(keys) == np.shape(values), "keys and values must have one shape")
    for key, value in zip(keys.flat, values.flat):
        _registry(registry).add({key: int(value)})


@host_operator("StatRegistryExport")
def stat_registry_export(
    registry: StatRegistry | None = None, *, reset: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The keys, their totals, and the time in nanoseconds."""
    totals = _registry(registry).totals(reset)
    now = np.full(len(totals), time.time_ns(), np.int64)
    return np.array([*totals], object), np.array([*totals.values()], np.int64), now


@dataclasses.dataclass(frozen=True)
class Timer:
    name: bytes
    started: int


@host_operator("TimerBegin")
def timer_begin(*, counter_name: bytes = b"", context: HostContext) -> Timer:
    """A running timer."""
    return Timer(counter_name or context.op.output[0].encode(), time.perf_counter_ns())


@host_operator("TimerGet")
def timer_get(timer: Timer) -> np.ndarray:
    """The nanoseconds since TimerBegin."""
    return np.array(time.perf_counter_ns() - holding(timer, Timer, "TimerBegin").started, np.int64)


@host_operator("TimerEnd", "TimerGetAndEnd")
def timer_end(timer: Timer) -> np.ndarray:
    """As TimerGet, and adds the time to the statistics `<name>/time_ns/sum` and `/count`."""
    elapsed = timer_get(timer)
    prefix = timer.name + b"/time_ns/"
    GLOBAL_REGISTRY.add({prefix + b"sum": int(elapsed), prefix + b"count": 1})
    return elapsed


@host_operator("WallClockTime")
def wall_clock_time() -> np.ndarray:
    """The nanoseconds since 1970."""
    return np.array(time.time_ns(), np.int64)


@host_operator("AccumulateHistogram", when=lambda op: len(op.input) == 1)
def accumulate_histogram(
    x: np.ndarray,
    *,
    lower_bound: float = 0.0,
    upper_bound: float = 1.0,
    num_buckets: int = 1,
    context: HostContext,
) -> tuple[np.ndarray, np.ndarray]:
    """The counts of this run, and of all runs of the created net."""
    with jax.enable_x64(True):
        counts, context.state["total"] = metrics.accumulate_histogram(
            jnp.asarray(x),
            context.state.get("total"),
            lower_bound=lower_bound,
            upper_bound=upper_bound,
            num_buckets=num_buckets,
        )
    return np.array(counts), np.array(context.state["total"])
