"""Operators that read records from a text file, or a database's records from a queue."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxnet.engine import host_operator, to_host
from jaxnet.errors import DataError
from jaxnet.host.blobs import describe, holding
from jaxnet.host.databases import DBReader
from jaxnet.host.flow.queue_ops import blobs_queue
from jaxnet.host.flow.queues import BlobsQueue
from jaxnet.host.flow.support import FLAGS
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import NUMPY_TYPES

_BOOLEANS = {b"0": False, b"false": False, b"1": True, b"true": True}


class TextFile:
    """Lines of tab-separated fields, which threads may share. The file is open only in a read."""

    def __init__(self, path: str, passes: int, dtypes: list[np.dtype]) -> None:
        self.path, self.dtypes = path, dtypes
        self._passes_left, self._position, self._line_number = passes, 0, 0
        self._lock = threading.Lock()

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        with open(self.path, "rb") as file:
            while self._passes_left > 0:
                file.seek(self._position)
                for line in file:
                    self._position += len(line)
                    self._line_number += 1
                    yield self._line_number, line.removesuffix(b"\n").removesuffix(b"\r")
                self._passes_left = self._passes_left - 1 if self._position else 0
                self._position = self._line_number = 0

    def read(self, count: int) -> list[np.ndarray]:
        with self._lock:
            try:
                lines = list(itertools.islice(self._lines(), count))
            except OSError as error:
                raise DataError(f"cannot read {self.path}: {error.strerror}") from None
        columns = [np.empty(len(lines), dtype) for dtype in self.dtypes]
        for row, (number, line) in enumerate(lines):
            texts = line.split(b"\t")
            if len(texts) != len(columns):
                what = f"line {number} of {self.path} must have {len(columns)} tab-separated fields"
                raise DataError(what, got=str(len(texts)))
            for at, (column, text) in enumerate(zip(columns, texts), 1):
                try:
                    column[row] = _parsed(text, column.dtype.kind)
                except (ValueError, OverflowError, KeyError):
                    what = f"field {at} on line {number} of {self.path} must be {column.dtype}"
                    raise DataError(what, got=f"{text!r:.80}") from None
        return columns


def _parsed(text: bytes, kind: str) -> Any:
    if kind == "O":
        return text
    if kind == "b":
        return _BOOLEANS[text.lower()]
    return float(text) if kind == "f" else int(text)


@host_operator("CreateTextFileReader")
def create_text_file_reader(
    *, filename: str, field_types: tuple[int, ...], num_passes: int = 1
) -> TextFile:
    """A reader of tab-separated lines, with a field of each `DataType`."""
    known = field_types and all(code in NUMPY_TYPES for code in field_types)
    expect(known, "field_types must be DataTypes, one or more", got=str(field_types))
    try:
        open(filename, "rb").close()
    except OSError as error:
        raise DataError(f"cannot read {filename}: {error.strerror}") from None
    return TextFile(filename, num_passes, [NUMPY_TYPES[code] for code in field_types])


@host_operator("TextFileReaderRead")
def text_file_reader_read(reader: Any, *, batch_size: int = 1) -> tuple[np.ndarray, ...]:
    """A vector for each field of the next lines. One more output may say that there were none."""
    expect(batch_size > 0, "batch_size must be positive", got=str(batch_size))
    columns = holding(reader, TextFile, "CreateTextFileReader").read(batch_size)
    return *columns, FLAGS[len(columns[0]) == 0]


class QueueReader(DBReader):
    source = "a queue"

    def __init__(self, queue: BlobsQueue, position: int, timeout: float) -> None:
        self._queue, self._position, self._timeout = queue, position, timeout

    def read(self) -> bytes:
        item = self._queue.get(self._timeout)
        if item is None:
            raise DataError("the queue of records is closed")
        value = to_host(item[self._position])
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, bytes):
            raise DataError("a record in the queue must be one string", got=describe(value))
        return value


@host_operator("CreateBlobsQueueDB", ignore=("key_blob_index",))
def create_blobs_queue_db(
    queue: Any, *, value_blob_index: int = 0, timeout_secs: float = 0.0
) -> QueueReader:
    """A reader for TensorProtosDBInput, whose records are strings taken from a queue."""
    width = blobs_queue(queue).width
    expect(0 <= value_blob_index < width, f"value_blob_index must be below {width}")
    return QueueReader(queue, value_blob_index, timeout_secs)
