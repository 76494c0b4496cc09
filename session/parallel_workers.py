"""Threads that call a Python function again and again, usually to fill a queue."""

from __future__ import annotations

import atexit
import collections
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from jaxnet.host.flow.cancellation import Cancellation

__all__ = [
    "GlobalWorkerCoordinator",
    "Metrics",
    "State",
    "WorkerCoordinator",
    "global_coordinator",
    "init_workers",
]

logger = logging.getLogger(__name__)

_LOG_SECONDS = 60
_JOIN_SECONDS = 5


class Metrics:
    """Sums that go to each logger's `log(dict)` once a minute, and at the end."""

    def __init__(self, external_loggers: Sequence[Any] | None) -> None:
        self._loggers = external_loggers or []
        self._sums: collections.defaultdict[str, float] = collections.defaultdict(float)
        self._lock = threading.RLock()
        self._since = time.monotonic()

    def put_metric(self, key: str, value: float, count: bool = True) -> None:
        with self._lock:
            self._sums[key] += value
            if count:
                self._sums[f"{key}_count"] += 1
            if time.monotonic() - self._since > _LOG_SECONDS:
                self.log_metrics()
                self.reset_metrics()

    def log_metrics(self) -> None:
        with self._lock:
            for external in self._loggers:
                external.log(dict(self._sums))

    def reset_metrics(self) -> None:
        with self._lock:
            self._sums.clear()
            self._since = time.monotonic()


class State:
    """What a coordinator's workers share. It is told when they start, stop or fail."""

    def start(self) -> None: ...

    def stop(self, error: BaseException | None = None) -> None: ...


class WorkerCoordinator:
    """A named set of threads. An error in one stops them all, and closes the queues they used."""

    def __init__(
        self,
        worker_name: str,
        worker_ids: Sequence[int],
        init_fun: Callable[..., Any] | None,
        state: Any = None,
        shutdown_fun: Callable[[], Any] | None = None,
        metrics: Metrics | None = None,
    ) -> None:
        self._worker_name, self._worker_ids = worker_name, list(worker_ids)
        self._init_fun, self._shutdown_fun = init_fun, shutdown_fun
        self._state, self._metrics = state or State(), metrics or Metrics(None)
        self._threads: list[threading.Thread] = []
        self._cancellation = Cancellation()
        self._started = False
        self.error: BaseException | None = None

    def is_active(self) -> bool:
        return not self._cancellation.cancelled

    def get_worker_ids(self) -> list[int]:
        return self._worker_ids

    def init(self, global_coordinator: GlobalWorkerCoordinator) -> None:
        if self._init_fun is not None and not self._started:
            self._init_fun(self, global_coordinator)

    def repeat(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Adds a thread that calls `action` until the workers stop."""
        name = f"jaxnet {self._worker_name}"
        self._threads.append(
            threading.Thread(None, self._work, name, (action, arguments), daemon=True)
        )

    def _work(self, action: Callable[..., Any], arguments: Sequence[Any]) -> None:
        try:
            with self._cancellation:
                while self.is_active():
                    start = time.monotonic()
                    action(*arguments)
                    self._metrics.put_metric("worker_time", time.monotonic() - start)
        except BaseException as error:
            if self.is_active():  # otherwise it is the stop itself, ending a wait
                logger.exception("a worker of '%s' failed", self._worker_name)
                self.error = error
                self._state.stop(error)
                self._cancellation.cancel()

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self._state.start()
            for thread in self._threads:
                thread.start()

    def _stop(self) -> bool:
        self._cancellation.wake()
        self._state.stop()
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            with contextlib.suppress(RuntimeError):  # not started, or the caller itself
                thread.join(max(deadline - time.monotonic(), 0))
        if self._shutdown_fun is not None:
            self._shutdown_fun()
        self._metrics.log_metrics()
        return self.error is None and not any(thread.is_alive() for thread in self._threads)


class GlobalWorkerCoordinator:
    """Starts and stops all sets of workers, and numbers the workers."""

    def __init__(self) -> None:
        self._coordinators: list[WorkerCoordinator] = []
        self._fetcher_id_seq = 0
        atexit.register(self.stop)

    def add(self, coordinator: WorkerCoordinator) -> None:
        self._coordinators.append(coordinator)

    def get_new_worker_id(self) -> int:
        self._fetcher_id_seq += 1
        return self._fetcher_id_seq - 1

    def get_worker_ids(self) -> list[int]:
        return list(range(self._fetcher_id_seq))

    def start(self) -> None:
        for coordinator in self._coordinators:
            coordinator.init(self)
        for coordinator in self._coordinators:
            coordinator._start()

    def _stop(self, chosen: list[WorkerCoordinator]) -> bool:
        self._coordinators = [other for other in self._coordinators if other not in chosen]
        return sum(coordinator._stop() for coordinator in chosen) == len(chosen)

    def stop(self) -> bool:
        """Stops all workers. Returns False if one failed, or has not ended in five seconds."""
        return self._stop(self._coordinators)

    def stop_coordinator(self, worker_name: str) -> bool:
        return self._stop([c for c in self._coordinators if c._worker_name == worker_name])


global_coordinator = GlobalWorkerCoordinator()


def init_workers(
    worker_fun: Callable[[int], Any],
    num_worker_threads: int = 2,
    worker_name: str = "train",
    init_fun: Callable[..., Any] | None = None,
    external_loggers: Sequence[Any] | None = None,
    shutdown_fun: Callable[[], Any] | None = None,
) -> GlobalWorkerCoordinator:
    """Prepares threads that call `worker_fun(worker_id)` between `start()` and `stop()`.

    `init_fun(coordinator, global_coordinator)` runs before them, and `shutdown_fun()` after.
    """
    ids = [global_coordinator.get_new_worker_id() for _ in range(num_worker_threads)]
    metrics = Metrics(external_loggers)
    coordinator = WorkerCoordinator(worker_name, ids, init_fun, None, shutdown_fun, metrics)
    for worker_id in ids:
        coordinator.repeat(worker_fun, worker_id)
    global_coordinator.add(coordinator)
    return global_coordinator
