"""What is known of the types of a graph's values. Function bodies and string casts depend on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import NodeProto, TypeProto

from jaxnet.onnx.function_bodies import subgraphs
from jaxnet.onnx.tensors import code_of, to_tensor

_LONGEST_SHAPE = 32


class ValueTypes(dict[str, TypeProto]):
    """Types by name, inferred node by node. A value that is absent is of unknown type."""

    def __init__(self) -> None:
        self._small_constants: dict[str, onnx.TensorProto] = {}

    def declare(self, values: Iterable[onnx.ValueInfoProto]) -> None:
        self.update((value.name, value.type) for value in values if value.type.WhichOneof("value"))

    def note_array(self, name: str, array: np.ndarray, constant: bool) -> None:
        self[name] = onnx.helper.make_tensor_type_proto(code_of(array.dtype), array.shape)
        if constant and array.size <= _LONGEST_SHAPE:
            self._small_constants[name] = to_tensor(array)

    def element(self, name: str) -> int:
        return self[name].tensor_type.elem_type if name in self else 0

    def infer(self, schema: onnx.defs.OpSchema, node: NodeProto, opsets: Mapping[str, int]) -> str:
        """Notes the types of the node's outputs, or returns why they cannot be told."""
        # A sub-graph may read any outer value.
        known = self if any(subgraphs(node)) else {n: self[n] for n in node.input if n in self}
        imports = [onnx.helper.make_opsetid(*opset) for opset in opsets.items()]
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, node, known, self._small_constants, None, imports
            )
        except (
            KeyError,
            onnx.checker.ValidationError,
            onnx.shape_inference.InferenceError,
        ) as error:
            return str(error)
        self.update((name, kind) for name, kind in found.items() if kind.WhichOneof("value"))
        return ""

    def inherit(self, name: str, source: str) -> None:
        """Gives an undeclared value the element type of another."""
        if name not in self and self.element(source):
            self[name] = onnx.helper.make_tensor_type_proto(self.element(source), None)
