"""How a set of named arrays lies in a model folder: one safetensors file."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from jaxnet.layers.ranking.folder import Content, Folder

Arrays = dict[str, Any]


def files_for(name: str, arrays: Mapping[str, Any]) -> dict[str, Content]:
    """The files that store `arrays` as the set `name`, for `folder.write`."""
    return {f"{name}.safetensors": functools.partial(_write, arrays)}


def read(folder: Folder, name: str) -> Arrays:
    """The set `name`, as NumPy arrays."""
    try:
        return load_file(folder.file(f"{name}.safetensors"))
    except SafetensorError as error:
        raise ValueError(str(error)) from None


def _write(arrays: Mapping[str, Any], path: Path) -> None:
    # safetensors makes its file private; an empty one shows the mode that the umask gives.
    path.touch()
    mode = path.stat().st_mode
    try:
        # It also writes wrong data for arrays that are not in C order.
        save_file({name: np.asarray(x, order="C") for name, x in arrays.items()}, path)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    path.chmod(mode)
