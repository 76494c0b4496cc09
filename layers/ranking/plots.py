"""Learning curves, and ROC and calibration plots. They need Matplotlib."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxnet.errors import DataError
from jaxnet.layers.ranking import curves, metrics
from jaxnet.layers.ranking.evaluation import Outcomes
from jaxnet.layers.ranking.history import History
from jaxnet.views import figures

Columns = tuple[np.ndarray, np.ndarray, np.ndarray]


def learning_curves(history: History, names: Sequence[str]) -> Any:
    if not history.epochs:
        raise DataError("there are no epochs to plot", fix="call fit first")
    if "labels" in names:
        raise DataError("'labels' is not a metric", fix="name one, such as 'auc'")
    # A regression's training loss is in other units than its RMSE, so they share no panel.
    usual = [["train_loss", "log_loss"], ["auc"], ["rmse"]]
    present = [[name for name in group if name in history.epochs[0]] for group in usual]
    groups = [[name] for name in names] or [group for group in present if group]
    row = figures.panels(len(groups), 4.2, 3.1)
    for axes, group in zip(row, groups):
        for name in group:
            is_training = name == "train_loss"
            axes.plot(
                history["epoch"],
                np.array(history[name], float),
                "o-",
                markersize=3.5,
                color=figures.COLOURS[1 if is_training else 0],
                label="training" if is_training else "validation",
            )
        axes.axvline(history.best_epoch, color=figures.GREY, linestyle=":", label="kept")
        axes.set(xlabel="epoch", ylabel="loss" if len(group) > 1 else group[0].replace("_", " "))
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        figures.add_legend(axes)
    return row[0].figure


def roc_plot(model: Any, scored: Iterable[Any], axes: Any) -> Any:
    lines = []
    for name, columns in _by_label(model, scored):
        if (area := metrics.auc(*columns)) is None:
            raise DataError("a ROC curve needs rows of both classes", got=f"one class for {name}")
        lines.append((f"{name}, AUC {area:.3f}", curves.roc(*columns)))
    return _against_diagonal(axes, lines, "-", "false positive rate", "true positive rate")


def calibration_plot(model: Any, scored: Iterable[Any], bins: int, axes: Any) -> Any:
    lines = [(name, curves.calibration(*rows, bins)) for name, rows in _by_label(model, scored)]
    return _against_diagonal(axes, lines, "o-", "predicted probability", "rate of positives")


def _by_label(model: Any, scored: Iterable[Any]) -> Iterator[tuple[str, Columns]]:
    """For each label, its name in a legend, and the labels, scores and weights of all rows."""
    if model.encoder.target.task != "binary":
        raise DataError("this plot needs labels of 0 and 1", got="a regression model")
    outcomes = Outcomes.of(scored)
    weights = np.ones(len(outcomes.labels)) if outcomes.weights is None else outcomes.weights
    if not weights.any():
        raise DataError("there are no rows to plot", got="weights that are all 0")
    for label, y, scores in zip(model.labels, outcomes.labels.T, outcomes.scores.T):
        yield f"{model.family}: {label}", (y, scores, weights.astype(np.float64))


def _against_diagonal(
    axes: Any, lines: Sequence[tuple[str, Any]], style: str, x_name: str, y_name: str
) -> Any:
    axes = figures.panels(1, 4.2, 4)[0] if axes is None else axes
    for name, points in lines:
        axes.plot(*points, style, markersize=4, label=figures.literal(name))
    # Anchored at the origin alone, so that the axes still fit rates of a few in a thousand.
    axes.axline((0, 0), slope=1, color=figures.GREY, linestyle=":", linewidth=1)
    axes.set(xlabel=x_name, ylabel=y_name)
    figures.add_legend(axes, "lower right")
    return axes.figure
