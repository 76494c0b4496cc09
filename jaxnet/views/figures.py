"""Matplotlib figures that can be read on light and on dark backgrounds."""

from __future__ import annotations

import io
from typing import Any

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError(
        'plots need matplotlib\n  fix:   run pip install ".[plot]" in a clone of jaxnet'
    ) from error

# Each has a contrast of at least 3.5 to 1 with both white and a dark theme's near-black.
GREY = "#828282"
COLOURS = ["#2f7fe0", "#d9640a", "#1b9160", "#c850b0", "#8a6fe0", "#a08000"]


class Plot(Figure):
    """A figure that pyplot does not hold on to, and that a notebook shows with no set-up."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=2 * self.dpi)  # sharp on dense screens
        return image.getvalue(), {"width": round(self.get_figwidth() * self.dpi)}


def panels(count: int, width: float, height: float) -> list[Any]:
    """The axes of a new transparent figure, side by side, each of that size in inches."""
    figure = Plot(figsize=(count * width, height), layout="constrained", facecolor="none")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.set_facecolor("none")
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.tick_params(colors=GREY)
        axes.grid(color=GREY, alpha=0.2)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_color(GREY)
    return row


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is, not as a formula or as a hidden legend entry."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def add_legend(axes: Any, place: str = "best") -> None:
    axes.legend(loc=place, frameon=False, labelcolor=axes.xaxis.label.get_color())
