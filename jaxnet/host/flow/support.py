"""What several of this package's operators need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnet.engine import HostContext, to_host
from jaxnet.engine.seeds import key_data
from jaxnet.errors import OperatorError
from jaxnet.ops.checks import expect


def _flag(value: bool) -> np.ndarray:
    flag = np.array(value)
    flag.flags.writeable = False
    return flag


FLAGS = (_flag(False), _flag(True))  # indexed by a bool


def on_host(values: Sequence[Any]) -> Sequence[Any]:
    """For a `raw` operator, which changes none of them."""
    for value in values:
        if type(value) is not np.ndarray:
            return [x if type(x) is np.ndarray else to_host(x) for x in values]
    return values


def with_rows(value: Any, name: str) -> np.ndarray:
    if not isinstance(value, np.ndarray) or value.ndim == 0:
        got = "an empty blob" if value is None else f"{value!r:.60}"
        raise OperatorError(f"{name} must be a tensor with rows", got=got)
    return value


def check_same_rows(first: np.ndarray, other: np.ndarray) -> None:
    if first.dtype != other.dtype or first.shape[1:] != other.shape[1:]:
        raise OperatorError(
            "rows of different types or shapes cannot be joined",
            got=f"{first.dtype}{list(first.shape[1:])} and {other.dtype}{list(other.shape[1:])}",
        )


def joined(parts: Sequence[Any]) -> np.ndarray:
    """The rows of all `parts`. Unlike NumPy, never converts one type to another."""
    arrays = [with_rows(to_host(part), "each part") for part in parts]
    arrays = [array for array in arrays if len(array)] or arrays[:1]
    for array in arrays[1:]:
        check_same_rows(arrays[0], array)
    return np.concatenate(arrays)


def update_in_place(context: HostContext, change: Callable[..., Sequence[Any]]) -> None:
    """Replaces the operator's outputs by `change(*outputs)`, in one step among threads.

    The inputs that the engine read may be out of date by now, so the blobs are read again.
    """
    names = context.state.get("outputs")
    if names is None:
        names = list(context.op.output)
        apart = [name for name in names if name not in context.op.input]
        expect(not apart, "the outputs must be inputs too: it works in place", got=str(apart))
        context.state["outputs"] = names
    store = context.store
    with store.lock:
        store.write(zip(names, change(*on_host(store.read(names)))))


def generator(context: HostContext, default_seed: int | None = None) -> np.random.Generator:
    """The operator's random numbers, which follow its `random_seed` or else the engine's."""
    if "generator" not in context.state:
        option = context.op.device_option
        seed = option.random_seed if option.HasField("random_seed") else default_seed
        context.state["generator"] = np.random.default_rng(key_data([seed], 0)[0])
    return context.state["generator"]
