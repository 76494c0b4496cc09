"""Bounded queues of records between the stages of a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.session.setups import SetupNets
from jaxnet.session.streams import Blobs, Pipe, Reader, Writer, in_order_of, new_blobs
from jaxnet.session.task import TaskGroup

__all__ = ["Queue", "QueueWrapper", "close_queue", "dequeue", "enqueue"]


def enqueue(net: core.Net, queue: Any, data_blobs: Sequence[Any], status: Any = None) -> Any:
    """Adds putting one entry. Returns a blob that is true if the queue was closed."""
    status = net.NextName("status") if status is None else status
    return net.SafeEnqueueBlobs([queue, *data_blobs], [status])


def dequeue(
    net: core.Net,
    queue: Any,
    num_blobs: int,
    status: Any = None,
    field_names: Sequence[str] | None = None,
    num_records: int = 1,
) -> tuple[Blobs, Any]:
    """Adds taking entries. Returns their blobs, and one that is true if the queue has ended."""
    names = [f"data:{at}" for at in range(num_blobs)] if field_names is None else field_names
    if len(names) != num_blobs:
        raise BuildError(f"each of the {num_blobs} blobs needs a name", got=str(names))
    outputs = [*new_blobs(net, names), new_blobs(net, ["status"])[0] if status is None else status]
    *blobs, status = core.output_to_list(
        net.SafeDequeueBlobs(queue, outputs, num_records=num_records)
    )
    return blobs, status


def close_queue(step: Any, *queues: Any) -> core.ExecutionStep:
    """A step that runs `step` and then closes the queues."""
    net = core.Net("close_queue_net")
    for queue in queues:
        net.CloseBlobsQueue([queue], [])
    return core.execution_step(f"{step}_then_close", [step, net])


class _QueueReader(Reader):
    def __init__(self, pipe: QueueWrapper, num_records: int) -> None:
        super().__init__(pipe.schema())
        self._pipe, self._num_records = pipe, num_records

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        self._pipe._join("reader", init_net, finish_net)

    def read(self, read_net: core.Net) -> tuple[Any, Blobs]:
        self._pipe._new_reader(read_net)
        self._schema = self._pipe.schema()
        names = self.schema().field_names()
        queue = self._pipe.queue()
        blobs, ended = dequeue(read_net, queue, len(names), None, names, self._num_records)
        return ended, blobs


class _QueueWriter(Writer):
    def __init__(self, pipe: QueueWrapper) -> None:
        self._pipe = pipe

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        self._pipe._join("writer", init_net, finish_net)

    def write(self, writer_net: core.Net, fields: Blobs, status: Any = None) -> Any:
        record = schema.RawTuple(len(fields)) if self._schema is None else self._schema
        self._pipe._new_writer(record, writer_net)
        blobs = in_order_of(self._pipe.schema(), record, list(fields))
        return enqueue(writer_net, self._pipe._queue, blobs, status)

    def write_ex(
        self, fields: Blobs, local_init_net: core.Net, local_finish_net: core.Net, stop_blob: Any
    ) -> list[Any]:
        net = core.Net("enqueue")
        self.write(net, fields, stop_blob)
        return [net]


class QueueWrapper(Pipe):
    """Readers and writers for a queue that exists. A stage that ends closes it."""

    def __init__(
        self, handler: Any, schema: schema.Field | None = None, num_dequeue_records: int = 1
    ) -> None:
        super().__init__(schema)
        self._queue, self._num_dequeue_records = handler, num_dequeue_records
        self._unread = False

    def queue(self) -> Any:
        """The blob that holds the queue."""
        self._unread = False
        return self._queue

    def reader(self) -> Reader:
        return _QueueReader(self, self._num_dequeue_records)

    def writer(self) -> Writer:
        return _QueueWriter(self)

    def _join(self, side: str, init_net: core.Net, finish_net: core.Net) -> None:
        finish_net.DetachFromQueue([self._queue], [], side=side)


class Queue(QueueWrapper):
    """A queue of `capacity` batches, which its task group creates.

    It closes when all stages that write have ended, or all that read. A reader joins up to
    `num_dequeue_records` batches into one.
    """

    def __init__(
        self,
        capacity: int,
        schema: schema.Field | None = None,
        name: str = "queue",
        num_dequeue_records: int = 1,
    ) -> None:
        (handler,) = new_blobs(core.Net(name), ["handler"])
        super().__init__(handler, schema, num_dequeue_records)
        self.capacity = capacity

    def setup(self, global_init_net: core.Net) -> None:
        if self._schema is None:
            raise BuildError(f"the queue '{self._queue}' has no schema, and no stage writes to it")
        width = len(self._schema.field_names())
        global_init_net.CreateBlobsQueue(
            [], [self._queue], capacity=self.capacity, num_blobs=width, unread=self._unread
        )

    def _join(self, side: str, init_net: core.Net, finish_net: core.Net) -> None:
        # Counted before any task starts, so that a quick stage cannot close it on a slow one.
        attach = core.Net("attach")
        attach.AttachToQueue([self._queue], [], side=side)
        init_net.add_attribute(TaskGroup.LOCAL_SETUP, SetupNets([attach]))
        super()._join(side, init_net, finish_net)
