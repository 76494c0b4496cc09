"""`pipe`: a task that reads batches, processes them and writes them, until the input ends."""

from __future__ import annotations

from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.session.builders import NetBuilder
from jaxnet.session.processors import (
    NetProcessor,
    Output,
    ProcessingReader,
    make_processor,
    normalize_processor_output,
)
from jaxnet.session.queue_util import Queue
from jaxnet.session.streams import Reader, Writer, reader_of
from jaxnet.session.task import SetupNets, Task, TaskGroup

__all__ = [
    "DEFAULT_QUEUE_CAPACITY",
    "NetProcessor",
    "Output",
    "ProcessingReader",
    "make_processor",
    "normalize_processor_output",
    "pipe",
    "pipe_and_output",
    "processor_name",
]

DEFAULT_QUEUE_CAPACITY = 100


def processor_name(processor: Any) -> str:
    name = getattr(processor, "name", None) or getattr(processor, "__name__", None)
    return name if isinstance(name, str) else type(processor).__name__


class _Stage:
    """The steps of one `pipe`. Where its batches go is settled when the first is read."""

    def __init__(self, reader: Reader, output: Any, capacity: int | None) -> None:
        if not (output is None or isinstance(output, Writer) or hasattr(output, "writer")):
            raise BuildError("the output must be a writer, queue or dataset", got=f"{output!r:.80}")
        if output is not None and capacity is not None:
            raise BuildError("capacity is that of a new queue, so it cannot go with an output")
        self._reader, self._capacity = reader, capacity
        self.output = output
        self._writer: Writer | None = None
        self.init_net, self.exit_net = core.Net("pipe:init"), core.Net("pipe:exit")
        reader.setup_ex(self.init_net, self.exit_net)

    def _opened_writer(self) -> Writer:
        if self.output is None:
            self.output = Queue(
                DEFAULT_QUEUE_CAPACITY if self._capacity is None else self._capacity
            )
            self.output._unread = True
        if self._writer is None:
            self._writer = self.output if isinstance(self.output, Writer) else self.output.writer()
            self._writer.setup_ex(self.init_net, self.exit_net)
        return self._writer

    def thread(self) -> core.ExecutionStep:
        init_net, exit_net = core.Net("init"), core.Net("exit")
        parts, should_stop, record = self._reader.read_record_ex(init_net, exit_net)
        init_net.Const(False, should_stop)
        if not isinstance(record, list) or record:
            writer = self._opened_writer()
            parts = [*parts, *writer.write_record_ex(record, init_net, exit_net, should_stop)[0]]
        elif self.output is not None:
            raise BuildError("the processor returns no record, so nothing could reach the output")
        loop = core.execution_step("body", parts, should_stop_blob=should_stop)
        return core.execution_step("thread", [init_net, loop, exit_net])

    def threads(self, count: int) -> core.ExecutionStep:
        if count == 1:
            return self.thread()
        steps = []
        for number in range(count):
            with NetBuilder(f"t:{number}"):
                steps.append(self.thread())
        # A processor that names its blobs gives every thread the same names.
        first, second = (
            {name for net in s.Nets() for op in net.Proto().op for name in op.output}
            for s in steps[:2]
        )
        apart = [
            core.execution_step("thread", s, create_workspace=bool(first & second)) for s in steps
        ]
        return core.execution_step("threads", apart, concurrent_substeps=True)


def pipe(
    input: Any,
    output: Any = None,
    num_threads: int = 1,
    processor: Any = None,
    name: str | None = None,
    capacity: int | None = None,
    group: TaskGroup | None = None,
    num_runtime_threads: int = 1,
) -> Any:
    """Adds a stage to the current task group, and returns what the next stage can read.

    Args:
        input: A reader, or a queue or dataset.
        output: A writer, or a queue or dataset. By default it is a new queue of `capacity` batches.
        num_threads: Threads for which the processor is called once each. With 0 no stage is added,
            and the result is a reader that processes in the threads of whatever reads it.
        processor: A function of a batch's record, called now and not for each batch. It adds
            operators through `ops` and returns a record, or returns `(nets, record)`; a third
            item is a blob that ends the stage. It may also be a net with records.
        num_runtime_threads: Threads that share one call of the processor.

    With several threads, batches may change their order.
    """
    arguments = input, output, num_threads, processor, name, capacity, group, num_runtime_threads
    return pipe_and_output(*arguments)[0]


def pipe_and_output(
    input: Any,
    output: Any = None,
    num_threads: int = 1,
    processor: Any = None,
    name: str | None = None,
    capacity: int | None = None,
    group: TaskGroup | None = None,
    num_runtime_threads: int = 1,
    final_outputs: Any = None,
) -> tuple[Any, Any]:
    """As `pipe`, and also returns a `TaskOutput` for each of the blobs `final_outputs`."""
    if min(num_threads, num_runtime_threads) < 0 or min(num_threads, num_runtime_threads) > 1:
        raise BuildError(
            "num_threads and num_runtime_threads are counts, of which only one can exceed 1",
            got=f"{num_threads} and {num_runtime_threads}",
        )
    reader = reader_of(input) if processor is None else ProcessingReader(input, processor)
    if num_threads == 0 or num_runtime_threads == 0:
        if output is not None or final_outputs is not None:
            raise BuildError("a pipe without threads of its own can have no output")
        return reader, None
    if name is None:
        name = (
            f"pipe_from:{processor_name(input)}" if processor is None else processor_name(processor)
        )
    task = Task(name=name, group=TaskGroup.current(group), num_instances=num_runtime_threads)
    with task:
        stage = _Stage(reader, output, capacity)
        builder = NetBuilder.current()
        setup = SetupNets([stage.init_net], [stage.exit_net])
        builder.current_net().add_attribute(Task.TASK_SETUP, setup)
        builder.add(stage.threads(num_threads))
    outputs = None if final_outputs is None else task.add_outputs(final_outputs)
    return None if isinstance(stage.output, Writer) else stage.output, outputs
