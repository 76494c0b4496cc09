"""The HTML view of a net: its graph, and a table of its operators."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from jaxnet import engine, origins
from jaxnet.views import markup
from jaxnet.views.graph import Graph, Node
from jaxnet.views.markup import Markup

Shapes = Mapping[str, Sequence[int]]


def net_view(net: Any) -> str:
    facts = [markup.counted(len(net.op), "operator")]
    return markup.view(f"Net {net.name}", facts, *net_sections(net, {}))


def net_sections(net: Any, parameters: Shapes) -> list[Markup]:
    """A parameter is not drawn, but counted with the first operator that reads it."""
    graph, uncounted = Graph(), dict(parameters)
    for at, op in enumerate(net.op):
        for blob in op.input:
            if blob and blob not in graph.writers and blob not in parameters:
                graph.add(Node(blob, name=blob, is_input=True), writes=[blob])
        size = sum(math.prod(uncounted.pop(blob)) for blob in op.input if blob in uncounted)
        shapes = " ".join(str(list(parameters[blob])) for blob in op.input if blob in parameters)
        outputs = [blob for blob in op.output if blob]
        name = f"operator {at}, which writes {markup.listed(outputs)}"
        graph.add(Node(op.type, shapes or "".join(outputs[:1]), name, size), op.input, outputs)

    header = ["#", "operator", "inputs", "outputs", "arguments", "added at"]
    operators = markup.table(
        header, range(len(net.op)), lambda at: [at, *_cells(net.op[at])], ["#"]
    )
    return [
        markup.section("Graph", graph.drawn()),
        markup.section("Operators", operators, is_open=False),
    ]


def _cells(op: Any) -> list[str]:
    arguments = [f"{name}={_brief(value)}" for name, value in engine.arguments_of(op).items()]
    lists = (op.input, op.output, arguments)
    return [op.type, *map(markup.listed, lists), origins.line_of(op) or ""]


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join([*map(_brief, value[:4]), *['…'] * (len(value) > 4)])}]"
    if isinstance(value, bytes):
        return reprlib.repr(value.decode(errors="replace"))
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if isinstance(value, int) else f"<{type(value).__name__}>"
