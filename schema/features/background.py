"""Runs an iterator on another thread, a few items ahead of its consumer."""

import atexit
import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
_running: set[Callable[[], None]] = set()


@atexit.register
def _stop_all() -> None:
    """A thread that is inside Arrow when Python shuts down aborts the process."""
    for stop in list(_running):
        stop()


@contextlib.contextmanager
def in_background(items: Iterator[T], depth: int) -> Iterator[Iterator[T]]:
    """The same items, and at their place any error. Leaving the block ends the thread."""
    ready: queue.SimpleQueue[tuple[bool, Any]] = queue.SimpleQueue()
    room, stopping = threading.Semaphore(depth), threading.Event()

    def produce() -> None:
        error = None
        try:
            while room.acquire() and not stopping.is_set():
                ready.put((True, next(items)))
        except StopIteration:
            pass
        except BaseException as raised:
            error = raised
        finally:
            getattr(items, "close", lambda: None)()
            ready.put((False, error))

    def consume() -> Iterator[T]:
        while True:
            more, item = ready.get()
            if not more:
                break
            room.release()
            yield item
        if item is not None:
            raise item

    def stop() -> None:
        stopping.set()
        room.release()
        if thread is not threading.current_thread():
            thread.join()
        _running.discard(stop)

    thread = threading.Thread(target=produce, name="jaxnet-data", daemon=True)
    _running.add(stop)
    thread.start()
    try:
        yield consume()
    finally:
        stop()
