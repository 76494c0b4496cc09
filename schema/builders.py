"""Makes schemas from other descriptions, and compares them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from jaxnet.errors import BuildError
from jaxnet.schema.field import FIELD_SEPARATOR, Field, Scalar, as_field
from jaxnet.schema.metadata import Metadata
from jaxnet.schema.nested import List, ListWithEvicted, Map, Struct, Tuple

F = TypeVar("F", bound=Field)


def from_blob_list(schema: F, values: Iterable[Any], throw_on_type_mismatch: bool = False) -> F:
    """A record of `schema` that holds `values`: a blob or an array for each column."""
    require_field(schema)
    if not isinstance(values, Iterable):  # operators with one output return it bare
        values = [values]
    return schema.with_blobs(list(values), throw_on_type_mismatch)


def from_dtype(dtype: Any, _outer_shape: tuple[int, ...] = ()) -> Any:
    """The schema of a NumPy type. A structured type gives a struct."""
    dtype = np.dtype(dtype)
    base, shape = dtype.base, (*_outer_shape, *dtype.shape)
    if base.names is None:
        return Scalar((base, shape) if shape else base)
    return Struct(*[(name, from_dtype(base[name], shape)) for name in base.names])


def from_column_list(
    col_names: Sequence[str],
    col_types: Sequence[Any] | None = None,
    col_blobs: Sequence[Any] | None = None,
    col_metadata: Sequence[Metadata | None] | None = None,
) -> Any:
    """The schema whose `field_names()` are `col_names`, which may come in any order."""
    facts = [
        [None] * len(col_names) if f is None else f for f in (col_types, col_blobs, col_metadata)
    ]
    if any(len(fact) != len(col_names) for fact in facts):
        raise BuildError(
            f"each of the {len(col_names)} columns needs one type, blob and metadata",
            got=", ".join(str(len(fact)) for fact in facts),
        )
    if list(col_names) == [""]:
        return Scalar(*[fact[0] for fact in facts])
    tree: dict[str, Any] = {}
    for name, *column in zip(col_names, *facts):
        *outer, last = name.split(FIELD_SEPARATOR)
        node = tree
        for part in outer:
            node = node.setdefault(part, {}) if isinstance(node, dict) else node
        if not isinstance(node, dict) or last in node:
            raise BuildError(f"the column '{name}' clashes with another")
        node[last] = Scalar(*column)
    return _from_tree(tree)


def _from_tree(node: Any) -> Field:
    if isinstance(node, Scalar):
        return node
    parts = {name: _from_tree(child) for name, child in node.items()}
    if parts.keys() == {"lengths", "values"}:
        return List(parts["values"], parts["lengths"])
    if parts.keys() == {"lengths", "values", "_evicted_values"}:
        return ListWithEvicted(parts["values"], parts["lengths"], parts["_evicted_values"])
    if parts.keys() == {"lengths", "keys", "values"}:
        return Map(parts["keys"], parts["values"], lengths_blob=parts["lengths"])
    return Struct(*parts.items())


def as_record(value: Any) -> Any:
    """A field for a field, blob, array or type, or for a dict, list or tuple of such."""
    if isinstance(value, Field):
        return value
    if isinstance(value, dict):
        return Struct(*[(name, as_record(item)) for name, item in value.items()])
    if not isinstance(value, list | tuple):
        return as_field(value)
    if all(
        isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in value
    ):
        return as_record(dict(value)) if len(dict(value)) == len(value) else Struct(*value)
    return Tuple(*[as_record(item) for item in value])


def require_field(value: Any) -> None:
    if not isinstance(value, Field):
        raise BuildError(
            "a schema.Field is needed",
            got=f"{type(value).__name__} {value!r:.60}",
            fix="schema.as_record(value) makes one from blobs or arrays",
        )


def is_schema_subset(schema: Field, original_schema: Field) -> bool:
    """Whether `original_schema` has a column named as each of `schema`'s."""
    return set(schema.field_names()) <= set(original_schema.field_names())


def equal_schemas(
    schema: Field,
    original_schema: Field,
    check_field_names: bool = True,
    check_field_types: bool = True,
    check_field_metas: bool = False,
) -> bool:
    require_field(schema)
    require_field(original_schema)
    ours, theirs = schema, original_schema
    return (
        (not check_field_names or ours.field_names() == theirs.field_names())
        and (not check_field_types or ours.field_types() == theirs.field_types())
        and (not check_field_metas or ours.field_metadata() == theirs.field_metadata())
    )


def schema_check(schema: Any, previous: Field | None = None) -> Any:
    """`as_record(schema)`, which must have the names and types of `previous` if that is given."""
    record = as_record(schema)
    if previous is not None and not equal_schemas(record, previous):
        raise BuildError(f"the schema must be {previous!r}", got=repr(record))
    return record


def attach_metadata_to_scalars(field: Field, metadata: Metadata) -> None:
    for scalar in field.all_scalars():
        scalar.set_metadata(metadata)
