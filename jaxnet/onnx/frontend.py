"""Writes nets as ONNX models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from jaxnet import engine
from jaxnet.core.dataflow import external_blobs
from jaxnet.errors import BuildError
from jaxnet.onnx.tensors import dtype_of
from jaxnet.onnx.writing import Graph, write_net
from jaxnet.proto.caffe2_pb2 import NetDef

__all__ = ["Caffe2Frontend", "caffe2_net_to_onnx_graph", "caffe2_net_to_onnx_model"]

ValueInfo = Mapping[str, tuple[Any, Sequence[int | str | None]]]


def _proto(net: Any, name: str) -> NetDef:
    proto = net.Proto() if hasattr(net, "Proto") else net
    if not isinstance(proto, NetDef):
        raise BuildError(f"{name} must be a Net or a NetDef", got=type(net).__name__)
    return proto


def caffe2_net_to_onnx_model(
    predict_net: Any, init_net: Any = None, value_info: ValueInfo | None = None
) -> onnx.ModelProto:
    """The net as an ONNX model, with what `init_net` writes as its initializers.

    `value_info` gives each input's element type (ONNX's number, or a NumPy type) and shape, in
    which a string or None is a size that varies. The outputs are the net's external outputs, or
    without those the first output of its last operator.
    """
    net, store = _proto(predict_net, "predict_net"), engine.Store()
    if init_net is not None:
        engine.Runner(_proto(init_net, "init_net")).run(store)
    blobs = {name: engine.to_host(store.get(name)) for name in store.names()}
    parameters = {name: x for name, x in blobs.items() if isinstance(x, np.ndarray)}
    outputs = list(dict.fromkeys(net.external_output or [op.output[0] for op in net.op[-1:]]))
    if not outputs:
        raise BuildError("the net has no outputs")
    graph, read = Graph(), external_blobs(net.op)[0]
    inputs = {
        str(name): graph.input(str(name), dtype_of(kind) if isinstance(kind, int) else kind, shape)
        for name, (kind, shape) in (value_info or {}).items()
        if name in read
    }
    names = [graph.unused_name(name) for name in outputs]
    values = write_net(graph, net, inputs, parameters, outputs)
    return graph.model(net.name or "net", dict(zip(names, values)))


def caffe2_net_to_onnx_graph(
    predict_net: Any, init_net: Any = None, value_info: ValueInfo | None = None
) -> onnx.GraphProto:
    """The graph of `caffe2_net_to_onnx_model`, which is written for opset 18."""
    return caffe2_net_to_onnx_model(predict_net, init_net, value_info).graph


class Caffe2Frontend:
    """The module's functions as a class, under the name that Caffe2 gave it."""

    caffe2_net_to_onnx_model = staticmethod(caffe2_net_to_onnx_model)
    caffe2_net_to_onnx_graph = staticmethod(caffe2_net_to_onnx_graph)
