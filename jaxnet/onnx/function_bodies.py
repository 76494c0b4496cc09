"""Operators that are defined as graphs of others: ONNX's own, and those local to a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def standard_body(
    schema: Any, opset: int, node: NodeProto, types: Mapping[str, TypeProto]
) -> FunctionProto | None:
    """The body that ONNX gives for `node`, which may depend on its attributes and input types."""
    if versions := schema.context_dependent_function_opset_versions:
        input_types = [types.get(name, TypeProto()).SerializeToString() for name in node.input]
        body = schema.get_context_dependent_function_with_opset_version(
            _nearest(versions, opset), node.SerializeToString(), input_types
        )
    elif versions := schema.function_opset_versions:
        body = schema.get_function_with_opset_version(_nearest(versions, opset))
    else:
        return None
    return FunctionProto.FromString(body) if body else None


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def instantiate(function: FunctionProto, call: NodeProto, prefix: str) -> list[NodeProto]:
    """The function's nodes, reading and writing the call's values and using its attributes."""
    names = {"": ""} | dict.fromkeys(function.input, "") | dict(zip(function.input, call.input))
    attributes = {a.name: a for a in (*function.attribute_proto, *call.attribute)}

    def rename(name: str) -> str:
        return names.get(name, prefix + name)

    nodes = list(FunctionProto(node=function.node).node)
    _rewrite(nodes, rename, attributes)
    results = [
        (rename(inner), outer) for inner, outer in zip(function.output, call.output) if outer
    ]
    return nodes + [onnx.helper.make_node("Identity", [a], [b]) for a, b in results]


def _rewrite(
    nodes: Iterable[NodeProto],
    rename: Callable[[str], str],
    attributes: Mapping[str, AttributeProto],
) -> None:
    for node in nodes:
        node.input[:] = map(rename, node.input)
        node.output[:] = map(rename, node.output)
        for graph in subgraphs(node):
            sparse = (tensor.values for tensor in graph.sparse_initializer)
            values: list[Any] = [*graph.input, *graph.output, *graph.value_info]
            for value in (*values, *graph.initializer, *sparse):
                value.name = rename(value.name)
            _rewrite(graph.node, rename, attributes)
        for attribute in [a for a in node.attribute if a.ref_attr_name]:
            if attribute.ref_attr_name in attributes:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            else:
                node.attribute.remove(attribute)
