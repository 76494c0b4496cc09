"""Sequences, which are Python lists of arrays, and optional values, which may be None.

The functions that only handle the list are host operators too, which serves lists of strings.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import host_operator
from jaxnet.onnx.ops.axes import axis_in, integer, integers
from jaxnet.onnx.ops.shapes import pieces
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import usable
from jaxnet.ops.registry import operator

Tensors = list[jax.Array]


def _place(position: np.ndarray | None, sequence: Tensors, past_end: bool = False) -> int:
    """A position counted from 0; by default the last one allowed."""
    size = len(sequence)
    at = size - 1 + past_end if position is None else integer(position)
    got = f"{at} for {size} tensors"
    expect(-size <= at < size + past_end, "the position is out of range", got=got)
    return at + size if at < 0 else at


@operator("onnx::SequenceEmpty", ignore=("dtype",))
def sequence_empty() -> Tensors:
    return []


@host_operator("onnx::SequenceConstruct")
@operator("onnx::SequenceConstruct")
def sequence_construct(*tensors: jax.Array) -> Tensors:
    return list(tensors)


@host_operator("onnx::SequenceLength")
@operator("onnx::SequenceLength", shape_only=("sequence",))
def sequence_length(sequence: Tensors) -> np.ndarray:
    return np.array(len(sequence), usable(np.int64))


@host_operator("onnx::SequenceAt")
@operator("onnx::SequenceAt", static=("position",))
def sequence_at(sequence: Tensors, position: np.ndarray) -> jax.Array:
    return sequence[_place(position, sequence)]


@host_operator("onnx::SequenceInsert")
@operator("onnx::SequenceInsert", static=("position",))
def sequence_insert(
    sequence: Tensors, tensor: jax.Array, position: np.ndarray | None = None
) -> Tensors:
    at = _place(position, sequence, past_end=True)
    return [*sequence[:at], tensor, *sequence[at:]]


@host_operator("onnx::SequenceErase")
@operator("onnx::SequenceErase", static=("position",))
def sequence_erase(sequence: Tensors, position: np.ndarray | None = None) -> Tensors:
    at = _place(position, sequence)
    return [*sequence[:at], *sequence[at + 1 :]]


@operator("onnx::ConcatFromSequence")
def concat_from_sequence(sequence: Tensors, *, axis: int, new_axis: bool = False) -> jax.Array:
    expect(sequence, "the sequence is empty")
    return jnp.stack(sequence, axis) if new_axis else jnp.concatenate(sequence, axis)


@operator("onnx::SplitToSequence", static=("split",))
def split_to_sequence(
    x: jax.Array, split: np.ndarray | None = None, *, axis: int = 0, keepdims: bool = True
) -> Tensors:
    axis = axis_in(axis, x.ndim)
    if split is not None and split.ndim:
        return pieces(x, integers(split), axis)
    step, size = 1 if split is None else integer(split), x.shape[axis]
    expect(step > 0, "split must be positive", got=str(step))
    parts = pieces(x, [min(step, size - start) for start in range(0, size, step)], axis)
    return parts if keepdims or split is not None else [part.squeeze(axis) for part in parts]


@operator("onnx::Optional", ignore=("type",))
def optional(value: Any = None) -> tuple[Any]:
    return (value,)


@operator("onnx::OptionalHasElement", shape_only=("value",))
def optional_has_element(value: Any = None) -> np.ndarray:
    return np.array(value is not None)


@operator("onnx::OptionalGetElement")
def optional_get_element(value: Any) -> Any:
    expect(value is not None, "the optional value is empty")
    return value
