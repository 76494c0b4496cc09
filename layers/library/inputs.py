"""Checks that built-in layers make of their inputs, and of sizes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.layers.model_layer import ModelLayer
from jaxnet.layers.records import describe, shape_of


def dense(layer: ModelLayer, field: Any, rank: int | None = None) -> tuple[int, ...]:
    """The row shape of a field that must be one column of numbers; by default, not of scalars."""
    if not isinstance(field, schema.Scalar):
        is_list = isinstance(field, schema.List)
        fix = "pool it with model.SparseLookup" if is_list else "pick a field, or use model.Concat"
        raise layer.error("takes one dense field", got=describe(field), fix=fix)
    shape = shape_of(field)
    if not shape and rank != 0:
        raise layer.error(
            "needs to know the size of its input's rows",
            got=describe(field),
            fix="declare it as Scalar((np.float32, (n,))), or call set_type on a layer's output",
        )
    if rank and len(shape) != rank:
        raise layer.error(f"takes rows of rank {rank}", got=describe(field))
    return shape


def floats(layer: ModelLayer, field: Any, rank: int | None = None) -> tuple[int, ...]:
    """As `dense`, for a field that must hold floating-point numbers."""
    shape = dense(layer, field, rank)
    if field.field_type().base.kind in "iuOSU":
        fix = "embed ids with model.SparseLookup, or convert numbers with model.Cast"
        raise layer.error("takes floating-point numbers", got=describe(field), fix=fix)
    return shape


def fields(layer: ModelLayer, *required: str, optional: tuple[str, ...] = ()) -> list[Any]:
    """The named fields of the layer's input, with None for each absent optional one."""
    record = layer.input_record
    if not isinstance(record, schema.Struct) or any(name not in record for name in required):
        pairs = ", ".join(f"('{name}', ...)" for name in required)
        raise layer.error(
            f"needs the fields {', '.join(required)}", fix=f"pass schema.Struct({pairs})"
        )
    return [record.get(name) for name in (*required, *optional)]


def columns(layer: ModelLayer) -> list[Any]:
    """The fields of an input that must be a struct of one or more dense fields."""
    record = layer.input_record
    if not isinstance(record, schema.Struct) or not len(record):
        raise layer.error("takes several fields", fix="pass schema.Tuple(a, b, ...)")
    for field in record:
        dense(layer, field, rank=0)
    return list(record)


def size(layer: ModelLayer, name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value <= 0:
        raise layer.error(f"needs a positive integer for {name}", got=repr(value))
    return int(value)


def share(layer: ModelLayer, name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise layer.error(f"needs {name} between 0 and 1", got=repr(value))
    return float(value)


def uniform(bound: float) -> tuple[str, dict[str, float]]:
    return "UniformFill", {"min": -bound, "max": bound}


def filled(value: float, **arguments: Any) -> tuple[str, dict[str, Any]]:
    return "ConstantFill", {"value": value, **arguments}


def or_default(initializer: Any, default: Any) -> Any:
    """`or` would ask an array of initial values for its truth."""
    return default if initializer is None else initializer


def converted(net: core.Net, field: Any, name: str, dtype: type = np.float32) -> Any:
    """The field's blob, cast if it has another type."""
    if field.field_type().base == dtype:
        return field()
    return net.Cast(field(), name, to=schema.data_type_for_dtype(np.dtype(dtype)))


def as_vector(net: core.Net, blob: Any, field: Any, name: str) -> Any:
    """`blob`, which has one number for each row of `field`, with rank 1.

    Programs feed a field of shape (1,) with rank 1 or 2, and both must work.
    """
    if not shape_of(field):
        return blob
    return net.Squeeze(net.Flatten(blob, f"{name}_column"), f"{name}_vector", dims=[1])


def as_matrix(net: core.Net, blob: Any, field: Any, name: str) -> Any:
    """`blob`, which has the shape of `field`, with a row for each example."""
    if not shape_of(field):
        return net.ExpandDims(blob, name, dims=[1])
    return net.Flatten(blob, name) if shape_of(field) == (1,) else blob


def interleaved(blobs: Iterable[Any], weights: Iterable[Any]) -> list[Any]:
    """The inputs of a `WeightedSum`."""
    return [blob for pair in zip(blobs, weights) for blob in pair]
