"""Runs the operators that `Net.Python` adds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jaxnet.core.python_ops import functions_for
from jaxnet.engine import KEEP, HostContext, Store, arguments_of, host_operator
from jaxnet.errors import BuildError
from jaxnet.host.tensor import Tensor
from jaxnet.proto import caffe2_pb2

_SELECTIONS = ("grad_output_indices", "grad_input_indices")


def _gradient(
    op: caffe2_pb2.OperatorDef, output_gradients: Sequence[Any]
) -> tuple[list[caffe2_pb2.OperatorDef], list[str | None]]:
    given = arguments_of(op)
    if functions_for(given["token"].decode()).backward is None:
        raise BuildError("a Python operator has no gradient", fix="pass grad_f to net.Python")
    read = given.get("grad_output_indices") or range(len(op.output))
    written = given.get("grad_input_indices") or range(len(op.input))
    if absent := [op.output[at] for at in read if output_gradients[at] is None]:
        what = f"the Python operator's output '{absent[0]}' has no gradient"
        raise BuildError(what, fix="list those that have one in grad_output_indices")
    # A blob that is read twice gets two gradients, which the caller adds up.
    names = {
        at: f"{op.input[at]}_grad" + (f"_{at}" if op.input[at] in op.input[:at] else "")
        for at in written
    }
    backward = caffe2_pb2.OperatorDef(
        type="PythonGradient",
        input=[*op.input, *op.output, *(str(output_gradients[at]) for at in read)],
        output=names.values(),
        arg=op.arg,
        is_gradient_op=True,
    )
    return [backward], [names.get(at) for at in range(len(op.input))]


@host_operator("PythonGradient", raw=True, ignore=_SELECTIONS)
@host_operator("Python", raw=True, ignore=_SELECTIONS, gradient=_gradient)
def python(*inputs: Any, token: str, context: HostContext) -> tuple[Any, ...]:
    """Calls a registered function with lists of input and output tensors."""
    functions, op, store = functions_for(token), context.op, context.store
    if token not in context.state:
        function = functions.forward if op.type == "Python" else functions.backward
        if isinstance(function, tuple):
            builder, args, kwargs = function
            function = builder(*args, **kwargs)
        context.state[token] = function
    for name in op.output:
        store.create(name)
    # An input is a private view: storing its copy back could undo another thread's write.
    private = Store()
    for name, value in zip(op.input, inputs):
        private.put(name, value)
    tensors = {name: Tensor(private, name) for name in op.input}
    tensors |= {name: Tensor(store, name) for name in op.output}
    arguments: list[Any] = [[tensors[name] for name in names] for names in (op.input, op.output)]
    if functions.pass_workspace:
        from jaxnet.workspace import Workspace  # which imports this module, to register it

        arguments.append(Workspace.around(store))
    context.state[token](*arguments)
    return (KEEP,) * len(op.output)
