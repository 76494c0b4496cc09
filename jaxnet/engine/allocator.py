"""Stops glibc from handing a step's scratch memory back to the system after every step.

XLA's CPU backend allocates its temporaries with malloc on each call. By default glibc unmaps them
on release, so each step faults in megabytes of fresh pages, which costs up to a tenth of its time.
"""

from __future__ import annotations

import ctypes
import functools
import os
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # mallopt's parameters
_MIB = 1 << 20


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    """None also if the user has tuned malloc, whose settings then stand."""
    tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" and not tuned else None


@functools.cache
def keep_scratch_memory() -> None:
    if libc := _glibc():
        libc.mallopt(_MMAP_THRESHOLD, 32 * _MIB)
        libc.mallopt(_TRIM_THRESHOLD, 128 * _MIB)
        libc.mallopt(_TOP_PAD, 64 * _MIB)


def release_free_memory() -> None:
    """The compiler leaves tens of megabytes behind."""
    if libc := _glibc():
        libc.malloc_trim(0)
