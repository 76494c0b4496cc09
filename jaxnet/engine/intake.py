"""Brings ragged inputs to the few shapes that programs are compiled for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine.lookups import PackedIds
from jaxnet.ops.bags import native
from jaxnet.ops.bags.layout import Bags
from jaxnet.ops.padding import Padded, capacity_for

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def shared_capacities(counts: Sequence[int]) -> list[int]:
    """Inputs of like length share a capacity, so that each does not cross rungs on its own."""
    capacities, current = [0] * len(counts), 0
    for at in sorted(range(len(counts)), key=counts.__getitem__, reverse=True):
        if not current or counts[at] * 8 <= current:
            current = capacity_for(counts[at])
        capacities[at] = current
    return capacities


def pad_all(arrays: Sequence[np.ndarray]) -> list[Padded]:
    capacities = shared_capacities([len(array) for array in arrays])
    return [Padded.of(array, capacity) for array, capacity in zip(arrays, capacities)]


def pack(ids: Sequence[Any], lengths: Sequence[Any], dtype: Any = None) -> Bags | None:
    """None unless all are integer vectors for one batch. Their operators then say what is wrong."""
    try:
        table = np.array(lengths)
        kinds = {(feature.dtype, feature.ndim) for feature in ids}
    except (ValueError, AttributeError):
        return None
    if table.ndim != 2 or not table.size or not kinds <= {(_INT32, 1), (_INT64, 1)}:
        return None
    if table.dtype != _INT32:
        if table.dtype.kind not in "iu" or not np.array_equal(table, table.astype(_INT32)):
            return None
        table = table.astype(_INT32)
    bags = Bags.pack(ids, table, dtype or (_INT64 if (_INT64, 1) in kinds else _INT32))
    return bags if native.available() and jax.default_backend() == "cpu" else bags.with_windows()


def unpacked(bags: Bags, features: Sequence[tuple[str, str]], rows: Any = None) -> dict[str, Any]:
    """The blobs that `bags` stands for while tracing. `rows` counts a padded batch's real rows."""
    blobs: dict[str, Any] = {}
    bags = jax.tree.map(jnp.asarray, bags)
    for at, (ids, lengths) in enumerate(features):
        blobs[ids] = PackedIds(bags, at)
        blobs[lengths] = bags.lengths[at] if rows is None else Padded(bags.lengths[at], rows)
    return blobs
