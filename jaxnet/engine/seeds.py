"""Where the random operators of a running net get their keys."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

_lock = threading.Lock()
_generator = np.random.default_rng()


def set_seed(seed: int) -> None:
    """Makes the operators that have no seed of their own repeatable from here on."""
    global _generator
    _generator = np.random.default_rng(seed)


def key_data(seeds: Sequence[int | None], run: int) -> np.ndarray:
    """A key per operator. A seeded one gives the same sequence in each net that is created."""
    with _lock:
        keys = _generator.integers(1 << 32, size=(len(seeds), 2), dtype=np.uint32)
    for at, seed in enumerate(seeds):
        if seed is not None:
            keys[at] = seed & 0xFFFFFFFF, run & 0xFFFFFFFF
    return keys
