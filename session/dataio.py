"""Readers that wrap other readers: to limit, delay or combine them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.session.streams import (
    Blobs,
    Pipe,
    PipedReaderBuilder,
    Reader,
    ReaderBuilder,
    Writer,
    new_blobs,
    reader_of,
    until_stopped,
)

__all__ = [
    "CompositeReader",
    "CompositeReaderBuilder",
    "CountUntil",
    "CounterReader",
    "Pipe",
    "PipedReaderBuilder",
    "Reader",
    "ReaderBuilder",
    "ReaderWithDelay",
    "ReaderWithLimit",
    "ReaderWithLimitBase",
    "ReaderWithTimeLimit",
    "Writer",
]

Reading = tuple[list[Any], Any, Blobs]


class CounterReader(Reader):
    """Gives 0, 1, 2 and so on as the field `iter`, without end."""

    def __init__(self) -> None:
        super().__init__(schema.Struct(("iter", np.int64)))
        self.counter: Any = None

    def setup_ex(self, global_init_net: core.Net, global_finish_net: core.Net) -> None:
        self.counter = global_init_net.CreateCounter([], init_count=0)

    def read_ex(self, local_init_net: core.Net, local_finish_net: core.Net) -> Reading:
        net = core.Net("counter_reader")
        return [net], local_init_net.Const(False), [net.CountUp([self.counter])]


class _Wrapper(Reader):
    def __init__(self, reader: Any) -> None:
        self.reader = reader_of(reader)
        super().__init__(self.reader._schema)

    def setup_ex(self, global_init_net: core.Net, global_finish_net: core.Net) -> None:
        self.reader.setup_ex(global_init_net, global_finish_net)

    def read_ex(self, local_init_net: core.Net, local_finish_net: core.Net) -> Reading:
        reading = self.reader.read_ex(local_init_net, local_finish_net)
        self._schema = self.reader._schema  # that of a processor is known only now
        return reading


class ReaderWithDelay(_Wrapper):
    """Waits `delay` seconds before each batch."""

    def __init__(self, reader: Any, delay: float) -> None:
        super().__init__(reader)
        self.delay = delay

    def read_ex(self, local_init_net: core.Net, local_finish_net: core.Net) -> Reading:
        net = core.Net("reader_delay")
        net.Delay([], [], seconds=float(self.delay))
        nets, should_stop, blobs = super().read_ex(local_init_net, local_finish_net)
        return [net, *nets], should_stop, blobs


class ReaderWithLimitBase(_Wrapper):
    """Ends early when `check_limiter_condition` says so. The limit starts afresh in each run."""

    def __init__(self, reader: Any) -> None:
        super().__init__(reader)
        (self._data_finished,) = new_blobs(core.Net("reader_with_limit"), ["data_finished"])

    def setup_limiter(self, global_init_net: core.Net, global_finish_net: core.Net) -> None:
        raise NotImplementedError

    def check_limiter_condition(self, stop_condition_net: core.Net) -> Any:
        """Adds the test, and returns the blob that is true once the limit is reached."""
        raise NotImplementedError

    def data_finished(self) -> core.BlobReference:
        """A blob that says whether the data ended, rather than the limit being reached."""
        return self._data_finished

    def setup_ex(self, global_init_net: core.Net, global_finish_net: core.Net) -> None:
        global_init_net.Const(False, self._data_finished)
        super().setup_ex(global_init_net, global_finish_net)
        self.setup_limiter(global_init_net, global_finish_net)

    def read_ex(self, local_init_net: core.Net, local_finish_net: core.Net) -> Reading:
        before, after = core.Net("limited_reader_condition"), core.Net("limited_reader_post")
        should_stop = self.check_limiter_condition(before)
        nets, ended, blobs = super().read_ex(local_init_net, local_finish_net)
        after.Copy(ended, should_stop)
        after.Or([self._data_finished, ended], self._data_finished)
        return [before, *until_stopped(nets, ended, local_init_net), after], should_stop, blobs


class ReaderWithLimit(ReaderWithLimitBase):
    """Gives at most `num_iter` batches, over all threads; None means no limit."""

    def __init__(self, reader: Any, num_iter: int | None = 1) -> None:
        super().__init__(reader)
        self.num_iter = num_iter
        self.counter: Any = None

    def setup_limiter(self, global_init_net: core.Net, global_finish_net: core.Net) -> None:
        if self.num_iter is not None:
            self.counter = global_init_net.CreateCounter([], init_count=int(self.num_iter))

    def check_limiter_condition(self, stop_condition_net: core.Net) -> Any:
        if self.counter is None:
            return stop_condition_net.Const(False)
        return stop_condition_net.CountDown([self.counter], 1)


def CountUntil(num_iter: int) -> ReaderWithLimit:
    """A reader of the numbers below `num_iter`."""
    return ReaderWithLimit(CounterReader(), num_iter)


class ReaderWithTimeLimit(ReaderWithLimitBase):
    """Starts no batch after `duration` seconds; 0 means no limit."""

    def __init__(self, reader: Any, duration: float = 0) -> None:
        super().__init__(reader)
        self.duration = duration
        self.timer: Any = None

    def setup_limiter(self, global_init_net: core.Net, global_finish_net: core.Net) -> None:
        if self.duration and self.duration > 0:
            self._nanoseconds = global_init_net.Const(int(self.duration * 1e9), dtype=np.int64)
            self.timer = global_init_net.TimerBegin([], counter_name="epoch_timer")
            global_finish_net.TimerEnd([self.timer], [])

    def check_limiter_condition(self, stop_condition_net: core.Net) -> Any:
        if self.timer is None:
            return stop_condition_net.Const(False)
        return stop_condition_net.GE([stop_condition_net.TimerGet(self.timer), self._nanoseconds])


def _struct_of(names: Sequence[str], sources: Sequence[Any]) -> schema.Struct:
    if len(names) != len(sources):
        raise BuildError(f"each of the {len(sources)} readers needs a name", got=str(list(names)))
    return schema.Struct(*[(name, source.schema()) for name, source in zip(names, sources)])


class CompositeReader(Reader):
    """A batch of each reader, as the fields `names`. It ends when any of them does.

    Threads take turns, so the n-th batch of one reader always meets the n-th of the others.
    """

    def __init__(self, names: Sequence[str], readers: Sequence[Any]) -> None:
        self._readers = [reader_of(reader) for reader in readers]
        super().__init__(_struct_of(names, self._readers))

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        # A queue with one place is a lock that a failing run releases.
        self._turn = init_net.CreateBlobsQueue([], capacity=1, num_blobs=0)
        for reader in self._readers:
            reader.setup_ex(init_net, finish_net)

    def read_ex(self, local_init_net: core.Net, local_finish_net: core.Net) -> Reading:
        first, last = core.Net("take_turn"), core.Net("end_turn")
        (any_ended,) = new_blobs(first, ["any_ended"])
        parts, columns = [], []
        for reader in self._readers:
            nets, ended, blobs = reader.read_ex(local_init_net, local_finish_net)
            note = core.Net("note_end")
            note.Copy(ended, any_ended)
            parts += [*until_stopped(nets, ended, local_init_net), note]
            columns += blobs
        first.EnqueueBlobs([self._turn], [])
        last.DequeueBlobs([self._turn], [])
        parts = until_stopped(parts, any_ended, local_init_net)
        return [first, *parts, last], last.Copy(any_ended), columns

    def reset(self, net: core.Net) -> None:
        for reader in self._readers:
            reader.reset(net)


class CompositeReaderBuilder(ReaderBuilder):
    """Builds a `CompositeReader`. A `limiter` given to `setup` goes to the last builder only."""

    def __init__(self, names: Sequence[str], reader_builders: Sequence[ReaderBuilder]) -> None:
        self._names, self._builders = names, reader_builders
        self._schema = _struct_of(names, reader_builders)

    def schema(self) -> schema.Struct:
        return self._schema

    def setup(self, **kwargs: Any) -> dict[Any, Any]:
        common = {key: value for key, value in kwargs.items() if key != "limiter"}
        facts: dict[Any, Any] = {}
        for builder in self._builders:
            more = builder.setup(**(kwargs if builder is self._builders[-1] else common)) or {}
            if shared := facts.keys() & more.keys():
                raise BuildError("two of the builders report the same source", got=str(shared))
            facts |= more
        return facts

    def new_reader(self, **kwargs: Any) -> CompositeReader:
        readers = [builder.new_reader(**kwargs) for builder in self._builders]
        return CompositeReader(self._names, readers)
