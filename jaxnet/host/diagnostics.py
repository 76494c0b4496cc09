"""Operators that print, fail or free memory."""

from __future__ import annotations

import os
import sys
from typing import Any

import numpy as np

from jaxnet.engine import HostContext, arguments_of, host_operator
from jaxnet.errors import OperatorError
from jaxnet.host.blobs import describe, holding, path_in
from jaxnet.ops.checks import expect


def _report(line: str, context: HostContext, extension: str | None) -> None:
    """Writes to standard error, or to the input's own file, which a new net starts afresh."""
    if extension is None:
        print(line, file=sys.stderr)
        return
    path = path_in(context.store, context.op.input[0].lstrip("/") + extension, absolute_path=False)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a" if context.state.get("opened") else "w", encoding="utf-8") as file:
        print(line, file=file)
    context.state["opened"] = True


@host_operator("Print")
def print_blob(
    x: Any, *, to_file: bool = False, limit: int = 0, every_n: int = 1, context: HostContext
) -> None:
    """Prints up to `limit` elements (0: a thousand), or appends them to `<blob>.log`."""
    expect(every_n > 0, "every_n must be positive", got=str(every_n))
    context.state["runs"] = runs = context.state.get("runs", -1) + 1
    if runs % every_n == 0:
        line = f"{context.op.input[0]}: {describe(x)}"
        if isinstance(x, np.ndarray | bytes):
            items = [x] if isinstance(x, bytes) else x.ravel()[: limit or 1000]
            texts = (i.decode(errors="replace") if isinstance(i, bytes) else str(i) for i in items)
            line += f": {', '.join(texts)}"
        _report(line, context, ".log" if to_file else None)


@host_operator("Summarize", when=lambda op: bool(arguments_of(op).get("to_file")))
def summarize(x: np.ndarray, *, to_file: bool = False, context: HostContext) -> np.ndarray:
    """The minimum, maximum, mean and sample deviation, also appended to `<blob>.summary`."""
    expect(holding(x, np.ndarray).size, "there is nothing to summarize")
    deviation = x.std(dtype=np.float64, ddof=1) if x.size > 1 else 0
    summary = np.array([x.min(), x.max(), x.mean(dtype=np.float64), deviation], np.float32)
    if to_file:
        _report(" ".join(map(str, summary)), context, ".summary")
    return summary


@host_operator("Assert")
def assert_all(x: np.ndarray, *, error_msg: str = "") -> None:
    """Fails unless every element is true."""
    if len(false := np.flatnonzero(np.logical_not(holding(x, np.ndarray)))):
        raise OperatorError(error_msg or "the assertion failed", got=f"element {false[0]} is false")


@host_operator("ThrowException", "Fail")
def throw_exception(*, message: str = "the net asked to fail") -> None:
    """Fails."""
    raise OperatorError(message)


@host_operator("Free", raw=True)
def free(*blobs: Any, num_outputs: int) -> tuple[None, ...]:
    """Empties the blobs."""
    return (None,) * num_outputs
