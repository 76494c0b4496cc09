"""Turns an ONNX graph into a net."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto

import jaxnet.onnx.ops  # noqa: F401
from jaxnet import engine
from jaxnet.core.dataflow import external_blobs
from jaxnet.core.operator_def import MakeArgument
from jaxnet.errors import BuildError
from jaxnet.onnx.folding import is_foldable, shape_sources
from jaxnet.onnx.function_bodies import instantiate, standard_body, subgraphs
from jaxnet.onnx.names import domain_of, operator_name
from jaxnet.onnx.rewrites import pruned, with_stable_log_softmax
from jaxnet.onnx.tensors import to_array, to_tensor
from jaxnet.onnx.value_types import ValueTypes
from jaxnet.proto.caffe2_pb2 import NetDef, OperatorDef

Opsets = Mapping[str, int]
_DEEPEST = 64
_CONSTANT_TYPES = {"float": np.float32, "int": np.int64, "string": object}
# The first is obsolete, and the second is the number of the node's outputs.
_REDUNDANT = ("consumed_inputs", "num_outputs")


def constant_op(name: str, array: np.ndarray) -> OperatorDef:
    kind = "onnx::ConstantText" if array.dtype == object else "onnx::Constant"
    return OperatorDef(type=kind, output=[name], arg=[MakeArgument("value", to_tensor(array))])


def initializers_of(graph: GraphProto) -> dict[str, np.ndarray]:
    dense = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    return dense | {tensor.values.name: to_array(tensor) for tensor in graph.sparse_initializer}


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(opset.domain): opset.version for opset in imports}


def _constant_of(node: NodeProto) -> np.ndarray:
    if len(node.attribute) != 1:
        raise BuildError("a Constant node needs exactly one value", where=f"'{node.output[0]}'")
    (attribute,) = node.attribute
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.name.endswith("value"):
        return to_array(value)
    return np.array(value, _CONSTANT_TYPES[attribute.name.removeprefix("value_").rstrip("s")])


def _with_defaults(node: NodeProto, schema: onnx.defs.OpSchema) -> NodeProto:
    """Defaults differ between opsets, so operators are given them explicitly."""
    given = {attribute.name for attribute in node.attribute}
    if unknown := given - set(schema.attributes):
        raise BuildError(
            f"version {schema.since_version} of {node.op_type} has no attribute '{min(unknown)}'",
            where=f"node '{node.name or node.output[0]}'",
            fix="check the opset that the model imports",
        )
    complete = NodeProto()
    complete.CopyFrom(node)
    complete.domain = schema.domain
    defaults = (a.default_value for name, a in schema.attributes.items() if name not in given)
    complete.attribute.extend(default for default in defaults if default.type)
    return complete


class _Translator:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.local = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.registered = set(engine.operator_names())
        self.types = ValueTypes()
        self.fixed: set[str] = set()  # values that follow from shapes and constants
        self.unsupported: collections.Counter[str] = collections.Counter()
        self.numbers = itertools.count()

    def net(self, graph: GraphProto, ops: list[OperatorDef], opsets: Opsets, depth: int) -> NetDef:
        """`ops`, then the graph's. Its inputs are the graph's, then the other values it reads."""
        self.types.declare(graph.input)
        for node in graph.node:
            self.add(node, ops, opsets, depth)
        formal, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
        ops = pruned(with_stable_log_softmax(ops), outputs)
        read = external_blobs([*ops, OperatorDef(input=outputs)])[0]
        inputs = formal + [name for name in read if name and name not in formal]
        return NetDef(name=graph.name, op=ops, external_input=inputs, external_output=outputs)

    def constant(self, name: str, array: np.ndarray) -> OperatorDef:
        self.types.note_array(name, array, constant=True)
        self.fixed.add(name)
        return constant_op(name, array)

    def add(self, node: NodeProto, ops: list[OperatorDef], opsets: Opsets, depth: int) -> None:
        if depth > _DEEPEST:
            raise BuildError(f"function {node.op_type} calls itself, or lies too deep in others")
        domain = domain_of(node.domain)
        name = self.name_for(node)
        body = self.local.get((node.domain, node.op_type, node.overload))
        if name == "onnx::Constant":
            ops.append(self.constant(node.output[0], _constant_of(node)))
        elif body is None and onnx.defs.has(node.op_type, opsets.get(domain, 0), domain):
            schema = onnx.defs.get_schema(node.op_type, opsets[domain], domain)
            node = _with_defaults(node, schema)
            self.types.infer(schema, node, opsets)  # a fault is for the operator to report
            if name in self.registered:
                self.emit(self.operator(name, node, ops, opsets, depth), ops)
            elif (body := standard_body(schema, opsets[domain], node, self.types)) is None:
                self.unsupported[f"{domain}.{node.op_type}".lstrip(".")] += 1
        elif body is None and domain and name in self.registered:  # one that the user registered
            self.emit(self.operator(name, node, ops, opsets, depth), ops)
        elif body is None:
            self.unsupported[f"{domain}.{node.op_type}".lstrip(".")] += 1
        if body is not None:
            inner = {**opsets, **_opsets(body.opset_import)}
            for part in instantiate(body, node, f"{node.op_type}#{next(self.numbers)}/"):
                self.add(part, ops, inner, depth + 1)

    def name_for(self, node: NodeProto) -> str:
        name = operator_name(node.domain, node.op_type)
        if name == "onnx::Dropout" and not any(node.input[2:]):
            return "onnx::InferenceDropout"
        if name in ("onnx::Cast", "onnx::CastLike"):
            types = [*map(self.types.element, node.input)]
            types += [attribute.i for attribute in node.attribute if attribute.name == "to"]
            if TensorProto.STRING in types:
                return "onnx::CastText" if name == "onnx::Cast" else "onnx::CastLikeText"
        return name

    def operator(
        self, name: str, node: NodeProto, ops: list[OperatorDef], opsets: Opsets, depth: int
    ) -> OperatorDef:
        """The operator for a node. Constants that it needs are added to `ops`."""
        signature = engine.definition(name).signature
        inputs, outputs = _trimmed(node.input), _trimmed(node.output)
        op = OperatorDef(type=name, name=node.name)
        op.output.extend(output or f"unused#{next(self.numbers)}" for output in outputs)
        arguments: dict[str, Any] = {}
        captured: dict[str, None] = {}
        for attribute in node.attribute:
            key, value = attribute.name, onnx.helper.get_attribute_value(attribute)
            if key in signature.inputs:  # an attribute that later opsets made an input
                at = signature.inputs.index(key)
                inputs += [""] * (at + 1 - len(inputs))
                inputs[at] = f"{key}#{next(self.numbers)}"
                is_float = attribute.type in (attribute.FLOAT, attribute.FLOATS)
                ops.append(self.constant(inputs[at], np.array(value, "f4" if is_float else "i8")))
            elif key == "seed":
                op.device_option.random_seed = int(np.float32(value).view(np.uint32))
            elif isinstance(value, GraphProto):
                arguments[key] = net = self.subnet(value, node, opsets, depth)
                captured |= dict.fromkeys(net.external_input[len(value.input) :])
            elif key not in _REDUNDANT:
                arguments[key] = value
        if any(subgraphs(node)):
            inputs = self.capture(node, captured, arguments, ops)
        if "opset" in signature.keywords:
            arguments["opset"] = opsets[domain_of(node.domain)]
        op.input.extend(inputs)
        op.arg.extend(MakeArgument(key, value) for key, value in arguments.items())
        return op

    def capture(
        self,
        node: NodeProto,
        read: Iterable[str],
        arguments: dict[str, Any],
        ops: list[OperatorDef],
    ) -> list[str]:
        """The inputs of If, Loop or Scan, in the form that `ops.bodies` describes."""
        wanted = set(node.input[: {"If": 1, "Loop": 2}.get(node.op_type, 0)])
        for value in arguments.values():
            wanted |= shape_sources(value.op) if isinstance(value, NetDef) else set()
        names = [name for name in dict.fromkeys([*node.input, *read]) if name]
        known = [name for name in names if name in wanted and name in self.fixed]
        traced = [name for name in names if name not in known]
        packed = f"captured#{next(self.numbers)}"
        self.emit(OperatorDef(type="onnx::SequenceConstruct", input=traced, output=[packed]), ops)
        operands = (
            [*node.input, ""] if len(node.input) == 1 and node.op_type == "Loop" else node.input
        )
        arguments.update(captured=traced + known, operands=list(operands))
        return [packed, *known]

    def emit(self, op: OperatorDef, ops: list[OperatorDef]) -> None:
        ops.append(op)
        if is_foldable(op, self.fixed):
            self.fixed.update(op.output)
        else:
            self.fixed.difference_update(op.output)  # another branch may have used these names

    def subnet(self, graph: GraphProto, node: NodeProto, opsets: Opsets, depth: int) -> NetDef:
        for formal, actual in zip(reversed(graph.input), reversed(node.input)):
            self.types.pop(formal.name, None)
            self.fixed.discard(formal.name)
            self.types.inherit(formal.name, actual)
        constants = [self.constant(*item) for item in initializers_of(graph).items()]
        return self.net(graph, constants, opsets, depth + 1)


def _trimmed(names: Iterable[str]) -> list[str]:
    """Without the optional ones at the end that are left out."""
    return list(itertools.dropwhile(lambda name: not name, reversed(list(names))))[::-1]


def translate(
    model: onnx.ModelProto, initializers: Mapping[str, np.ndarray], default_opset: int = 1
) -> NetDef:
    """The net for a model's nodes. It reads the initializers as blobs."""
    opsets = {"": default_opset} | _opsets(model.opset_import)
    if opsets[""] > onnx.defs.onnx_opset_version():
        raise BuildError(
            "the model's opset is newer than this version knows",
            got=f"opset {opsets['']}",
            fix=f"export it again for opset {onnx.defs.onnx_opset_version()} or lower",
        )
    translator = _Translator(model)
    translator.fixed.update(initializers)
    declared = {value.name for value in model.graph.input}
    for name, array in initializers.items():
        translator.types.note_array(name, array, constant=name not in declared)
    net = translator.net(model.graph, [], opsets, 0)
    if translator.unsupported:
        found = sorted(translator.unsupported.items())
        raise BuildError(
            "the model has operators that jaxnet does not support",
            got=", ".join(
                name if count == 1 else f"{name} ({count} times)" for name, count in found
            ),
            fix=f"check that they exist in opset {opsets['']}, or export the model without them",
        )
    if undefined := [n for n in net.external_input if n not in declared and n not in initializers]:
        raise BuildError(
            "the model reads values that no input, initializer or earlier node gives",
            got=", ".join(f"'{name}'" for name in undefined),
        )
    return net
