"""Calls the loops of loops.cc, where they were built. They trust the types that they are given."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from jaxnet import _native


def available() -> bool:
    return hasattr(_native.library(), "jaxnet_scale_logs")


def run(name: str, *arguments: Any) -> None:
    """Takes whole numbers, NumPy arrays in C order, and Arrow arrays without children.

    An Arrow array stands for its buffers, its offset and its length.
    """
    flat: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            flat.append(ctypes.c_void_p(argument.ctypes.data))
        elif isinstance(argument, pa.Array):
            flat += [ctypes.c_void_p(b if b is None else b.address) for b in argument.buffers()]
            flat += [ctypes.c_int64(argument.offset), ctypes.c_int64(len(argument))]
        else:
            flat.append(ctypes.c_int64(argument))
    getattr(_native.library(), f"jaxnet_{name}")(*flat)
