"""Draws nets and plans as Graphviz graphs. It needs the `pydot` package."""

from __future__ import annotations

import importlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from jaxnet.core.dataflow import get_output_producers, get_ssa
from jaxnet.proto import caffe2_pb2

__all__ = [
    "BLOB_STYLE",
    "OP_STYLE",
    "GetBlobNodeProducer",
    "GetOpNodeProducer",
    "GetOperatorMapForPlan",
    "GetPlanGraph",
    "GetPydotGraph",
    "GetPydotGraphMinimal",
]

OP_STYLE = {"shape": "box", "style": "filled", "fillcolor": "lightblue"}
BLOB_STYLE = {"shape": "ellipse"}

NodeProducer = Callable[..., Any]


def _pydot() -> Any:
    try:
        return importlib.import_module("pydot")
    except ImportError:
        raise ImportError("drawing a net needs pydot: pip install pydot") from None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # DOT gives ':' a meaning outside quotes


def GetOpNodeProducer(append_output: bool, **style: Any) -> NodeProducer:
    def node(op: caffe2_pb2.OperatorDef, op_id: int) -> Any:
        title = f"{op.name}/{op.type}" if op.name else op.type
        lines = [f"{title} (op#{op_id})", *(op.output if append_output else ())]
        return _pydot().Node(_quoted("\n".join(lines)), **style)

    return node


def GetBlobNodeProducer(**style: Any) -> NodeProducer:
    return lambda node_name, label: _pydot().Node(node_name, label=label, **style)


def _start(source: Any, name: str | None, rankdir: str) -> tuple[caffe2_pb2.NetDef, Any]:
    net = source.Proto() if hasattr(source, "Proto") else source
    if not isinstance(net, caffe2_pb2.NetDef):
        net = caffe2_pb2.NetDef(op=net)
    return net, _pydot().Dot(_quoted(name or net.name or "net"), rankdir=rankdir)


def GetPydotGraph(
    operators_or_net: Any,
    name: str | None = None,
    rankdir: str = "LR",
    op_node_producer: NodeProducer | None = None,
    blob_node_producer: NodeProducer | None = None,
) -> Any:
    """Operators and blobs. A blob has a node for each value that it takes."""
    net, graph = _start(operators_or_net, name, rankdir)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    blob_node = blob_node_producer or GetBlobNodeProducer(**BLOB_STYLE)
    ssa, blobs = get_ssa(net)[0], {}
    for at, (reads, writes) in enumerate(ssa):
        graph.add_node(node := op_node(net.op[at], at))
        for blob in (*reads, *writes):
            if blob not in blobs:
                blobs[blob] = blob_node(_quoted(f"{blob[0]}#{blob[1]}"), label=_quoted(blob[0]))
                graph.add_node(blobs[blob])
            ends = (node, blobs[blob]) if blob in writes else (blobs[blob], node)
            graph.add_edge(_pydot().Edge(*ends))
    return graph


def GetPydotGraphMinimal(
    operators_or_net: Any,
    name: str | None = None,
    rankdir: str = "LR",
    minimal_dependency: bool = False,
    op_node_producer: NodeProducer | None = None,
) -> Any:
    """Operators only. `minimal_dependency` leaves out edges that a longer path implies."""
    net, graph = _start(operators_or_net, name, rankdir)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    nodes = [op_node(op, at) for at, op in enumerate(net.op)]
    ssa = get_ssa(net)[0]
    producers = get_output_producers(ssa)
    ancestors: list[set[int]] = []
    for node, (reads, _) in zip(nodes, ssa):
        graph.add_node(node)
        parents = {producers[blob] for blob in reads if blob in producers}
        implied = set().union(*(ancestors[parent] for parent in parents))
        ancestors.append(parents | implied)
        for parent in sorted(parents - implied if minimal_dependency else parents):
            graph.add_edge(_pydot().Edge(nodes[parent], node))
    return graph


def GetOperatorMapForPlan(plan_def: caffe2_pb2.PlanDef) -> dict[str, Any]:
    return {f"{plan_def.name}_{net.name}": net.op for net in plan_def.network}


def GetPlanGraph(plan_def: caffe2_pb2.PlanDef, name: str | None = None, rankdir: str = "TB") -> Any:
    """The tree of steps, with nets as its leaves."""
    pydot = _pydot()
    graph = pydot.Dot(_quoted(name or plan_def.name), rankdir=rankdir)

    def add(path: str, label: str, steps: Iterable[Any], nets: Iterable[str]) -> Any:
        graph.add_node(node := pydot.Node(path, label=_quoted(label), **OP_STYLE))
        children = [(s.name, s.substep, s.network) for s in steps] + [(n, (), ()) for n in nets]
        for at, child in enumerate(children):
            graph.add_edge(pydot.Edge(node, add(f"{path}_{at}", *child)))
        return node

    add("plan", plan_def.name, plan_def.execution_step, ())
    return graph
