"""Mutexes, counters and flags that the threads of a plan share."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from jaxnet.core.tensors import array_of, tensor_proto
from jaxnet.engine import KEEP, HostContext, host_operator
from jaxnet.errors import DataError
from jaxnet.host.blobs import describe, holding, truth_of
from jaxnet.host.serialization import saved_as
from jaxnet.ops.checks import expect
from jaxnet.proto import caffe2_pb2


@saved_as("std::unique_ptr<std::mutex>")
class Mutex:
    """A lock for a `with` block. It is saved without state."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def to_proto(self, proto: caffe2_pb2.BlobProto) -> None:
        proto.content = b""

    @classmethod
    def from_proto(cls, proto: caffe2_pb2.BlobProto) -> Mutex:
        return cls()


@saved_as("std::unique_ptr<Counter<int64_t>>")
class Counter:
    def __init__(self, count: int) -> None:
        self.count = count
        self._lock = threading.Lock()

    def add(self, amount: int, *, reset: bool = False) -> int:
        """Returns the count from before."""
        with self._lock:
            before = self.count
            self.count = amount if reset else before + amount
        return before

    def to_proto(self, proto: caffe2_pb2.BlobProto) -> None:
        proto.tensor.CopyFrom(tensor_proto(np.array([self.count], np.int64), proto.name))

    @classmethod
    def from_proto(cls, proto: caffe2_pb2.BlobProto) -> Counter:
        count = array_of(proto.tensor)
        if count.size != 1 or count.dtype != np.int64:
            raise DataError(f"a counter holds {describe(count)}")
        return cls(count.item())


class AtomicBool(threading.Event):
    """A flag that is only ever raised."""


def _counter(value: Any) -> Counter:
    return holding(value, Counter, "CreateCounter")


@host_operator("CreateMutex")
def create_mutex() -> Mutex:
    """An unlocked mutex."""
    return Mutex()


@host_operator("AtomicFetchAdd", "AtomicFetchAdd64")
def atomic_fetch_add(
    mutex: Mutex, value: np.ndarray, increment: np.ndarray, *, context: HostContext
) -> tuple[Any, np.ndarray]:
    """Adds to an integer under a mutex. Returns the sum, and the value from before."""
    with holding(mutex, Mutex, "CreateMutex"):
        # `value` was read before the mutex was held.
        before = holding(context.store.fetch(context.op.input[1]), np.ndarray)
        expect(before.size == 1 == np.size(increment), "the value and increment must be scalars")
        before = before.reshape(())
        context.store.put(context.op.output[0], np.array(before + increment.item(), before.dtype))
    return KEEP, before


@host_operator("CreateCounter")
def create_counter(*, init_count: int = 0) -> Counter:
    """A counter that threads may share."""
    expect(init_count >= 0, "init_count must not be negative", got=str(init_count))
    return Counter(init_count)


@host_operator("ResetCounter")
def reset_counter(counter: Counter, *, init_count: int = 0) -> np.ndarray:
    """Sets the count, and returns the one from before."""
    return np.array(_counter(counter).add(init_count, reset=True), np.int64)


@host_operator("CountUp")
def count_up(counter: Counter) -> np.ndarray:
    """Adds one, and returns the count from before."""
    return np.array(_counter(counter).add(1), np.int64)


@host_operator("CountDown")
def count_down(counter: Counter) -> np.ndarray:
    """Subtracts one, and returns whether the count had already run out."""
    return np.array(_counter(counter).add(-1) <= 0)


@host_operator("CheckCounterDone")
def check_counter_done(counter: Counter) -> np.ndarray:
    """Whether the count has run out."""
    return np.array(_counter(counter).count <= 0)


@host_operator("RetrieveCount")
def retrieve_count(counter: Counter) -> np.ndarray:
    """The count."""
    return np.array(_counter(counter).count, np.int64)


@host_operator("CreateAtomicBool")
def create_atomic_bool() -> AtomicBool:
    """A flag that threads may share, at first false."""
    return AtomicBool()


@host_operator("ConditionalSetAtomicBool")
def conditional_set_atomic_bool(flag: AtomicBool, condition: np.ndarray) -> None:
    """Raises the flag if the condition holds."""
    if truth_of(condition):
        holding(flag, AtomicBool, "CreateAtomicBool").set()


@host_operator("CheckAtomicBool")
def check_atomic_bool(flag: AtomicBool) -> np.ndarray:
    """Whether the flag is raised, with shape (1,)."""
    return np.array([holding(flag, AtomicBool, "CreateAtomicBool").is_set()])
