"""Lets the quick stages of a pipeline take turns, instead of contending for the interpreter.

A stage whose batches take microseconds needs the interpreter's lock all the time, so nothing is
gained by running it beside another such stage. They would pass that lock back and forth at each
array operation, which takes longer than their work. So each runs until its queue is full or empty.
Slower stages take no part. A turn is only advice: whoever has waited `_PATIENCE` takes it over.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

# In seconds.
_SHORT = 0.0005
_MEMORY = 0.02
_PATIENCE = 0.02


class _Stage:
    def __init__(self) -> None:
        self.since = time.perf_counter()
        self.balance = _MEMORY  # recent time in short stretches, less that in long ones


class _Running(threading.local):
    stage: _Stage | None = None


_running = _Running()
_free = threading.Condition(threading.Lock())
_holder: _Stage | None = None


@contextlib.contextmanager
def taking_part() -> Iterator[None]:
    _running.stage = _Stage()
    try:
        yield
    finally:
        give_up()
        _running.stage = None


def take() -> None:
    """For a thread that is about to use a queue, which ends a stretch of its work."""
    global _holder
    stage = _running.stage
    if stage is None:
        return
    now = time.perf_counter()
    stretch, stage.since = now - stage.since, now
    if stretch >= _SHORT:
        stage.balance = max(stage.balance - stretch, -_MEMORY)
    elif stage.balance < _MEMORY:
        stage.balance += stretch
    if stage.balance <= 0:
        give_up()
    elif _holder is not stage:
        with _free:
            _free.wait_for(lambda: _holder is None, _PATIENCE)
            _holder = stage
        stage.since = time.perf_counter()


def give_up() -> None:
    global _holder
    if _holder is not None and _holder is _running.stage:
        with _free:
            if _holder is _running.stage:
                _holder = None
                _free.notify()


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Time in which the thread needs no turn, and which says nothing of its pace."""
    give_up()
    try:
        yield
    finally:
        if _running.stage is not None:
            _running.stage.since = time.perf_counter()
