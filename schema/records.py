"""Gives records blobs in a net, and moves their values into and out of a workspace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from jaxnet import workspace
from jaxnet.core import BlobReference, Net
from jaxnet.core.scope import CurrentDeviceScope
from jaxnet.errors import BuildError
from jaxnet.schema import reprs
from jaxnet.schema.builders import require_field
from jaxnet.schema.field import UNTYPED, Field
from jaxnet.schema.metadata import data_type_for_dtype
from jaxnet.schema.values import as_column
from jaxnet.workspace.instance import device_of

F = TypeVar("F", bound=Field)


def _blobs(record: Field) -> list[BlobReference]:
    require_field(record)
    blobs = [scalar._blob for scalar in record._scalars]
    for scalar, blob in zip(record._scalars, blobs):
        if not isinstance(blob, BlobReference):
            raise BuildError(
                f"{scalar._label()} must hold a blob",
                got="nothing" if blob is None else "an array",
                fix="use the record that NewRecord(net, schema) returns",
            )
    return blobs


def NewRecord(net: Net, schema: F) -> F:
    """A record of `schema` with a new blob name for each column. It adds no operators."""
    require_field(schema)
    names = schema.field_names()
    return schema.with_blobs([net.NextScopedBlob(name or "unnamed_scalar") for name in names])


def ConstRecord(net: Net, array_record: F) -> F:
    """A record of blobs that `net` fills with the arrays of `array_record`."""
    record = NewRecord(net, array_record)
    for blob, array in zip(record.field_blobs(), array_record.field_blobs()):
        net.Const(array, blob)
    return record


def InitEmptyRecord(net: Net, schema_or_record: F, enforce_types: bool = False) -> F:
    """Makes `net` fill the record's blobs, or new ones, with no rows.

    A column without a type becomes float32, or with `enforce_types` is an error.
    """
    require_field(schema_or_record)
    record = schema_or_record
    if not all(isinstance(scalar._blob, BlobReference) for scalar in record._scalars):
        record = NewRecord(net, record)
    for scalar in record._scalars:
        dtype = scalar.dtype
        if dtype == UNTYPED and not enforce_types:
            dtype = np.dtype(np.float32)
        code = data_type_for_dtype(dtype)
        net.ConstantFill([], scalar(), shape=[0, *dtype.shape], dtype=code)
    return record


def FeedRecord(blob_record: Field, arrays: Field | Sequence[Any], ws: Any = None) -> None:
    """Feeds the record's blobs from a record of arrays, or a list with an array for each column.

    Arrays are fed as they are; plain lists get the column's type. Columns of a record are matched
    by name if both records have the same names, and by position if not.
    """
    blobs = _blobs(blob_record)
    if isinstance(arrays, Field):
        arrays = _in_order(arrays, blob_record.field_names())
    blob_record._check_width(len(arrays))
    if set(map(type, arrays)) != {np.ndarray}:
        arrays = [
            array if hasattr(array, "dtype") else as_column(array, scalar.dtype, scalar._label)
            for scalar, array in zip(blob_record._scalars, arrays)
        ]
    feed = (workspace.C.Workspace.current if ws is None else ws).store.feed
    option = CurrentDeviceScope()
    device = option and device_of(option)
    for blob, array in zip(blobs, arrays):
        feed(blob._name, array, device)


def _in_order(record: Field, names: list[str]) -> list[Any]:
    columns = dict(zip(record.field_names(), record.field_blobs()))
    blobs = [name for name, column in columns.items() if isinstance(column, BlobReference)]
    if blobs:
        raise BuildError("the record to feed must hold arrays", got=f"blobs in {reprs.some(blobs)}")
    return [columns[name] for name in (names if columns.keys() == set(names) else columns)]


def FetchRecord(blob_record: F, ws: Any = None, throw_on_type_mismatch: bool = False) -> F:
    """A record of the arrays that the record's blobs hold, converted to its types."""
    fetch = workspace.FetchBlob if ws is None else ws.fetch_blob
    arrays = [fetch(str(blob)) for blob in _blobs(blob_record)]
    return blob_record.with_blobs(arrays, throw_on_type_mismatch)
