"""What a created net remembers from run to run."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import numpy as np


@dataclasses.dataclass
class RunState:
    net: str
    runs: int = 0
    hosts: dict[int, dict[Any, Any]] = dataclasses.field(default_factory=dict)
    fed: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    lengths_seen: dict[str, set[int]] = dataclasses.field(default_factory=dict)
    waiting: dict[Any, Any] = dataclasses.field(default_factory=dict)  # see merging.py
    in_flight: jax.Array | None = None  # an output of the latest step, to wait on
