"""Reading axes and indices, which ONNX lets count from the end."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, require


def integers(values: Any) -> list[int]:
    """A static input as Python integers."""
    return [int(value) for value in np.ravel(values)]


def integer(value: Any) -> int:
    expect(np.size(value) == 1, "one number was expected", got=f"shape {np.shape(value)}")
    return integers(value)[0]


def axis_in(axis: int, rank: int) -> int:
    expect(-rank <= axis < rank, "the axis is out of range", got=f"axis {axis} for rank {rank}")
    return axis % rank


def axes_in(axes: Any, rank: int) -> tuple[int, ...]:
    return tuple(axis_in(axis, rank) for axis in integers(axes))


def along(vector: Any, axis: int, rank: int) -> Any:
    """`vector`, shaped to broadcast along one axis of an array of that rank."""
    return vector.reshape([vector.size if at == axis else 1 for at in range(rank)])


def positions(indices: jax.Array, size: int) -> jax.Array:
    """Checks indices into an axis of `size` at their full width, and counts them from 0."""
    expect_integers(indices, "indices")
    expect(size > 0 or indices.size == 0, "an empty axis cannot be indexed")
    indices = jnp.asarray(indices)
    require(
        (indices >= -size) & (indices < size),
        "an index is out of range",
        got=f"'{{blob[indices]}}'[{{at}}] is {{index}}, outside [{-size}, {size})",
        index=indices,
    )
    # Indices that are out of range stay so, which gives NaN where nothing can raise.
    valid = jnp.where(indices < -size, size, jnp.minimum(indices, size)).astype(jnp.int32)
    return jnp.where(valid < 0, valid + size, valid)
