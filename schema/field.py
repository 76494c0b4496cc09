"""What all fields share, and the scalar: a field of one column."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxnet.core import BlobReference
from jaxnet.errors import BuildError
from jaxnet.schema import reprs
from jaxnet.schema.metadata import FieldTypeError, Metadata
from jaxnet.schema.values import as_column

FIELD_SEPARATOR = ":"
UNTYPED = np.dtype(np.void)


class Field:
    """A tree whose leaves are columns. With a blob or an array in each leaf, it is a record.

    The shape of the tree never changes; the values and metadata of its leaves may.
    """

    def __init__(self, children: Sequence[Field]) -> None:
        self._parent: tuple[Field | None, int] = (None, 0)
        self._scalars: list[Scalar] = [s for child in children for s in child._scalars]
        widths = (len(child._scalars) for child in children)
        self._field_offsets = list(itertools.accumulate(widths, initial=0))
        for position, child in enumerate(children):
            child._parent = (self, position)

    def _named_children(self) -> list[tuple[str, Field]]:
        return []

    def _adopt(self, children: Sequence[tuple[str, Field]]) -> None:
        """Makes `children`, which nothing else holds, the children of this field."""
        Field.__init__(self, [child for _, child in children])

    def _shell(self) -> Self:
        # No constructor is called, because that of a subclass may take anything.
        shell = object.__new__(type(self))
        shell.__dict__.update(self.__dict__)
        return shell

    def field_names(self) -> list[str]:
        """The name of each column, such as `clicks:lengths`."""
        return [
            f"{name}{FIELD_SEPARATOR}{inner}" if inner else name
            for name, child in self._named_children()
            for inner in child.field_names()
        ]

    def field_types(self) -> list[np.dtype]:
        """The type of each column; its `shape` is that of one row."""
        return [scalar.dtype for scalar in self._scalars]

    def field_metadata(self) -> list[Metadata | None]:
        return [scalar._metadata for scalar in self._scalars]

    def field_blobs(self) -> list[Any]:
        """The blob or array of each column."""
        return [scalar.get() for scalar in self._scalars]

    def all_scalars(self) -> list[Scalar]:
        return list(self._scalars)

    def has_blobs(self) -> bool:
        return all(scalar._blob is not None for scalar in self._scalars)

    def clone(self, keep_blobs: bool = True) -> Self:
        twin = self._shell()
        twin._adopt([(name, child.clone(keep_blobs)) for name, child in self._named_children()])
        return twin

    def clone_schema(self) -> Self:
        return self.clone(keep_blobs=False)

    def with_blobs(self, values: Sequence[Any], throw_on_type_mismatch: bool = False) -> Self:
        """A copy that holds `values`: a blob or an array for each column."""
        self._check_width(len(values))
        record = self.clone_schema()
        for scalar, value in zip(record._scalars, values):
            scalar.set_value(value, throw_on_type_mismatch)
        return record

    def _check_width(self, count: int) -> None:
        if count != len(self._scalars):
            raise BuildError(
                f"the record has {len(self._scalars)} columns",
                got=f"{count} values",
                fix=f"give one for each of {reprs.some(self.field_names())}",
            )

    def _first_column(self) -> int:
        parent, position = self._parent
        return 0 if parent is None else parent._first_column() + parent._field_offsets[position]

    def _path(self) -> str:
        parent, position = self._parent
        if parent is None or not (siblings := parent._named_children()):
            return ""
        return FIELD_SEPARATOR.join(filter(None, [parent._path(), siblings[position][0]]))

    def slice(self) -> slice:
        """Where this field's columns lie among those of the outermost field that holds it."""
        first = self._first_column()
        return slice(first, first + len(self._scalars))

    def __eq__(self, other: object) -> bool:
        """Compares names, types and metadata, but not values."""
        if not isinstance(other, Field):
            return NotImplemented
        return (
            self.field_names() == other.field_names()
            and self.field_types() == other.field_types()
            and self.field_metadata() == other.field_metadata()
        )

    def __repr__(self) -> str:
        parts = [f"{name}={child!r}" for name, child in self._named_children()]
        return reprs.call(type(self).__name__, parts)

    def _repr_html_(self) -> str:
        from jaxnet.schema.view import field_view

        return field_view(self)


