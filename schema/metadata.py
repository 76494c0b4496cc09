"""What a field can say about its values, and the link between NumPy's types and Caffe2's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet.errors import JaxnetError
from jaxnet.ops.dtypes import NUMPY_TYPES, TYPE_CODES

_STRING = TYPE_CODES[np.dtype(object)]


class FieldTypeError(JaxnetError, TypeError):
    """Fields or element types were combined in a way that has no meaning."""


class FeatureSpec(NamedTuple):
    """Which features a field holds. Layers read it; nets do not."""

    feature_type: Any = None
    feature_names: Sequence[str] | None = None
    feature_ids: Sequence[int] | None = None
    feature_is_request_only: bool | None = None
    desired_hash_size: int | None = None
    feature_to_index: Mapping[Any, int] | None = None


class Metadata(NamedTuple):
    """Facts about a scalar field.

    Attributes:
        categorical_limit: One more than the largest id; for integer fields only.
        expected_value: The mean of the values, usually given for the lengths of a list.
        feature_specs: The features that the field holds.
    """

    categorical_limit: int | None = None
    expected_value: float | None = None
    feature_specs: FeatureSpec | None = None


def data_type_for_dtype(dtype: Any) -> int:
    """The `core.DataType` of a NumPy type's elements."""
    base = np.dtype(dtype).base
    if base.kind in "USO":
        return _STRING
    if base not in TYPE_CODES:
        raise FieldTypeError("a blob cannot hold this type", got=str(base))
    return TYPE_CODES[base]


def dtype_for_core_type(core_type: int) -> type:
    """The NumPy type of a `core.DataType`; `str` for strings."""
    if core_type not in NUMPY_TYPES:
        raise FieldTypeError("there is no such DataType", got=repr(core_type))
    return str if core_type == _STRING else NUMPY_TYPES[core_type].type
