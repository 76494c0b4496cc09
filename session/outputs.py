"""The results of a task, which can be fetched once a session has run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jaxnet import schema
from jaxnet.errors import BuildError, RunError

Fetch = Callable[[Any], Any]


class TaskOutput:
    """A blob, a list of blobs or a record. `fetch` gives arrays in the same form."""

    def __init__(self, names: Any) -> None:
        self._schema = names if isinstance(names, schema.Field) else None
        self._is_single = self._schema is None and not isinstance(names, list | tuple)
        blobs = [names] if self._is_single else names
        self.names: list[Any] = list(blobs) if self._schema is None else names.field_blobs()
        self._values: list[Any] | None = None
        self._fetch: Fetch | None = None

    def set(self, values: Sequence[Any], _fetch_func: Fetch | None = None) -> None:
        if len(values) != len(self.names):
            raise BuildError(f"the output has {len(self.names)} blobs", got=f"{len(values)} values")
        self._values, self._fetch = list(values), _fetch_func

    def _shaped(self, convert: Fetch) -> Any:
        if self._values is None:
            raise RunError("the task has no output yet", fix="run it in a session first")
        values = [convert(value) for value in self._values]
        if self._schema is not None:
            return schema.from_blob_list(self._schema, values)
        return values[0] if self._is_single else values

    def get(self) -> Any:
        """The blobs that hold the output in the session's workspace."""
        return self._shaped(lambda blob: blob)

    def fetch(self) -> Any:
        return self._shaped(self._fetch or (lambda value: value))

    def __repr__(self) -> str:
        return f"TaskOutput(names={self.names}, values={self._values})"


class TaskOutputList:
    def __init__(self, outputs: Sequence[TaskOutput] | None = None) -> None:
        self.outputs = list(outputs or [])

    def names(self) -> list[Any]:
        return [name for output in self.outputs for name in output.names]

    def set_values(self, values: Sequence[Any], _fetch_func: Fetch | None = None) -> None:
        start = 0
        for output in self.outputs:
            output.set(values[start : start + len(output.names)], _fetch_func)
            start += len(output.names)

    def __repr__(self) -> str:
        return f"TaskOutputList(outputs={self.outputs})"
