"""Calls the kernels of kernels.cc, which trust the shapes and types that they are given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax


def can_take(dtype: Any, *arrays: Any) -> bool:
    """Whether they are all of that type, and of a size that is known and that 32 bits can count."""
    shapes = [x.shape for x in arrays]
    are_known = all(isinstance(size, int) for shape in shapes for size in shape)
    are_sized = are_known and all(0 < math.prod(shape) < 2**31 for shape in shapes)
    # Under a mesh, the results' types would have to say how they are spread.
    is_whole = jax.sharding.get_abstract_mesh().empty
    return are_sized and is_whole and all(x.dtype == dtype for x in arrays)


def call(
    name: str, results: Sequence[Any], *arrays: Any, in_place: bool = False, **attributes: Any
) -> Sequence[jax.Array]:
    """`results` has a shape and a type for each. `in_place`, the last overwrites the last array."""
    shapes = [jax.ShapeDtypeStruct(*result) for result in results]
    aliases = {len(arrays) - 1: len(shapes) - 1} if in_place else None
    kernel = jax.ffi.ffi_call(f"jaxnet_{name}", shapes, input_output_aliases=aliases)
    return kernel(*arrays, **attributes)
