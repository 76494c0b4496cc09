"""Runs ONNX models, through ONNX's standard backend interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import onnx
from onnx.backend.base import Backend

from jaxnet.errors import BuildError
from jaxnet.onnx.loading import ModelSource, load_model
from jaxnet.onnx.names import domain_of
from jaxnet.onnx.prepared import PreparedModel
from jaxnet.onnx.tensors import code_of, to_array
from jaxnet.onnx.translation import constant_op, initializers_of, translate
from jaxnet.proto.caffe2_pb2 import NetDef, OperatorDef

__all__ = [
    "Caffe2Backend",
    "PreparedModel",
    "onnx_graph_to_caffe2_net",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _find_device(name: str) -> Any:
    """JAX's device for "CPU", "CUDA" or "CUDA:1", or None."""
    platform, _, index = name.lower().partition(":")
    try:
        return jax.local_devices(backend=platform)[int(index or 0)] if platform else None
    except (RuntimeError, ValueError, IndexError):
        return None


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    array = np.asarray(value)
    return onnx.helper.make_tensor_value_info(name, code_of(array.dtype), array.shape)


class Caffe2Backend(Backend):
    """The module's functions as a class, under the name that Caffe2 gave it."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _find_device(device) is not None

    @classmethod
    def prepare(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Translates a model, or the one at a path. Lists all operators that are not supported."""
        if not cls.supports_device(device):
            fix = "pass 'CPU', or install JAX with support for that device"
            raise BuildError(f"JAX sees no device '{device}'", fix=fix)
        return PreparedModel(load_model(model), _find_device(device))

    @classmethod
    def run_model(
        cls, model: ModelSource, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on tensors, as of `opset_version`, by default the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise BuildError(f"the node has {len(names)} inputs", got=f"{len(inputs)} values")
            inputs = dict(zip(names, inputs))
        graph = onnx.helper.make_graph(
            [node],
            node.name or node.op_type,
            [_declared(name, value) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        domain = domain_of(node.domain)
        newest = onnx.defs.onnx_ml_opset_version() if domain else onnx.defs.onnx_opset_version()
        opset = onnx.helper.make_opsetid(domain, kwargs.get("opset_version", newest))
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=[opset]), inputs, device)

    @classmethod
    def onnx_graph_to_caffe2_net(
        cls, model: ModelSource, device: str = "CPU", opset_version: int | None = None
    ) -> tuple[NetDef, NetDef]:
        """A net that fills the initializers' blobs, and the net that predicts.

        `opset_version` serves a model that names no opset. The nets run on the workspace's device.
        """
        model = load_model(model)
        initializers = initializers_of(model.graph)
        predict_net = translate(model, initializers, opset_version or 1)
        predict_net.name = f"{model.graph.name}_predict"
        fills = [constant_op(name, array) for name, array in initializers.items()]
        init_net = NetDef(name=f"{model.graph.name}_init", op=fills, external_output=initializers)
        return init_net, predict_net

    @classmethod
    def _create_tensor_filling_op(
        cls, onnx_tensor: onnx.TensorProto, name: str | None = None
    ) -> OperatorDef:
        """An operator without inputs that writes the tensor to the blob of its name."""
        if not (name or onnx_tensor.name):
            raise BuildError("the tensor has no name", fix="name it, or pass name=")
        return constant_op(name or onnx_tensor.name, to_array(onnx_tensor))


prepare = Caffe2Backend.prepare
run_model = Caffe2Backend.run_model
run_node = Caffe2Backend.run_node
supports_device = Caffe2Backend.supports_device
onnx_graph_to_caffe2_net = Caffe2Backend.onnx_graph_to_caffe2_net
