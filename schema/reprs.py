"""Short text for fields, so that a record of a thousand columns still fits a screen."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

_WIDTH = 88
_MOST_PARTS = 24


def _elided(parts: Sequence[str], most: int) -> list[str]:
    if len(parts) <= most:
        return list(parts)
    return [*parts[: most - 2], f"... {len(parts) - most + 1} more", parts[-1]]


def some(names: Sequence[str]) -> str:
    """The first few names and the last, for an error message."""
    return ", ".join(_elided([repr(name) for name in names], 8))


def call(name: str, parts: Sequence[str]) -> str:
    """`name(parts)`, on one line if that fits and with a line for each part if not."""
    parts = _elided(parts, _MOST_PARTS)
    line = f"{name}({', '.join(parts)})"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    return f"{name}(\n" + textwrap.indent("".join(f"{part},\n" for part in parts), "  ") + ")"


def _element(dtype: np.dtype) -> str:
    return {"U": "str", "S": "bytes"}.get(dtype.base.kind, dtype.base.name)


def type_name(dtype: np.dtype) -> str:
    """Such as `float32[3]`, or nothing for a field without a type."""
    shape = str(list(dtype.shape)) if dtype.shape else ""
    return "" if dtype == np.void else _element(dtype) + shape


def scalar(name: str, dtype: np.dtype, blob: Any, metadata: Any) -> str:
    parts = [kind] if (kind := type_name(dtype)) else []
    if isinstance(blob, np.ndarray):
        small = blob.size <= 6 and len(text := repr(blob.tolist())) <= 50
        parts.append(text if small else f"<{_element(blob.dtype)}{list(blob.shape)}>")
    elif blob is not None:
        parts.append(f"blob={str(blob)!r}")
    if metadata is not None:
        facts = metadata._asdict().items()
        parts += [f"{key}={textwrap.shorten(repr(v), 60)}" for key, v in facts if v is not None]
    return f"{name}({', '.join(parts)})"
