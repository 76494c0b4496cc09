"""What an optimizer is told about a parameter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jaxnet import core

__all__ = ["ParameterInfo", "ParameterTags"]


class ParameterTags:
    BIAS = "BIAS"
    WEIGHT = "WEIGHT"
    COMPUTED_PARAM = "COMPUTED_PARAM"  # state that no optimizer moves, such as a running mean


class ParameterInfo:
    """`blob_copy` maps a `DataType` to a copy of the parameter in that precision."""

    def __init__(
        self,
        param_id: int | None,
        param: core.BlobReference,
        key: Any = None,
        shape: Sequence[int] | None = None,
        length: int | None = None,
        grad: Any = None,
        blob_copy: Mapping[int, core.BlobReference] | None = None,
    ) -> None:
        self.param_id, self.blob, self.name = param_id, param, str(param)
        self.key, self.shape, self.length = key, shape, length
        self.grad, self.blob_copy = grad, blob_copy
        self.optimizer: Any = None

    @property
    def parameter(self) -> core.BlobReference:
        return self.blob

    def __str__(self) -> str:
        return self.name
