"""What a net needs of a record. `jaxnet.schema` has the real ones, and imports this room."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from jaxnet.core.blob_reference import BlobReference
from jaxnet.errors import BuildError


class Record(Protocol):
    def has_blobs(self) -> bool: ...
    def field_names(self) -> list[str]: ...
    def field_blobs(self) -> list[Any]: ...
    def with_blobs(self, blobs: list[Any]) -> Any: ...


# `jaxnet.schema` puts `from_column_list` here.
column_list_readers: list[Callable[..., Record]] = []


def record_of_prefixed(names: Iterable[str], prefix: str) -> Any:
    """The record that blobs named `<prefix><field>` spell out, or None if there are none."""
    blobs = [name for name in names if name.startswith(prefix)]
    if not blobs:
        return None
    if not column_list_readers:
        raise BuildError("records need jaxnet.schema", fix="import jaxnet.schema first")
    columns = [name.removeprefix(prefix) for name in blobs]
    return column_list_readers[0](columns, col_blobs=[BlobReference(name) for name in blobs])
