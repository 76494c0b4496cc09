"""Runs one operator or one net in a workspace of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx.backend.base import namedtupledict

from jaxnet import engine
from jaxnet.errors import RunError
from jaxnet.proto.caffe2_pb2 import NetDef, OperatorDef

__all__ = ["Workspace", "c2_native_run_net", "c2_native_run_op"]


class Workspace:
    """Blobs that are apart from `jaxnet.workspace`, with its main functions as methods."""

    def __init__(self) -> None:
        self._store = engine.Store()

    def Blobs(self) -> list[str]:
        return self._store.names()

    def HasBlob(self, name: Any) -> bool:
        return self._store.has(str(name))

    def FeedBlob(self, name: Any, value: Any) -> None:
        self._store.feed(str(name), value)

    def FetchBlob(self, name: Any) -> Any:
        return self._store.fetch(str(name))

    def RunNetOnce(self, net: Any) -> None:
        engine.Runner(net if isinstance(net, NetDef) else net.Proto()).run(self._store)

    def RunOperatorOnce(self, op: OperatorDef) -> None:
        self.RunNetOnce(NetDef(op=[op]))


def _run(workspace: Workspace, net: NetDef, names: Sequence[str], inputs: Any) -> tuple[Any, ...]:
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise RunError(f"the inputs are ({', '.join(names)})", got=f"{len(inputs)} values")
        inputs = dict(zip(names, inputs))
    for name, value in inputs.items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)
    outputs = list(net.external_output)
    return namedtupledict("Outputs", outputs)(*map(workspace.FetchBlob, outputs))


def c2_native_run_op(op_def: OperatorDef, inputs: Any) -> tuple[Workspace, tuple[Any, ...]]:
    """The workspace, and the outputs by position and by name. `inputs` is a list or a dict."""
    workspace, net = Workspace(), NetDef(op=[op_def], external_output=op_def.output)
    return workspace, _run(workspace, net, op_def.input, inputs)


def c2_native_run_net(
    init_net: NetDef | None, predict_net: NetDef, inputs: Any
) -> tuple[Workspace, tuple[Any, ...]]:
    """As `c2_native_run_op`. A list gives the external inputs that `init_net` does not fill."""
    workspace = Workspace()
    if init_net is not None:
        workspace.RunNetOnce(init_net)
    names = [name for name in predict_net.external_input if not workspace.HasBlob(name)]
    return workspace, _run(workspace, predict_net, names, inputs)
