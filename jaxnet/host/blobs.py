"""What host operators share: a store with a folder, and checks on what a blob holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from jaxnet.engine import Store
from jaxnet.errors import OperatorError

T = TypeVar("T")


class RootedStore(Store):
    """A store that knows the folder in which its operators find files."""

    def __init__(
        self, parent: Store | None = None, forwarded: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(parent, forwarded)
        self.root_folder: str = root_folder_of(parent)


def root_folder_of(store: Store | None) -> str:
    return store.root_folder if isinstance(store, RootedStore) else "."


def path_in(store: Store, name: str, absolute_path: bool) -> str:
    return name if absolute_path else os.path.join(root_folder_of(store), name)


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{'strings' if value.dtype.hasobject else value.dtype} of shape {value.shape}"
    return "an empty blob" if value is None else f"a {type(value).__name__}"


def holding(value: Any, kind: type[T], maker: str = "") -> T:
    """`value`, which must be a `kind`. `maker` is the operator that makes one."""
    if not isinstance(value, kind):
        name = "tensor" if kind is np.ndarray else kind.__name__
        fix = f"pass the output of {maker}, and run that first" if maker else ""
        raise OperatorError(f"an input must be a {name}", got=describe(value), fix=fix)
    return value


def truth_of(condition: Any) -> bool:
    if holding(condition, np.ndarray).size != 1 or condition.dtype != np.bool_:
        raise OperatorError("the condition must be one bool", got=describe(condition))
    return bool(condition.item())
