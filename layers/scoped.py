"""Settings that hold within a `with` block, and only in the thread that entered it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Mapping
from typing import Any

__all__ = ["Scoped"]


class Scoped:
    """A mapping that nested blocks extend."""

    def __init__(self, name: str) -> None:
        self._entries = contextvars.ContextVar[Mapping[str, Any]](name)

    def get(self) -> Mapping[str, Any]:
        return self._entries.get({})

    @contextlib.contextmanager
    def extended(self, entries: Mapping[str, Any]) -> Iterator[None]:
        token = self._entries.set({**self.get(), **entries})
        try:
            yield
        finally:
            self._entries.reset(token)
