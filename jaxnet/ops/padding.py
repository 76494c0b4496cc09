"""Arrays whose number of rows is a traced value, and how operators declare that they take them.

XLA compiles a program per shape, so data whose length varies travels as a `Padded`: a buffer
from a coarse ladder of capacities, and a count. Rows past the count may hold anything, NaN and
wild ids included, and must never reach a result or a gradient.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnet.errors import OperatorError

__all__ = ["ELEMENTWISE", "Padded", "capacity_for", "counted", "rowwise"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Padded:
    """The first `count` rows of `buffer`. `shape` is the buffer's; `count` is an int32 scalar."""

    buffer: jax.Array
    count: jax.Array

    @classmethod
    def of(cls, rows: ArrayLike, capacity: int | None = None) -> Padded:
        """Pads exact rows with zeros, on the host, to `capacity` or to the next on the ladder."""
        rows = np.asarray(rows)
        size = capacity_for(len(rows)) if capacity is None else capacity
        buffer: Any = np.zeros((size, *rows.shape[1:]), rows.dtype)
        buffer[: len(rows)] = rows
        count: Any = np.int32(len(rows))
        return cls(buffer, count)

    def exact(self) -> np.ndarray:
        """Copies the real rows to the host. Not for use under `jit`."""
        return np.array(np.asarray(self.buffer)[: int(self.count)])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.buffer.shape

    @property
    def ndim(self) -> int:
        return self.buffer.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype


Rows: TypeAlias = jax.Array | Padded


def capacity_for(count: int) -> int:
    """The ladder: 64, 256, 1024, then powers of two."""
    bits = max(6, (int(count) - 1).bit_length())
    return 1 << (bits + bits % 2 if bits < 10 else bits)


def buffer_of(x: Rows) -> jax.Array:
    """All rows of `x`, padding included."""
    buffer = x.buffer if isinstance(x, Padded) else x
    refuse_to_cut(buffer)
    return jnp.asarray(buffer)


def refuse_to_cut(values: Any) -> None:
    """With its default settings, JAX would keep a NumPy integer's low 32 bits and say nothing."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.size):
        return
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(values.dtype))
    for value in (int(values.min()), int(values.max())):
        if not limits.min <= value <= limits.max:
            fix = "map it into a smaller range first, or call under jax.enable_x64(True)"
            raise OperatorError("an integer does not fit in 32 bits", got=str(value), fix=fix)


def count_of(x: Rows) -> Any:
    """The number of real rows: traced for a `Padded`, a Python int otherwise."""
    return x.count if isinstance(x, Padded) else x.shape[0]


def live(x: Rows, ndim: int = 1) -> jax.Array:
    """True for each real row, with trailing axes of size 1 up to rank `ndim`."""
    mask = jnp.arange(x.shape[0], dtype=jnp.int32) < count_of(x)
    return jnp.expand_dims(mask, range(1, ndim))


def masked(x: Rows, fill: ArrayLike = 0) -> jax.Array:
    """The buffer of `x` with `fill` in its padding. No gradient flows into the padding."""
    if not isinstance(x, Padded):
        return buffer_of(x)
    return jnp.where(live(x, x.ndim), buffer_of(x), jnp.asarray(fill, x.dtype))


def with_rows_of(x: Rows, result: jax.Array) -> Rows:
    """`result`, which has a row for each row of `x`, padded if `x` is."""
    return Padded(result, x.count) if isinstance(x, Padded) else result


def resized(buffer: jax.Array, capacity: int) -> jax.Array:
    """Cuts `buffer` to `capacity` rows, or extends it with zeros."""
    if buffer.shape[0] == capacity:
        return buffer
    spare = max(0, capacity - buffer.shape[0])
    return jnp.pad(buffer[:capacity], [(0, spare)] + [(0, 0)] * (buffer.ndim - 1))


@dataclasses.dataclass(frozen=True)
class PaddingRule:
    """How an operator treats padding. Make one with `rowwise` or `counted`."""

    kind: Literal["row-wise", "counted"]
    inputs: tuple[str, ...]
    when: Callable[..., bool | Sequence[int]] | None = None
    outputs: tuple[int, ...] | None = None


def rowwise(
    *inputs: str,
    when: Callable[..., bool | Sequence[int]] | None = None,
    outputs: tuple[int, ...] | None = None,
) -> PaddingRule:
    """Row i of each output depends only on row i of `inputs` (default: all inputs).

    The function sees plain arrays and needs no masking: a net fills their padding with harmless
    rows, and gives the count to `outputs` (positions; default: all).

    `when` limits the claim. It is called with whichever of the operator's parameters it names, as
    in `lambda x, axis: axis % x.ndim != 0`, and of inputs may read only `shape`, `ndim`, `dtype`
    and whether they are `Padded`. It returns a bool, or the positions of the inputs that have
    the rows. Where it returns False, the operator gets exact shapes.
    """
    return PaddingRule("row-wise", inputs, when, outputs)


def counted(*inputs: str, when: Callable[..., bool | Sequence[int]] | None = None) -> PaddingRule:
    """The function takes a `Padded` for any of `inputs` (default: all) and masks it itself.

    The inputs may come in any mix of exact and padded, with different capacities. It returns a
    `Padded` wherever the number of output rows is traced. `when` is as for `rowwise`.
    """
    return PaddingRule("counted", inputs, when)


def broadcast_rows(*operands: Rows) -> list[int]:
    """The positions of the operands that span the first axis under NumPy's broadcasting."""
    rank = max(x.ndim for x in operands)
    return [
        at
        for at, x in enumerate(operands)
        if x.ndim == rank > 0 and (isinstance(x, Padded) or x.shape[0] != 1)
    ]


# `inputs` is a name that any `when` may use: the tuple of all inputs given.
ELEMENTWISE = rowwise(when=lambda inputs: broadcast_rows(*inputs))
