"""Fields made of other fields: structs, lists and maps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxnet.errors import BuildError
from jaxnet.ops.signature import nearest
from jaxnet.schema import reprs
from jaxnet.schema.field import FIELD_SEPARATOR, Field, Scalar, as_field
from jaxnet.schema.metadata import FieldTypeError


def _no_field(name: Any, known: Sequence[str]) -> str:
    hint = nearest(str(name), known) or f"the fields are {reprs.some(known) or 'none'}"
    return f"there is no field {name!r}; {hint}"


def _find(field: Field, path: str) -> Field:
    for name in path.split(FIELD_SEPARATOR):
        children = field.fields if isinstance(field, Struct) else dict(field._named_children())
        if name not in children:
            raise KeyError(_no_field(name, list(children)))
        field = children[name]
    return field


class Struct(Field):
    """Named fields with the same number of rows: `Struct(("label", np.float32), ...)`.

    A name such as `user:age` makes a struct within the struct. Fields are read as attributes, by
    name, by position, or several at once: `record["user", "label"]`.
    """

    fields: dict[str, Any]

    def __init__(self, *fields: tuple[str, Any]) -> None:
        children: dict[str, Field] = {}
        whole: set[str] = set()
        for pair in fields:
            path = _checked_path(pair)
            if len(path) == 1 and path[0] in whole:
                raise BuildError(f"two fields are named '{path[0]}'")
            if len(path) == 1:
                whole.add(path[0])
            field = as_field(pair[1])
            for name in reversed(path[1:]):
                field = _struct({name: field})
            _merge_into(children, path[0], field)
        self._adopt(list(children.items()))

    def _adopt(self, children: Sequence[tuple[str, Field]]) -> None:
        super()._adopt(children)
        self.__dict__["fields"] = dict(children)

    def _named_children(self) -> list[tuple[str, Field]]:
        return list(self.fields.items())

    def get_children(self) -> list[tuple[str, Any]]:
        return self._named_children()

    def get(self, item: str, default_value: Any = None) -> Any:
        return self[item] if item in self else default_value  # noqa: SIM401

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fields.values())

    def __contains__(self, item: str) -> bool:
        try:
            _find(self, item)
        except KeyError:
            return False
        return True

    def __getitem__(self, item: str | int | Sequence[str | int]) -> Any:
        if isinstance(item, str):
            return _find(self, item)
        if isinstance(item, int | np.integer):
            return list(self.fields.values())[item]
        order = list(self.fields)
        names = [key if isinstance(key, str) else order[key] for key in item]
        return Struct(*[(name, self[name]) for name in names])

    def __getattr__(self, item: str) -> Any:
        fields = self.__dict__.get("fields", {})  # absent while unpickling
        if item in fields:
            return fields[item]
        raise AttributeError(item if item.startswith("_") else _no_field(item, list(fields)))

    def __setattr__(self, key: str, value: Any) -> None:
        if "fields" in self.__dict__ and not key.startswith("_"):
            raise FieldTypeError(
                f"a struct cannot be changed, so '{key}' cannot be set",
                fix=f"make another: record + Struct(('{key}', field))",
            )
        super().__setattr__(key, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.fields]

    def __add__(self, other: Struct) -> Struct:
        """The fields of both. Structs of the same name are added in turn."""
        if not isinstance(other, Struct):
            return NotImplemented
        children = self.clone().fields
        for name, field in other.fields.items():
            _merge_into(children, name, field.clone())
        return _struct(children)

    def __sub__(self, other: Struct) -> Struct:
        """The fields that `other` lacks. A struct that this empties is left out."""
        if not isinstance(other, Struct):
            return NotImplemented
        children = self.clone().fields
        for name, theirs in other.fields.items():
            ours = children.get(name)
            if isinstance(ours, Struct) and isinstance(theirs, Struct):
                children[name] = ours - theirs
                if not children[name]:
                    del children[name]
            elif ours is not None:
                if type(ours) is not type(theirs):
                    kinds = f"a {type(ours).__name__} and a {type(theirs).__name__}"
                    raise FieldTypeError(f"the fields '{name}' are of different kinds", got=kinds)
                del children[name]
        return _struct(children)


def _checked_path(pair: Any) -> list[str]:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
        raise BuildError("a struct is made of (name, field) pairs", got=f"{pair!r:.80}")
    path = pair[0].split(FIELD_SEPARATOR)
    if "" in path:
        raise BuildError("the name of a field cannot be empty", got=repr(pair[0]))
    if "lengths" in path:
        raise BuildError(
            "a field of a struct cannot be named 'lengths', which marks a list",
            got=repr(pair[0]),
            fix="use schema.List, or another name",
        )
    return path


def _struct(children: dict[str, Any]) -> Struct:
    struct = Struct()
    struct._adopt(list(children.items()))
    return struct


def _merge_into(children: dict[str, Any], name: str, field: Field) -> None:
    known = children.setdefault(name, field)
    if known is field:
        return
    if not (isinstance(known, Struct) and isinstance(field, Struct)):
        raise FieldTypeError(
            f"two fields are named '{name}', and only structs can be merged",
            got=f"a {type(known).__name__} and a {type(field).__name__}",
        )
    children[name] = known + field


class List(Field):
    """Any number of items in each row, kept as the items end to end and a column of lengths.

    The items are `record.items`, or for structs their own fields: `record.keys`.
    """

    def __init__(self, values: Any, lengths_blob: Any = None) -> None:
        self._adopt([("lengths", _column(lengths_blob, np.int32)), ("values", as_field(values))])

    def _adopt(self, children: Sequence[tuple[str, Any]]) -> None:
        super()._adopt(children)
        self._children = dict(children)
        self.lengths: Scalar = self._children["lengths"]
        self._items: Any = self._children["values"]

    def _named_children(self) -> list[tuple[str, Field]]:
        return list(self._children.items())

    def __getitem__(self, item: str) -> Any:
        if not isinstance(item, str):
            raise FieldTypeError("a list's columns are 'lengths' and 'values'", got=repr(item))
        return _find(self, item)

    def __getattr__(self, item: str) -> Any:
        if item.startswith("_"):
            raise AttributeError(item)
        if isinstance(self._items, Struct):
            return getattr(self._items, item)
        if item in ("items", "value", "values"):
            return self._items
        raise AttributeError(_no_field(item, ["lengths", "items"]))


class ListWithEvicted(List):
    """A list of ids, with a column of the ids that were evicted from a hashed table."""

    def __init__(self, values: Any, lengths_blob: Any = None, evicted_values: Any = None) -> None:
        super().__init__(values, lengths_blob)
        evicted = _column(evicted_values, np.int64)
        self._adopt([*self._named_children(), ("_evicted_values", evicted)])

    @property
    def _evicted_values(self) -> Scalar:
        return self._children["_evicted_values"]


def _column(value: Any, dtype: type) -> Field:
    return value.clone() if isinstance(value, Field) else Scalar(dtype, value)


def Map(
    keys: Any,
    values: Any,
    keys_name: str = "keys",
    values_name: str = "values",
    lengths_blob: Any = None,
) -> List:
    """A list of key and value pairs."""
    return List(Struct((keys_name, keys), (values_name, values)), lengths_blob)


def MapWithEvicted(
    keys: Any,
    values: Any,
    keys_name: str = "keys",
    values_name: str = "values",
    lengths_blob: Any = None,
    evicted_values: Any = None,
) -> ListWithEvicted:
    pairs = Struct((keys_name, keys), (values_name, values))
    return ListWithEvicted(pairs, lengths_blob, evicted_values)


def NamedTuple(name_prefix: str, *fields: Any) -> Struct:
    """A struct whose fields are `<name_prefix>_0`, `<name_prefix>_1` and so on."""
    return Struct(*[(f"{name_prefix}_{at}", field) for at, field in enumerate(fields)])


def Tuple(*fields: Any) -> Struct:
    """A struct whose fields are `field_0`, `field_1` and so on."""
    return NamedTuple("field", *fields)


def RawTuple(num_fields: int, name_prefix: str = "field") -> Struct:
    """A tuple of scalars without types."""
    if not isinstance(num_fields, int | np.integer) or num_fields < 0:
        raise BuildError("num_fields must be a count", got=repr(num_fields))
    return NamedTuple(name_prefix, *[np.void] * num_fields)
