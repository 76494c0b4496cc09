"""Normalizers add a normalization layer, so that a model's code can leave the choice open."""

from __future__ import annotations

import dataclasses
from typing import Any

__all__ = ["BatchNormalizer", "LayerNormalizer", "Normalizer"]


class Normalizer:
    """`normalizer(model, record)` returns the normalized record. A subclass overrides `_run`."""

    def __call__(self, net: Any, param: Any) -> Any:
        return self._run(net, param)

    def _run(self, model: Any, record: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _run")


@dataclasses.dataclass
class BatchNormalizer(Normalizer):
    momentum: float
    scale_init_value: float = 1.0

    def _run(self, model: Any, record: Any) -> Any:
        return model.BatchNormalization(record, **dataclasses.asdict(self))


@dataclasses.dataclass
class LayerNormalizer(Normalizer):
    epsilon: float
    use_layer_norm_op: bool = True
    scale_init_value: float = 1.0

    def _run(self, model: Any, record: Any) -> Any:
        return model.LayerNormalization(record, **dataclasses.asdict(self))
