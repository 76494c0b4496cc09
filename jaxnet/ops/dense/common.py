"""What the dense families share: axes, matrices, precision and aligned rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_floats, require_same_rows
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, masked, resized, with_rows_of

F = TypeVar("F", bound=Callable[..., Any])
Order: TypeAlias = Literal["NCHW", "NHWC"]


def described(function: F, name: str, doc: str, module: str) -> F:
    """Gives a function made from a table the name and docstring of a written one."""
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, module
    return function


def axis_in(axis: int, rank: int, name: str = "axis") -> int:
    """`axis` counted from the front."""
    expect(-rank <= axis < rank, f"'{name}' is out of range", got=f"{axis}, for rank {rank}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int, name: str = "axes") -> tuple[int, ...]:
    """`axes` counted from the front, sorted and without repeats."""
    return tuple(sorted({axis_in(axis, rank, name) for axis in axes}))


def spares_rows(x: Rows, axis: int) -> bool:
    """Whether working along `axis` of `x`, or from it on, keeps the rows apart."""
    return x.ndim > 0 and axis not in (0, -x.ndim)


def as_matrix(x: jax.Array, axis: int, name: str = "axis") -> jax.Array:
    """Merges the axes before `axis`, and those from it on."""
    axis = axis if axis == x.ndim else axis_in(axis, x.ndim, name)
    return jnp.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def widened(x: jax.Array) -> jax.Array:
    """Half precision as float32, in which sums are accumulated."""
    is_half = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4
    return jnp.asarray(x, jnp.float32 if is_half else None)


def divided(total: jax.Array, count: Any) -> jax.Array:
    """A mean from its sum: 0 for a mean of nothing, and rounded towards zero for integers."""
    divisor = jnp.asarray(max(count, 1) if isinstance(count, int) else jnp.maximum(count, 1))
    return jax.lax.div(total, divisor.astype(total.dtype))


def true_shape(x: Rows) -> tuple[Any, ...]:
    """The shape of `x` without its padding, so the first entry may be traced."""
    return (count_of(x), *x.shape[1:]) if x.ndim else ()


def sizes_array(sizes: Sequence[Any], dtype: type = np.int64) -> Any:
    """Sizes as a vector: NumPy's if all are known, so that nets can fold it."""
    if all(isinstance(size, int) for size in sizes):
        return np.array(sizes, usable(dtype))
    return jnp.stack([jnp.asarray(size, usable(dtype)) for size in sizes])


def integers_of(values: Any, name: str) -> tuple[int, ...]:
    """The entries of an input or argument that decides a shape."""
    expect(
        not isinstance(values, jax.core.Tracer),
        f"{name} decides a shape, so it cannot be traced",
        fix="pass a NumPy array or a tuple",
    )
    array = np.asarray(values)
    is_integer = array.size == 0 or array.dtype.kind in "iu"
    got = f"{array.dtype} of shape {array.shape}"
    expect(is_integer and array.ndim <= 1, f"{name} must be a vector of integers", got=got)
    return tuple(int(value) for value in array.ravel())


def scalar_of(x: Any, name: str) -> jax.Array:
    """An input of one element, as a scalar."""
    expect(np.size(x) == 1, f"{name} must have one element", got=f"shape {np.shape(x)}")
    return jnp.reshape(x, ())


def expect_shape(x: Any, name: str, *shapes: tuple[int, ...]) -> None:
    wanted = " or ".join(map(str, shapes))
    expect(x.shape in shapes, f"{name} must have shape {wanted}", got=f"shape {x.shape}")


def expect_alike(arrays: Sequence[Any], *, shapes: bool = True) -> None:
    """There is an input, and all have one type and, unless `shapes` is false, one shape."""
    expect(arrays, "there must be at least one input")
    # Integers of different widths mix without loss, and Python's numbers take the other's type.
    typed = [x.dtype for x in arrays if not getattr(x, "weak_type", False)]
    kinds = {"signed" if dtype.kind == "i" else usable(dtype) for dtype in typed}
    got = ", ".join(map(str, typed))
    expect(len(kinds) < 2, "the inputs must have one type", got=got, fix="Cast one of them")
    if shapes:
        got = ", ".join(str(x.shape) for x in arrays)
        expect(len({x.shape for x in arrays}) == 1, "the inputs must have one shape", got=got)


def aligned(inputs: Sequence[Rows]) -> tuple[list[jax.Array], Rows]:
    """Buffers of one capacity for inputs with equally many rows, and the input that it fits."""
    if not any(isinstance(x, Padded) for x in inputs):
        return [jnp.asarray(buffer_of(x)) for x in inputs], inputs[0]
    expect(all(x.ndim for x in inputs), "every input must have rows", got="a scalar")
    require_same_rows({f"input {at}": x for at, x in enumerate(inputs)})
    model = min(inputs, key=lambda x: x.shape[0])
    return [resized(buffer_of(x), model.shape[0]) for x in inputs], model


def aligned_and_masked(inputs: Sequence[Rows]) -> tuple[list[jax.Array], Rows]:
    """As `aligned`, with zeros in the padding."""
    buffers, model = aligned(inputs)
    return [masked(with_rows_of(model, buffer)) for buffer in buffers], model


def channel_axis(x: Rows, order: Order) -> int:
    expect_floats(x, "x")
    expect(x.ndim > 1, "x must have a batch and a channel axis", got=f"shape {x.shape}")
    return 1 if order == "NCHW" else x.ndim - 1


def per_channel(values: jax.Array, name: str, x: Rows, order: Order) -> jax.Array:
    """One value for each channel, shaped to broadcast against `x`."""
    axis = channel_axis(x, order)
    channels = x.shape[axis]
    got = f"shape {values.shape}, for {order} of shape {x.shape}"
    expect(values.size == channels, f"{name} must have one element for each channel", got=got)
    return jnp.reshape(values, (channels,) + (1,) * (x.ndim - 1 - axis))


def extreme_values(dtype: np.dtype) -> tuple[Any, Any]:
    """The values that lose every comparison for the largest, and for the smallest."""
    expect(dtype.kind != "b", "x must hold numbers", got="bool", fix="Cast it first")
    if jnp.issubdtype(dtype, jnp.floating):
        return -np.inf, np.inf
    return jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
