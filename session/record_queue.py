"""A queue that several threads fill from one reader, for plans that are written by hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jaxnet import core, schema, workspace
from jaxnet.session.queue_util import Queue
from jaxnet.session.streams import Reader

__all__ = ["RecordQueue"]


class RecordQueue:
    """Creates the queue at once, in the current workspace. Its blob's name is always unique."""

    def __init__(
        self,
        fields: Any,
        name: str | None = None,
        capacity: int = 1,
        enforce_unique_name: bool = False,
        num_threads: int = 1,
    ) -> None:
        self.schema = schema.from_column_list(fields) if isinstance(fields, list) else fields
        self.name, self.num_threads = name or "queue", num_threads
        self._queue = Queue(capacity, self.schema.clone_schema(), self.name)
        init_net = core.Net(f"{self.name}/init")
        self._queue.setup(init_net)
        workspace.RunNetOnce(init_net)
        self.blobs_queue, self.reader = self._queue.queue(), self._queue.reader()

    def build(
        self, reader: Reader, process: Callable[[core.Net, Any], Any] | None = None
    ) -> tuple[Reader, core.ExecutionStep, core.ExecutionStep, Any]:
        """Returns the queue's reader, a step that fills it, one that closes it, and its schema.

        `process(net, record)` may add operators, and returns the record to put in the queue.
        """
        producers = []
        for _ in range(self.num_threads):
            read_net, net = core.Net(f"{self.name}/read"), core.Net(f"{self.name}/process")
            should_stop, record = reader.read_record(read_net)
            record = record if process is None else process(net, record)
            writing, _ = self._queue.writer().write_record_ex(record, net, net, should_stop)
            nets = [read_net, net, *writing]
            producers.append(core.execution_step("producer", nets, should_stop_blob=should_stop))
        close = core.Net(f"{self.name}/exit")
        close.CloseBlobsQueue(self.blobs_queue, [])
        filling = core.execution_step("producers", producers, concurrent_substeps=True)
        return self.reader, filling, core.execution_step("close", close), self.schema
