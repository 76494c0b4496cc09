"""Ends a process that is stuck, after showing where each of its threads stands."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Iterator

__all__ = ["CompleteInTimeOrDie", "EuthanizeIfNecessary"]

_GRACE_SECONDS = 20


def _watch(seconds: float, finished: threading.Event) -> threading.Thread:
    def watch() -> None:
        if finished.wait(seconds):
            return
        print(f"Not finished after {seconds:g} seconds: interrupting.", file=sys.stderr, flush=True)
        faulthandler.dump_traceback(2)
        os.kill(os.getpid(), signal.SIGINT)
        if not finished.wait(_GRACE_SECONDS):
            os._exit(1)

    thread = threading.Thread(target=watch, name="jaxnet timeout", daemon=True)
    thread.start()
    return thread


@contextlib.contextmanager
def CompleteInTimeOrDie(timeout_secs: float) -> Iterator[None]:
    """Interrupts the process if the block takes longer, and ends it if that does not help."""
    finished = threading.Event()
    watcher = _watch(timeout_secs, finished)
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def EuthanizeIfNecessary(timeout_secs: float = 120) -> None:
    """Ends the process if it is still running after that long. Call it when shutting down."""
    _watch(timeout_secs, threading.Event())
