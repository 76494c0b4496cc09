"""The HTML views of a ranker and of its history."""

from __future__ import annotations

from typing import Any

from jaxnet.core.net_view import net_sections
from jaxnet.layers import model_view
from jaxnet.layers.ranking.features import field_names
from jaxnet.layers.ranking.history import History
from jaxnet.schema.features import description
from jaxnet.views import markup
from jaxnet.views.markup import Markup


def ranker_view(ranker: Any) -> str:
    nets, encoder, history = ranker.nets, ranker.encoder, ranker.history
    read = {blob for op in nets.predict.op for blob in op.input}
    updated = {blob for op in nets.train.op for blob in op.output}
    shapes = model_view.filled_shapes(nets.init, read & updated)
    if ranker.layer_model is not None:
        titles = {field: column for column, field in field_names(nets.ids).items()}
        sections = model_view.layer_sections(ranker.layer_model, titles)
    else:
        sections = net_sections(nets.predict, shapes)
    if history.epochs:
        sections.append(markup.section("Epochs", _epochs(history), is_open=False))

    header, *rows = description.cells(encoder.profiles, encoder.features, encoder.vocabularies)
    columns = markup.table(header, rows, list, ["missing", "table rows"])
    facts = [
        f"{markup.counted(len(encoder.features), 'feature')} → {markup.listed(ranker.labels)}",
        model_view.parameter_count(shapes),
        *(_outcome(history) if history.epochs else []),
    ]
    notes = map(markup.note, nets.notes[:10])
    title = f"Ranker {ranker.family}"
    return markup.view(title, facts, *notes, markup.section("Columns", columns), *sections)


def history_view(history: History) -> str:
    return markup.view("History", _outcome(history), _epochs(history))


def _outcome(history: History) -> list[str]:
    kept = [f"kept epoch {history.best_epoch}"] if history.best_epoch else []
    return [markup.counted(len(history.epochs), "epoch"), *kept]


def _epochs(history: History) -> Markup:
    """The kept epoch is bold. Of a long run, the table holds the epochs around it."""
    names = [name for epoch in history.epochs[:1] for name in epoch if name != "labels"]

    def cells(epoch: dict[str, Any]) -> list[str]:
        texts = [_figure(epoch.get(name)) for name in names]
        return [markup.tag("b", text) for text in texts] if epoch is history.best else texts

    last = min(len(history.epochs), history.best_epoch + markup.MOST_ROWS // 2)
    skipped = max(0, last - markup.MOST_ROWS)
    earlier = [markup.note(f"after {markup.counted(skipped, 'earlier epoch')}")] if skipped else []
    return markup.tag("div", *earlier, markup.table(names, history.epochs[skipped:], cells, names))


def _figure(value: float | None) -> str:
    return (
        "undefined" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    )
