"""Tags decide in which of a model's nets a layer takes part."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import ClassVar

from jaxnet.layers.scoped import Scoped

__all__ = ["InstantiationContext", "TagContext", "Tags"]

_open_tags = Scoped("tags")


class InstantiationContext:
    """The kinds of net that one list of layers yields."""

    ACCUMULATE_PRED = "accumulate_pred"
    EVAL = "eval"
    PREDICTION = "prediction"
    TRAINING = "training"


class Tags(contextlib.ContextDecorator):
    """Tags every layer added in a `with` block, or in a decorated function."""

    EXCLUDE_FROM_TRAIN = "exclude_from_train"
    EXCLUDE_FROM_EVAL = "exclude_from_eval"
    EXCLUDE_FROM_PREDICTION = "exclude_from_prediction"
    EXCLUDE_FROM_ACCUMULATE_PRED = "exclude_from_accumulate_pred"

    TRAIN_ONLY: ClassVar = [
        EXCLUDE_FROM_PREDICTION,
        EXCLUDE_FROM_EVAL,
        EXCLUDE_FROM_ACCUMULATE_PRED,
    ]
    EVAL_ONLY: ClassVar = [
        EXCLUDE_FROM_PREDICTION,
        EXCLUDE_FROM_TRAIN,
        EXCLUDE_FROM_ACCUMULATE_PRED,
    ]
    PREDICTION_ONLY: ClassVar = [
        EXCLUDE_FROM_TRAIN,
        EXCLUDE_FROM_EVAL,
        EXCLUDE_FROM_ACCUMULATE_PRED,
    ]

    # These are kept on the layer for `include_tags` to select by, and have no other effect.
    PREPROCESSING = "preprocessing"
    HANDLE_AS_SPARSE_LAYER = "handle_as_sparse_layer"
    PREFER_GPU = "prefer_gpu"
    CPU_ONLY = "cpu_only"
    LOCAL = "local"
    SPARSE_SHARDED = "sparse_sharded"
    SPARSE_DONT_SHARD = "sparse_dont_shard"
    COMPONENT = "component:"

    def __init__(self, tags: str | Iterable[str]) -> None:
        self.tags = as_tags(tags)
        self._blocks: list[contextlib.AbstractContextManager[None]] = []

    def __enter__(self) -> Tags:
        self._blocks.append(_open_tags.extended(dict.fromkeys(self.tags)))
        self._blocks[-1].__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks.pop().__exit__(None, None, None)


class TagContext:
    """`TagContext.current().tags` lists the tags of the open `Tags` blocks."""

    @classmethod
    def current(cls) -> TagContext:
        return cls()

    @property
    def tags(self) -> list[str]:
        return list(_open_tags.get())


EXCLUDED_BY = {
    InstantiationContext.TRAINING: Tags.EXCLUDE_FROM_TRAIN,
    InstantiationContext.EVAL: Tags.EXCLUDE_FROM_EVAL,
    InstantiationContext.PREDICTION: Tags.EXCLUDE_FROM_PREDICTION,
    InstantiationContext.ACCUMULATE_PRED: Tags.EXCLUDE_FROM_ACCUMULATE_PRED,
}


def as_tags(tags: str | Iterable[str] | None) -> list[str]:
    return [tags] if isinstance(tags, str) else list(tags or ())
