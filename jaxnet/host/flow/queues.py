"""A bounded queue that can be closed, and whose waits can be cancelled."""

from __future__ import annotations

import collections
import threading
import time
from typing import Any

from jaxnet.errors import OperatorError
from jaxnet.host.flow import cancellation, turns
from jaxnet.ops.checks import expect

Item = tuple[Any, ...]


class BlobsQueue:
    """Holds up to `capacity` tuples of `width` values. What was put before closing can be got."""

    def __init__(self, capacity: int, width: int, unread: bool = False) -> None:
        expect(capacity > 0, "a queue's capacity must be positive", got=str(capacity))
        self.capacity, self.width = capacity, width
        self.closed = False
        self.cause: BaseException | None = None
        self._unread = unread
        self._waiting = 0  # most calls find nobody to wake
        self._items: collections.deque[Item] = collections.deque()
        self._users: collections.Counter[str] = collections.Counter()
        self._lock = threading.Lock()
        self._has_room = threading.Condition(self._lock)
        self._has_items = threading.Condition(self._lock)
        cancellation.watching(self)

    def __len__(self) -> int:
        return len(self._items)

    def check_width(self, count: int) -> None:
        if count != self.width:
            raise OperatorError(
                f"each entry of the queue has {self.width} blobs",
                got=f"{count} blobs",
                fix="create the queue with that num_blobs",
            )

    def put(self, item: Item) -> bool:
        """Waits for room. Returns False, having put nothing, if the queue is closed."""
        if len(item) != self.width:
            self.check_width(len(item))
        run = cancellation.watching(self)
        while True:
            turns.take()
            with self._lock:
                if self.closed:
                    return False
                if len(self._items) < self.capacity:
                    self._items.append(item)
                    if self._waiting:
                        self._has_items.notify()
                    return True
                expect(
                    not self._unread,
                    "the queue is full, and no stage reads it",
                    fix="pipe it somewhere, or return nothing from the last processor",
                )
                self._wait(self._has_room, run, None)

    def get(self, timeout: float = 0.0) -> Item | None:
        """Waits for an item, for ever if `timeout` is 0. Returns None once closed and empty."""
        run = cancellation.watching(self)
        deadline = time.monotonic() + timeout if timeout > 0 else None
        while True:
            turns.take()
            with self._lock:
                if self._items:
                    if self._waiting:
                        self._has_room.notify()
                    return self._items.popleft()
                if self.closed:
                    break
                left = None if deadline is None else deadline - time.monotonic()
                expect(left is None or left > 0, f"the queue stayed empty for {timeout:g} seconds")
                self._wait(self._has_items, run, left)
        if self.cause is not None:
            raise OperatorError("what fills the queue failed", got=repr(self.cause)) from self.cause
        return None

    def _wait(
        self, ready: threading.Condition, run: cancellation.Cancellation | None, left: float | None
    ) -> None:
        if run is not None:
            run.check()
        self._waiting += 1
        try:
            with turns.waiting():
                ready.wait(left)
        finally:
            self._waiting -= 1
        if run is not None and run.cancelled:
            ready.notify()  # the wake-up may have been meant for a thread that goes on
            run.check()

    def wake(self) -> None:
        with self._lock:
            self._has_room.notify_all()
            self._has_items.notify_all()

    def close(self, cause: BaseException | None = None) -> None:
        """Ends the stream. With a `cause`, readers that reach the end get an error."""
        self.cause = self.cause or cause
        self.closed = True
        self.wake()

    def attach(self, side: str) -> None:
        with self._lock:
            self._users[side] += 1

    def detach(self, side: str) -> None:
        """Closes the queue once no stage is left on that side."""
        with self._lock:
            self._users[side] -= 1
            was_last = self._users[side] <= 0
        if was_last:
            self.close()
