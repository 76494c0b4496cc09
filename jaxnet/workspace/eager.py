"""Operators as calls on NumPy arrays: `Functional.Relu(x)[0]`. For JAX arrays use `jaxnet.ops`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from jaxnet.core import operator_table
from jaxnet.core.operator_def import CreateOperator
from jaxnet.core.scope import EmptyNameScope
from jaxnet.errors import BuildError
from jaxnet.workspace.instance import Workspace
from jaxnet.workspace.op_schema import OpSchema

__all__ = ["Functional"]


@functools.cache
def _outputs_type(count: int) -> type:
    fields = [f"output_{at}" for at in range(count)]

    class Outputs(collections.namedtuple("Outputs", fields)):  # type: ignore[misc]
        def __getitem__(self, key: Any) -> Any:
            return getattr(self, key) if isinstance(key, str) else super().__getitem__(key)

    return Outputs


def _call(op_type: str, /, *inputs: Any, num_output: int | None = None, **arguments: Any) -> Any:
    count = OpSchema(op_type).max_output if num_output is None else num_output
    if count == OpSchema.inf:
        raise BuildError(f"{op_type} has no fixed number of outputs", fix="pass num_output")
    outputs, workspace = _outputs_type(count), Workspace()
    names = [f"input_{at}" for at in range(len(inputs))]
    for name, value in zip(names, inputs):
        workspace.feed_blob(name, value)
    with EmptyNameScope():
        op = CreateOperator(op_type, names, [f"output_{at}" for at in range(count)], **arguments)
    workspace.run(op)
    return outputs(*map(workspace.fetch_blob, op.output))


class _Functional:
    """Each operator type is a method. It returns a tuple with fields `output_0`, `output_1`..."""

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        operator_table.require_attribute("Functional", op_type)
        return functools.partial(_call, op_type)

    def __dir__(self) -> list[str]:
        return operator_table.RegisteredOperators()


Functional = _Functional()
