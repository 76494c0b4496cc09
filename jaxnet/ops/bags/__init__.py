"""Pooled table lookups, and the sparse update that goes with them."""

from jaxnet.ops.bags.native import kernel_status
from jaxnet.ops.bags.operators import (
    sparse_lengths_mean,
    sparse_lengths_sum,
    sparse_lengths_weighted_sum,
)

__all__ = [
    "kernel_status",
    "sparse_lengths_mean",
    "sparse_lengths_sum",
    "sparse_lengths_weighted_sum",
]
