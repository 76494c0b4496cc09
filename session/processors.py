"""Processors: functions that add the nets which turn one record into another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.session.builders import NetBuilder, OnceBuilder
from jaxnet.session.setups import SetupNets, as_list
from jaxnet.session.streams import Blobs, Reader, reader_of
from jaxnet.session.task import TaskGroup


class Output:
    """What a processor gives: nets, the record they compute, and a blob that ends the stage."""

    def __init__(self, nets: Any = None, record: Any = None, should_stop: Any = None) -> None:
        self.nets = as_list(nets)
        self.record = None if record is None else schema.as_record(record)
        self.should_stop = should_stop


def normalize_processor_output(output: Any) -> Output:
    """Takes None, a record, `(record, should_stop)`, nets, or the arguments of `Output`."""
    if isinstance(output, Output):
        return output
    if isinstance(output, schema.Field):
        return Output(record=output)
    if isinstance(output, tuple):
        return (
            Output(None, *output)
            if output and isinstance(output[0], schema.Field)
            else Output(*output)
        )
    return Output(output)


class NetProcessor:
    """Runs a copy of `net`, which has an input record and an output record, in each thread."""

    def __init__(
        self,
        net: core.Net,
        stop_signal: Any = None,
        thread_init_nets: Sequence[core.Net] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(net, core.Net) or net.input_record() is None:
            raise BuildError("a net that processes records needs net.set_input_record(schema)")
        self.name, self.net = name or str(net), net
        self.thread_init_nets = list(thread_init_nets or [])
        self._stop_signal = stop_signal
        self._blob_maps: list[dict[str, Any]] = []

    def schema(self) -> Any:
        return self.net.output_record()

    def blob_maps(self) -> list[dict[str, Any]]:
        """For each copy, the names that its blobs have there."""
        return self._blob_maps

    def __call__(self, rec: Any) -> Output:
        prefix = f"{core.Net(self.name)}/"
        names: dict[str, Any] = {}
        init_nets = []
        for init_net in self.thread_init_nets:
            copy, names = core.clone_and_bind_net(init_net, str(init_net), prefix, names)
            init_nets.append(copy)
        net, names = core.clone_and_bind_net(self.net, str(self.net), prefix, names, rec)
        net.add_attribute(TaskGroup.LOCAL_SETUP, SetupNets(init_nets))
        self._blob_maps.append(names)
        stop = self._stop_signal
        if stop is not None:
            stop = core.BlobReference(names.get(str(stop), stop))
        return Output([net], net.output_record(), stop)


def make_processor(processor: Any, reader: Reader | None = None) -> Callable[[Any], Any]:
    if processor is None:
        return lambda record: record
    if isinstance(processor, core.Net):
        return NetProcessor(processor)
    if not callable(processor):
        raise BuildError("a processor is a function of a record, or a net", got=repr(processor))
    if reader is not None and hasattr(processor, "schema_func"):
        processor.schema = lambda: processor.schema_func(reader)
    return processor


class ProcessingReader(Reader):
    """Reads and then processes, in the thread of whatever reads from it."""

    def __init__(self, reader: Any, processor: Any) -> None:
        super().__init__()
        self.reader = reader_of(reader)
        self.processor: Any = make_processor(processor, self.reader)

    def schema(self) -> Any:
        if self._schema is None and hasattr(self.processor, "schema"):
            return self.processor.schema()
        return super().schema()

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        self.reader.setup_ex(init_net, finish_net)

    def read_ex(self, init_net: core.Net, exit_net: core.Net) -> tuple[list[Any], Any, Blobs]:
        nets, should_stop, record = self.reader.read_record_ex(init_net, exit_net)
        with OnceBuilder() as builder:
            output = normalize_processor_output(self.processor(record))
        parts = [*nets, *_parts_of(builder), *_stopping(should_stop, builder._stop_blob)]
        parts += [*output.nets, *_stopping(should_stop, output.should_stop)]
        if hasattr(self.processor, "setup"):
            init_net.add_attribute(TaskGroup.LOCAL_SETUP, self.processor)
        self._schema = output.record
        return parts, should_stop, [] if output.record is None else output.record.field_blobs()


def _parts_of(builder: NetBuilder) -> list[Any]:
    return builder.get() if builder._stop_blob is None else [builder]


def _stopping(should_stop: Any, condition: Any) -> list[core.Net]:
    if condition is None:
        return []
    net = core.Net("stop_net")
    net.Copy(condition, should_stop)
    return [net]
