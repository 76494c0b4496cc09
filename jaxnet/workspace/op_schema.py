"""Describes an operator, from its function's signature."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from typing import Any

from jaxnet import engine
from jaxnet.core.operator_table import IsOperator
from jaxnet.ops.signature import SUPPLIED


@dataclasses.dataclass(frozen=True)
class Argument:
    name: str
    description: str
    required: bool


def _most_outputs(hint: Any) -> int:
    members = typing.get_args(hint)
    if typing.get_origin(hint) is tuple:
        return OpSchema.inf if ... in members else len(members)
    if typing.get_origin(hint) in (typing.Union, type(int | None)):
        return max(map(_most_outputs, members))
    return 0 if hint is type(None) else 1


class OpSchema:
    """What an operator takes and gives. `inf` stands for any number."""

    inf = 2**31 - 1
    private = False

    def __init__(self, op_type: str) -> None:
        definition = engine.definition(op_type)
        signature = definition.signature
        self._function = inspect.unwrap(getattr(definition.function, "func", definition.function))
        self.doc = inspect.getdoc(definition.function) or ""
        self.min_input = signature.min_inputs
        self.max_input = self.inf if signature.variadic else len(signature.inputs)
        self.input_desc = [(name, "") for name in signature.inputs]
        self.args = [
            Argument(name.removesuffix("_"), str(p.annotation), p.default is p.empty)
            for name, p in signature.keywords.items()
            if name not in SUPPLIED
        ]

    @property
    def max_output(self) -> int:
        return _most_outputs(typing.get_type_hints(self._function).get("return"))

    @property
    def min_output(self) -> int:
        return min(self.max_output, 1)

    @classmethod
    def get(cls, op_type: str) -> OpSchema | None:
        return cls(op_type) if IsOperator(op_type) else None
