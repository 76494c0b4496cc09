"""Operators that run in Python between compiled programs. Importing this registers them."""

import contextlib

from jaxnet.host import (
    control,
    databases,
    diagnostics,
    indexes,
    python_calls,
    saving,
    statistics,
    strings,
    synchronization,
)

with contextlib.suppress(ImportError):
    from jaxnet.host import flow

__all__ = [
    "control",
    "databases",
    "diagnostics",
    "flow",
    "indexes",
    "python_calls",
    "saving",
    "statistics",
    "strings",
    "synchronization",
]
