"""Train and serve ranking models with ragged id-list features, on JAX."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxnet.layers.ranking import History, Ranker, click_log, load, train

__all__ = ["History", "Ranker", "click_log", "load", "train"]
__version__ = "0.1.0"

_SUBMODULES = (
    "compat", "core", "embeddings", "errors", "functional", "layers", "onnx", "ops", "schema",
    "session", "workspace",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    # Nothing is imported until it is used, so that the command line starts without JAX.
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.layers.ranking"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
