"""Operators as pure `jax.numpy` functions, for use in nets or under `jit`, `grad` and `vmap`."""

from jaxnet.ops import bags, dense, ragged
from jaxnet.ops.bags import *
from jaxnet.ops.checks import checked, expect, raise_if_failed, require
from jaxnet.ops.dense import *
from jaxnet.ops.padding import ELEMENTWISE, Padded, capacity_for, counted, rowwise
from jaxnet.ops.ragged import *
from jaxnet.ops.registry import Lookup, Scatter, operator

__all__ = [
    "ELEMENTWISE",
    "Lookup",
    "Padded",
    "Scatter",
    "capacity_for",
    "checked",
    "counted",
    "expect",
    "operator",
    "raise_if_failed",
    "require",
    "rowwise",
]
__all__ += bags.__all__
__all__ += dense.__all__
__all__ += ragged.__all__
