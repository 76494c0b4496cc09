"""Readers, writers and pipes: objects that add to a net the operators that move records."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.session.task import TaskGroup

Blobs = list[Any]


def _known(record: schema.Field | None, owner: object) -> Any:
    if record is None:
        raise BuildError(
            f"the schema of this {type(owner).__name__} is not known yet",
            fix="give it one, or add the stage that writes before the one that reads",
        )
    return record


def new_blobs(net: core.Net, names: Sequence[str]) -> Blobs:
    """A blob for each name that no other net uses, so that threads never share it by accident."""
    return [net.NextScopedBlob(net.NextName(name or "value")) for name in names]


def until_stopped(parts: Sequence[Any], stop: Any, init_net: core.Net) -> list[Any]:
    """`parts`, of which those after the one that sets `stop` are skipped."""
    if len(parts) == 1:
        return list(parts)
    init_net.Const(False, stop)
    return [core.execution_step("read", list(parts), should_stop_blob=stop, only_once=True)]


class Reader:
    """A source of batches. A subclass defines `read`, or `read_ex` if it needs several nets."""

    _schema: Any = None

    def __init__(self, schema: schema.Field | None = None) -> None:
        self._schema = schema

    def schema(self) -> Any:
        return _known(self._schema, self)

    def _record(self, blobs: Blobs) -> Any:
        return blobs if self._schema is None else schema.from_blob_list(self._schema, blobs)

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        """Adds what runs once before all threads that read, and once after them."""

    def read(self, read_net: core.Net) -> tuple[Any, Blobs]:
        """Adds the reading of one batch. Returns `(should_stop, a blob for each column)`."""
        raise NotImplementedError(f"{type(self).__name__} has no read(); use read_ex, or pipe it")

    def read_ex(
        self, local_init_net: core.Net, local_finish_net: core.Net
    ) -> tuple[list[Any], Any, Blobs]:
        """As `read`, for one thread: returns `(nets or steps, should_stop, blobs)`."""
        net = core.Net("reader_body")
        should_stop, blobs = self.read(net)
        return [net], should_stop, blobs

    def read_record(self, read_net: core.Net) -> tuple[Any, Any]:
        should_stop, blobs = self.read(read_net)
        return should_stop, self._record(blobs)

    def read_record_ex(
        self, local_init_net: core.Net, local_finish_net: core.Net
    ) -> tuple[list[Any], Any, Any]:
        nets, should_stop, blobs = self.read_ex(local_init_net, local_finish_net)
        return nets, should_stop, self._record(blobs)

    def reset(self, net: core.Net) -> None:
        """Adds going back to the start."""
        raise NotImplementedError(f"{type(self).__name__} cannot be reset")

    def execution_step(
        self, reader_net_name: str | None = None, external_should_stop: Any = None
    ) -> tuple[core.ExecutionStep, Any]:
        """A loop over all batches, and their record. Add the nets that use it with `AddNet`."""
        net = core.Net(reader_net_name or "reader")
        should_stop, record = self.read_record(net)
        if external_should_stop is not None:
            should_stop = net.Or([external_should_stop, should_stop])
        return core.execution_step(f"{net}_step", net, should_stop_blob=should_stop), record


class Writer:
    """A sink for batches. A subclass defines `write`, or `write_ex` if it needs several nets."""

    _schema: Any = None

    def schema(self) -> Any:
        return self._schema

    def _blobs(self, fields: Any) -> Blobs:
        if not isinstance(fields, schema.Field):
            return list(fields)
        self._schema = fields.clone_schema()
        return fields.field_blobs()

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        """Adds what runs once before all threads that write, and once after them."""

    def write(self, writer_net: core.Net, fields: Blobs) -> Any:
        """Adds the writing of one batch, given a blob for each column."""
        raise NotImplementedError(f"{type(self).__name__} has no write(); use write_ex, or a pipe")

    def write_ex(
        self, fields: Blobs, local_init_net: core.Net, local_finish_net: core.Net, stop_blob: Any
    ) -> list[Any]:
        """As `write`, for one thread: returns nets, which may set `stop_blob` to end it."""
        net = core.Net("write_net")
        self.write(net, fields)
        return [net]

    def write_record(self, writer_net: core.Net, fields: Any) -> None:
        self.write(writer_net, self._blobs(fields))

    def write_record_ex(
        self,
        fields: Any,
        local_init_net: core.Net,
        local_finish_net: core.Net,
        stop_blob: Any = None,
    ) -> tuple[list[Any], Any]:
        if stop_blob is None:
            stop_blob = local_init_net.Const(False)
        nets = self.write_ex(self._blobs(fields), local_init_net, local_finish_net, stop_blob)
        return nets, stop_blob

    def commit(self, finish_net: core.Net) -> None:
        """Adds what must follow the last write."""


def in_order_of(target: schema.Field | None, record: schema.Field | None, blobs: Blobs) -> Blobs:
    """The blobs of `record`, matched to `target` by name if the names agree, else by position."""
    if target is None:
        return blobs
    wanted = target.field_names()
    names = record.field_names() if record is not None else []
    if len(blobs) != len(wanted):
        raise BuildError(f"the columns to write are {wanted}", got=str(names or len(blobs)))
    return [blobs[names.index(name)] for name in wanted] if set(names) == set(wanted) else blobs


class Pipe:
    """Joins writers to readers, which learn its schema from the first writer."""

    def __init__(self, schema: schema.Field | None = None, obj_key: str | None = None) -> None:
        self._schema, self._obj_key = schema, obj_key
        self._num_readers = self._num_writers = 0

    def schema(self) -> Any:
        return self._schema

    def setup(self, global_init_net: core.Net) -> None:
        """Adds what runs before the tasks of the group."""

    def reader(self) -> Reader:
        raise NotImplementedError

    def writer(self) -> Writer:
        raise NotImplementedError

    def num_readers(self) -> int:
        return self._num_readers

    def num_writers(self) -> int:
        return self._num_writers

    def _attach(self, net: core.Net) -> None:
        for key in filter(None, [TaskGroup.LOCAL_SETUP, self._obj_key]):
            net.add_attribute(key, self)

    def _new_writer(self, writer_schema: Any, writer_init_net: core.Net) -> None:
        if self._schema is None:
            self._schema = writer_schema
        self._num_writers += 1
        self._attach(writer_init_net)

    def _new_reader(self, reader_init_net: core.Net) -> None:
        self._num_readers += 1
        self._attach(reader_init_net)


def reader_of(source: Any) -> Reader:
    if isinstance(source, Reader):
        return source
    if not hasattr(source, "reader"):
        raise BuildError("a reader, a queue or a dataset is needed", got=f"{source!r:.80}")
    return source.reader()


class ReaderBuilder:
    """Makes readers of one source, for example one on each node."""

    def schema(self) -> Any:
        raise NotImplementedError

    def setup(self, **kwargs: Any) -> Any:
        """Prepares the source, once. Returns a dictionary of facts about it."""
        raise NotImplementedError

    def new_reader(self, **kwargs: Any) -> Any:
        raise NotImplementedError


class PipedReaderBuilder(ReaderBuilder):
    """Passes each new reader through `piper(reader=..., **kwargs)`, which usually calls `pipe`."""

    def __init__(self, builder: ReaderBuilder, piper: Callable[..., Any]) -> None:
        self._builder, self._piper = builder, piper

    def schema(self) -> Any:
        return self._builder.schema()

    def setup(self, **kwargs: Any) -> Any:
        return self._builder.setup(**kwargs)

    def new_reader(self, **kwargs: Any) -> Reader:
        return reader_of(self._piper(reader=self._builder.new_reader(**kwargs), **kwargs))
