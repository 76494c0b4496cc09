"""Operators that run in Python between compiled programs. Importing this registers them."""

from jaxnet.host import (
    control,
    databases,
    diagnostics,
    flow,
    indexes,
    python_calls,
    saving,
    statistics,
    strings,
    synchronization,
)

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
