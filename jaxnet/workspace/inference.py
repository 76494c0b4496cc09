"""The shapes and types that nets would produce, found without running them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxnet import engine
from jaxnet.core.tensors import DataType
from jaxnet.ops.dtypes import NUMPY_TYPES, TYPE_CODES
from jaxnet.proto import caffe2_pb2
from jaxnet.workspace.instance import selection
from jaxnet.workspace.messages import message_of

__all__ = ["InferShapesAndTypes"]

_MOST_VALUES = 64  # a larger input does not decide a shape by its values


def _described(value: Any) -> Any:
    if not isinstance(value, jax.Array) or value.size <= _MOST_VALUES:
        value = engine.to_host(value)
    if not isinstance(value, jax.Array | np.ndarray):
        return None
    if value.dtype.hasobject or value.size <= _MOST_VALUES:
        return np.array(value)
    return jax.ShapeDtypeStruct(value.shape, value.dtype)


def InferShapesAndTypes(
    nets: Iterable[Any],
    blob_dimensions: Mapping[Any, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Any, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """Each blob's shape and `core.DataType` after the nets, leaving out what cannot be known.

    Inputs are the workspace's blobs, or else have `blob_dimensions` and `blob_types` (float32).
    """
    if blob_dimensions is None:
        store = selection.workspace.store
        with store.lock:
            names = store.names()
            known = {name: _described(value) for name, value in zip(names, store.read(names))}
        known = {name: value for name, value in known.items() if value is not None}
    else:
        codes = {str(name): code for name, code in (blob_types or {}).items()}
        known = {
            str(name): jax.ShapeDtypeStruct(
                tuple(shape), NUMPY_TYPES[codes.get(str(name), DataType.FLOAT)]
            )
            for name, shape in blob_dimensions.items()
        }
    protos = [message_of(caffe2_pb2.NetDef, net) for net in nets]
    written = {name for proto in protos for op in proto.op for name in op.output}
    found = {name: value for name, value in known.items() if name not in written}
    found |= engine.infer(protos, known)
    shapes = {name: list(value.shape) for name, value in found.items()}
    return shapes, {name: TYPE_CODES.get(v.dtype, DataType.UNDEFINED) for name, v in found.items()}
