"""`Dataset`: records held in memory, as one blob for each column."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.session.streams import Blobs, Reader, Writer, in_order_of, new_blobs

__all__ = ["Const", "Dataset", "execution_step_with_progress"]


def Const(net: core.Net, value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A blob that `net` reads, and that is fed with `value` now, in the current workspace."""
    blob = net.AddExternalInput(net.NextName(name))
    schema.FeedRecord(schema.Scalar(blob=blob), [np.array(value, dtype)])
    return blob


def execution_step_with_progress(
    name: str, init_net: core.Net, substeps: Any, rows_read: Any
) -> core.ExecutionStep:
    """Runs `substeps` side by side, and prints the blob `rows_read` every five seconds."""
    report = core.Net("report_net")
    report.Print([rows_read], [])
    return core.execution_step(
        name, substeps, report_net=report, report_interval=5, concurrent_substeps=True
    )


class _DatasetReader(Reader):
    def __init__(self, dataset: Dataset, name: str | None, **arguments: Any) -> None:
        super().__init__(dataset.content())
        self.dataset, self.name = dataset, name or f"{dataset.name}_cursor"
        self.cursor: Any = None
        self._arguments = arguments

    def _create_cursor(self, net: core.Net, name: str) -> None:
        self.cursor = net.CreateTreeCursor([], net.NextScopedBlob(name), fields=self.dataset.fields)

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        if self.cursor is None:
            self._create_cursor(init_net, init_net.NextName(self.name))

    def _inputs(self, *more: Any) -> Blobs:
        if self.cursor is None:
            raise BuildError(
                "the reader has no cursor", fix="make it with dataset.reader(init_net)"
            )
        return [self.cursor, *more, *self.dataset.get_blobs()]

    def _read(self, net: core.Net, op_type: str, *more: Any) -> tuple[Any, Blobs]:
        *blobs, ended = outputs = new_blobs(net, [*self.dataset.fields, "ended"])
        getattr(net, op_type)(self._inputs(*more), outputs, **self._arguments)
        return ended, blobs

    def read(self, read_net: core.Net) -> tuple[Any, Blobs]:
        return self._read(read_net, "ReadNextBatch")

    def reset(self, net: core.Net) -> None:
        net.ResetCursor(self._inputs()[:1], [])


class _RandomReader(_DatasetReader):
    indices: Any = None
    offsets: Any = None

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        super().setup_ex(init_net, finish_net)
        if self.indices is None:
            self.sort_and_shuffle(init_net)
        if self.offsets is None:
            self.computeoffset(init_net)

    def computeoffset(self, net: core.Net) -> None:
        """Adds finding where each record starts, which must precede reading."""
        self.offsets = net.ComputeOffset(self._inputs(), new_blobs(net, ["offsets"]))

    def sort_and_shuffle(
        self,
        net: core.Net,
        sort_by_field: str | None = None,
        shuffle_size: int = 1,
        batch_size: int = 1,
    ) -> None:
        """Adds choosing the order, as the operator SortAndShuffle does."""
        fields = self.dataset.fields
        if sort_by_field is not None and sort_by_field not in fields:
            raise BuildError(f"the dataset has no column '{sort_by_field}'", got=str(fields))
        self.indices = net.SortAndShuffle(
            self._inputs(),
            new_blobs(net, ["indices"]),
            sort_by_field_idx=-1 if sort_by_field is None else fields.index(sort_by_field),
            shuffle_size=shuffle_size,
            batch_size=batch_size,
        )

    def read(self, read_net: core.Net) -> tuple[Any, Blobs]:
        if self.indices is None or self.offsets is None:
            raise BuildError(
                "the reader needs an order and the records' offsets",
                fix="give it indices or call sort_and_shuffle, then call computeoffset",
            )
        return self._read(read_net, "ReadRandomBatch", self.indices, self.offsets)


