"""The HTML views of models: the graph, with shapes and parameter counts."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from jaxnet import schema
from jaxnet.core.net_view import Shapes, net_sections
from jaxnet.layers.records import blobs_of, describe
from jaxnet.layers.tags import Tags
from jaxnet.views import markup
from jaxnet.views.graph import Graph, Node
from jaxnet.views.markup import Markup


def model_view(model: Any) -> str:
    """For a `ModelHelper`, which has a net and no layers."""
    shapes = filled_shapes(model.param_init_net.Proto(), set(map(str, model.params)))
    facts = [markup.counted(len(model.Proto().op), "operator"), parameter_count(shapes)]
    sections = net_sections(model.Proto(), shapes)
    return markup.view(f"{type(model).__name__} {model.name}", facts, *sections)


def layer_model_view(model: Any) -> str:
    facts = [markup.counted(len(model.layers), "layer"), parameter_count(_trained_shapes(model))]
    return markup.view(f"{type(model).__name__} {model.name}", facts, *layer_sections(model, {}))


def filled_shapes(init_net: Any, blobs: Collection[str]) -> Shapes:
    """The shapes that the net's fill operators give to these blobs."""
    fills = (op for op in init_net.op if op.output and op.output[0] in blobs)
    return {op.output[0]: list(arg.ints) for op in fills for arg in op.arg if arg.name == "shape"}


def parameter_count(shapes: Shapes) -> str:
    return markup.counted(sum(map(math.prod, shapes.values())), "parameter")


def layer_sections(model: Any, titles: Mapping[str, str]) -> list[Markup]:
    """`titles` renames inputs. A shared parameter is counted once, and a frozen one never."""
    graph, trained, seen = Graph(), _trained_shapes(model), set[str]()
    for record in (model.input_feature_schema, model.trainer_extra_schema):
        for name, field in _inputs(record):
            title = titles.get(name, name)
            graph.add(Node(title, _brief(field), title, is_input=True), writes=blobs_of(field))
    rows = []
    for layer in model.layers:
        size, parameters = 0, []
        for parameter in layer.get_parameters():
            blob = str(parameter.parameter)
            if not parameter.shape and blob not in trained:
                continue  # a placeholder, such as an unquantized table's scales
            remark = " shared" if blob in seen else "" if blob in trained else " not trained"
            parameters.append(f"{blob.rpartition('/')[2]} {list(parameter.shape or ())}{remark}")
            size += 0 if remark else parameter.size
            seen.add(blob)
        kind, output = layer.get_type().lstrip("_"), describe(layer.output_schema)
        node = Node(kind, _brief(layer.output_schema), f"{layer.name}: {output}", size)
        written = [blob for blob in blobs_of(layer.output_schema) if blob not in graph.writers]
        graph.add(node, blobs_of(layer.input_record), written)
        role = "not in prediction" if Tags.EXCLUDE_FROM_PREDICTION in layer.tags else ""
        count = f"{size:,}" if size else ""
        rows.append([layer.name, kind, output, markup.listed(parameters), count, role])

    header = ["layer", "type", "output of a row", "parameters", "count", "note"]
    return [
        markup.section("Graph", graph.drawn()),
        markup.section("Layers", markup.table(header, rows, list, ["count"]), is_open=False),
    ]


def _trained_shapes(model: Any) -> Shapes:
    parameters = (parameter for layer in model.layers for parameter in layer.get_parameters())
    return {
        str(parameter.parameter): parameter.shape
        for parameter in parameters
        if parameter.shape is not None and model.optimizer_of(parameter.parameter) != model.NoOptim
    }


def _brief(field: Any) -> str:
    """Like `describe`, without the types within a struct, for which a box has no room."""
    if isinstance(field, schema.List):
        return f"list of {_brief(field['values'])}"
    return f"{{{', '.join(field.fields)}}}" if isinstance(field, schema.Struct) else describe(field)


def _inputs(field: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The scalars and lists of a record, by name."""
    if isinstance(field, schema.Struct):
        for name, child in field.get_children():
            yield from _inputs(child, f"{path}:{name}" if path else name)
    else:
        yield path or "input", field