class Scalar(Field):
    """One column. `Scalar((np.float32, 3))` has three floats in each row."""

    def __init__(
        self, dtype: Any = None, blob: Any = None, metadata: Metadata | None = None
    ) -> None:
        self._adopt([])
        self._metadata: Metadata | None = None
        self._blob: Any = None
        self.set(dtype, blob, metadata)

    def _adopt(self, children: Sequence[tuple[str, Field]]) -> None:
        self._parent, self._scalars, self._field_offsets = (None, 0), [self], [0]

    def clone(self, keep_blobs: bool = True) -> Self:
        twin = super().clone()
        if not keep_blobs:
            twin._blob, twin.dtype = None, self._declared
        return twin

    def field_names(self) -> list[str]:
        return [""]

    def field_type(self) -> np.dtype:
        return self.dtype

    def id(self) -> int:
        """The position of this column in the outermost field that holds it."""
        return self._first_column()

    def get(self) -> Any:
        """The blob or array that the field holds."""
        if self._blob is None:
            raise BuildError(
                f"{self._label()} holds no blob or array",
                fix="make a record of the schema with NewRecord(net, schema) or from_blob_list",
            )
        return self._blob

    def __call__(self) -> Any:
        return self.get()

    @property
    def metadata(self) -> Metadata | None:
        return self._metadata

    def set_metadata(self, value: Metadata) -> None:
        if not isinstance(value, Metadata):
            raise BuildError("metadata must be a schema.Metadata", got=f"{value!r:.80}")
        self._check_limit(value, self.dtype)
        self._metadata = value

    def set_type(self, dtype: Any) -> None:
        declared = _as_dtype(dtype)
        self._check_limit(self._metadata, declared)
        self._declared: np.dtype = declared
        self.dtype: np.dtype = declared

    def set_value(
        self, blob: Any, throw_on_type_mismatch: bool = False, unsafe: bool = False
    ) -> None:
        """Holds `blob`, or an array converted to the field's type. `unsafe` has no effect."""
        dtype = self._declared
        if blob is not None and not isinstance(blob, BlobReference):
            if throw_on_type_mismatch and isinstance(blob, np.ndarray):
                self._check_type(blob)
            blob = as_column(blob, dtype, self._label)
            if blob.ndim > 1 and dtype.base.kind in "biuf":
                dtype = np.dtype((dtype.base, blob.shape[1:]))
        self._blob, self.dtype = blob, dtype

    def set(
        self,
        dtype: Any = None,
        blob: Any = None,
        metadata: Metadata | None = None,
        unsafe: bool = False,
    ) -> None:
        """Replaces the type and the value, and the metadata if some is given."""
        if metadata is not None:
            self._metadata = None
        self.set_type(dtype)
        self.set_value(blob)
        if metadata is not None:
            self.set_metadata(metadata)

    def _label(self) -> str:
        path = self._path()
        return f"field '{path}'" if path else "the field"

    def _check_type(self, array: np.ndarray) -> None:
        base = self._declared.base
        both_text = base.kind in "USO" and array.dtype.kind in "USO"
        if base != UNTYPED and base != array.dtype and not both_text:
            raise BuildError(f"{self._label()} must hold {base}", got=str(array.dtype))

    def _check_limit(self, metadata: Metadata | None, dtype: np.dtype) -> None:
        limited = metadata is not None and metadata.categorical_limit is not None
        if limited and dtype.base.kind not in "iuV":
            raise BuildError(
                "only a field of integers can have a categorical_limit",
                got=f"{self._label()} holds {dtype.base}",
            )

    def __repr__(self) -> str:
        return reprs.scalar(type(self).__name__, self.dtype, self._blob, self._metadata)


def _as_dtype(dtype: Any) -> np.dtype:
    if dtype is None:
        return UNTYPED
    if isinstance(dtype, tuple) and len(dtype) == 2:
        base: np.dtype = np.dtype(dtype[0])
        shape = dtype[1]
        if base == UNTYPED:
            raise FieldTypeError("a field with a shape needs an element type", got=repr(dtype))
        if base.kind in "US":  # NumPy would read the shape as the length of the strings
            base = np.dtype(object)
        return np.dtype((base, (shape,) if isinstance(shape, int | np.integer) else tuple(shape)))
    return np.dtype(dtype)


def as_field(value: Any) -> Field:
    """A field of its own for `value`: a field, a type, a blob or an array."""
    if isinstance(value, Field):
        return value.clone()
    if isinstance(value, type | np.dtype | tuple):
        return Scalar(value)
    return Scalar(blob=value)