class _DatasetWriter(Writer):
    def __init__(self, content: schema.Field) -> None:
        self._content = content

    def _blobs(self, fields: Any) -> Blobs:
        record = fields if isinstance(fields, schema.Field) else None
        return in_order_of(self._content, record, super()._blobs(fields))

    def write(self, writer_net: core.Net, fields: Blobs) -> None:
        columns, batch = self._content.field_blobs(), in_order_of(self._content, None, list(fields))
        writer_net.AppendRecords([*columns, *batch], columns, fields=self._content.field_names())


class Dataset:
    """Records that nets append to and read in batches, from any number of threads.

    `fields` is a record of blobs that hold the data, or a schema (or a list of column names)
    whose blobs `init_empty` then creates.
    """

    def __init__(self, fields: Any, name: str | None = None) -> None:
        if isinstance(fields, list):
            fields = schema.from_column_list(fields)
        if not isinstance(fields, schema.Field):
            raise BuildError("a dataset is made from a schema or record", got=f"{fields!r:.80}")
        self.schema, self.name = fields, name or "dataset"
        self.fields = fields.field_names()
        blobs = fields.field_blobs() if fields.has_blobs() else [None]
        is_stored = all(isinstance(blob, core.BlobReference) for blob in blobs)
        self.field_blobs: Blobs | None = blobs if is_stored else None

    def field_names(self) -> list[str]:
        return self.fields

    def field_types(self) -> list[np.dtype]:
        return self.schema.field_types()

    def get_blobs(self) -> Blobs:
        if self.field_blobs is None:
            raise BuildError(
                f"the dataset '{self.name}' has no blobs",
                fix="call init_empty(net), or make it from a record of blobs",
            )
        return self.field_blobs

    def content(self) -> Any:
        """The record of the blobs that hold all the data."""
        return schema.from_blob_list(self.schema, self.get_blobs())

    def init_empty(self, init_net: core.Net) -> None:
        """Gives the dataset new blobs, which `init_net` empties."""
        self.field_blobs = schema.InitEmptyRecord(
            init_net, self.schema.clone_schema()
        ).field_blobs()

    def init_from_dataframe(self, net: core.Net, dataframe: Any) -> None:
        """Feeds the current workspace with the columns of a pandas frame, by position."""
        if len(dataframe.columns) != len(self.fields):
            raise BuildError(f"the columns are {self.fields}", got=str(list(dataframe.columns)))
        columns = zip(self.fields, dataframe.columns)
        self.field_blobs = [
            Const(net, dataframe[key].to_numpy(), name=name) for name, key in columns
        ]

    def trim(self, net: core.Net, multiple_of: int) -> None:
        """Adds dropping the last records, down to a multiple of `multiple_of`."""
        blobs = self.get_blobs()
        net.TrimDataset(blobs, blobs, fields=self.fields, multiple_of=multiple_of)

    def reader(
        self,
        init_net: core.Net | None = None,
        cursor_name: str | None = None,
        batch_size: int = 1,
        enforce_batch_size: bool = False,
    ) -> _DatasetReader:
        """Reads in order. `init_net` creates the cursor; without one, `pipe` does in each run."""
        reader = _DatasetReader(
            self, cursor_name, batch_size=batch_size, enforce_batch_size=enforce_batch_size
        )
        if init_net is not None:
            reader._create_cursor(init_net, reader.name)
        return reader

    def random_reader(
        self,
        init_net: core.Net | None = None,
        indices: Any = None,
        cursor_name: str | None = None,
        batch_size: int = 1,
        loop_over: bool = False,
        enforce_batch_size: bool = False,
    ) -> _RandomReader:
        """Reads the records `indices`, or in the order that its `sort_and_shuffle` chooses."""
        reader = _RandomReader(
            self,
            cursor_name,
            batch_size=batch_size,
            loop_over=loop_over,
            enforce_batch_size=enforce_batch_size,
        )
        reader.indices = indices
        if init_net is not None:
            reader._create_cursor(init_net, reader.name)
        return reader

    def writer(self, init_net: core.Net | None = None) -> Writer:
        """Appends whole records. It needs no set-up, so `init_net` is left as it is."""
        return _DatasetWriter(self.content())
