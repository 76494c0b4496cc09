"""Small tools for lists of operators."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxnet import core, origins
from jaxnet.core.dataflow import external_blobs
from jaxnet.errors import BuildError

_GIVEN_FILLS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
}


def beside(blob: Any, suffix: str) -> core.BlobReference:
    """A blob named after another, whatever the current name scope."""
    return core.BlobReference(f"{blob}{suffix}")


def unmet_inputs(ops: Iterable[Any]) -> list[str]:
    """The blobs that `ops` read before writing them, in order."""
    return external_blobs(ops)[0]


@contextlib.contextmanager
def attributed(line: str, *nets: core.Net) -> Iterator[None]:
    """Errors in the operators that the block adds will name `line` of the user's program."""
    counts = [len(net.Proto().op) for net in nets]
    yield
    for net, count in zip(nets, counts):
        for op in net.Proto().op[count:]:
            origins.remember(op, line)


def given_fill(array: ArrayLike, dtype: DTypeLike | None = None) -> tuple[str, dict[str, Any]]:
    """The operator and arguments that produce `array`."""
    values = np.asarray(array, dtype)
    arguments: dict[str, Any] = {"shape": list(values.shape), "values": values.ravel().tolist()}
    if values.dtype.kind in "OSU":
        return "GivenTensorStringFill", arguments
    if values.dtype.name not in _GIVEN_FILLS:
        raise BuildError(
            f"No operator makes a constant of type {values.dtype}.",
            fix=f"pass a dtype: one of {', '.join(_GIVEN_FILLS)}",
        )
    return _GIVEN_FILLS[values.dtype.name], arguments
