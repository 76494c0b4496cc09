"""`with` blocks that hand optimizers, regularizers and normalizers to the code inside them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

from jaxnet.errors import BuildError
from jaxnet.layers.scoped import Scoped

__all__ = [
    "DEFAULT_OPTIM",
    "NormalizerContext",
    "OptimizerContext",
    "RegularizerContext",
    "UseNormalizer",
    "UseOptimizer",
    "UseRegularizer",
]

DEFAULT_OPTIM = "DEFAULT"


class _NamedChoices:
    _choices: ClassVar[Scoped]

    @classmethod
    def current(cls) -> Self:
        return cls()

    @classmethod
    def use(cls, choices: Any) -> AbstractContextManager[None]:
        """Takes a mapping from names to objects, or one object, which is named "DEFAULT"."""
        named = choices if isinstance(choices, Mapping) else {DEFAULT_OPTIM: choices}
        return cls._choices.extended(named)

    def has(self, name: str) -> bool:
        return name in self._choices.get()

    def get(self, name: str) -> Any:
        if not self.has(name):
            raise BuildError(
                f"{type(self).__name__} holds nothing named '{name}'.",
                got=f"the names {list(self._choices.get())}",
            )
        return self._choices.get()[name]


class OptimizerContext(_NamedChoices):
    """The optimizers of the open `UseOptimizer` blocks, by parameter tag."""

    _choices = Scoped("optimizers")
    has_optimizer, get_optimizer = _NamedChoices.has, _NamedChoices.get


class RegularizerContext(_NamedChoices):
    """The regularizers of the open `UseRegularizer` blocks."""

    _choices = Scoped("regularizers")
    has_regularizer, get_regularizer = _NamedChoices.has, _NamedChoices.get


class NormalizerContext(_NamedChoices):
    """The normalizers of the open `UseNormalizer` blocks."""

    _choices = Scoped("normalizers")
    has_normalizer, get_normalizer = _NamedChoices.has, _NamedChoices.get


UseOptimizer = OptimizerContext.use
UseRegularizer = RegularizerContext.use
UseNormalizer = NormalizerContext.use
