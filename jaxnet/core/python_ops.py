"""Operators that call Python functions.

A net holds only a token for the function, never its code, so loading a net runs nothing.
"""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from jaxnet.core.operator_def import CreateOperator
from jaxnet.errors import BuildError, RunError
from jaxnet.proto import caffe2_pb2

__all__ = ["CreatePythonOperator"]


@dataclasses.dataclass(frozen=True)
class PythonFunctions:
    """Each is a function, or `(builder, args, kwargs)` that makes one for each created net."""

    forward: Any
    backward: Any
    pass_workspace: bool


_by_token: dict[str, PythonFunctions] = {}


def functions_for(token: str) -> PythonFunctions:
    if token not in _by_token:
        raise RunError(
            f"the Python function '{token}' is not known to this process",
            fix="build the net here: a saved net does not hold its Python functions",
        )
    return _by_token[token]


def python_arguments(
    f: Any,
    grad_f: Any,
    python_func_type: Callable[..., Any] | None,
    pass_workspace: bool,
    grad_output_indices: Iterable[int] | None = None,
    grad_input_indices: Iterable[int] | None = None,
) -> dict[str, Any]:
    """Registers the functions, and returns the arguments of an operator that calls them."""
    if python_func_type is not None:
        wrapped = python_func_type(f)
        f, grad_f = wrapped.forward, wrapped.backward
    if not (callable(f) or isinstance(f, tuple)):
        raise BuildError("a Python operator needs a function f(inputs, outputs)", got=repr(f))
    # Random, so that a net from another process cannot reach a different function of that name.
    token = f"{getattr(f, '__name__', 'function')}:{uuid.uuid4().hex[:12]}"
    _by_token[token] = PythonFunctions(f, grad_f, pass_workspace)
    return {
        "token": token,
        "grad_output_indices": grad_output_indices or None,
        "grad_input_indices": grad_input_indices or None,
    }


def CreatePythonOperator(
    f: Any,
    inputs: Any,
    outputs: Any,
    grad_f: Any = None,
    pass_workspace: bool = False,
    python_func_type: Callable[..., Any] | None = None,
    *args: Any,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """An operator that calls `f(inputs, outputs)`; see `Net.Python`."""
    arguments = python_arguments(f, grad_f, python_func_type, pass_workspace) | kwargs
    return CreateOperator("Python", inputs, outputs, *args, **arguments)
