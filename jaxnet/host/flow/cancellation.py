"""Lets one thread stop others that wait inside operators."""

from __future__ import annotations

import threading
import time
from typing import Protocol

from jaxnet.errors import RunError


class Waitable(Protocol):
    def close(self) -> None: ...

    def wake(self) -> None: ...


class _Running(threading.local):
    def __init__(self) -> None:
        self.stack: list[Cancellation] = []


_running = _Running()


class Cancellation:
    """A flag shared by the threads of one run, each of which works inside `with cancellation:`.

    It remembers the queues that they use, so that none of them stays blocked once it is set.
    """

    def __init__(self) -> None:
        self.cancelled = False
        self._event = threading.Event()
        self._watched: set[Waitable] = set()

    def __enter__(self) -> Cancellation:
        outer = current()
        if outer is not None and outer is not self:
            outer.watch(self)
        _running.stack.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _running.stack.pop()

    def watch(self, waitable: Waitable) -> None:
        # Added before the flag is read, while `wake` sets the flag first: neither can be missed.
        self._watched.add(waitable)
        self.check()

    def check(self) -> None:
        if self.cancelled:
            raise RunError("the run was cancelled")

    def wake(self) -> None:
        """Makes the run's waiting operators raise, and leaves its queues open."""
        self.cancelled = True
        self._event.set()
        for waitable in self._watched.copy():
            waitable.wake()

    def cancel(self) -> None:
        """Also closes the run's queues, which releases any other thread that waits on them."""
        self.wake()
        for waitable in self._watched.copy():
            waitable.close()

    close = cancel


def current() -> Cancellation | None:
    stack = _running.stack
    return stack[-1] if stack else None


def watching(waitable: Waitable) -> Cancellation | None:
    """The current run, if any, which then watches `waitable`."""
    if not (stack := _running.stack):
        return None
    if (run := stack[-1]).cancelled or waitable not in run._watched:
        run.watch(waitable)
    return run


def sleep(seconds: float) -> None:
    """Waits, unless the run is cancelled."""
    run = current()
    if run is None:
        time.sleep(seconds)
    else:
        run._event.wait(seconds)
        run.check()
