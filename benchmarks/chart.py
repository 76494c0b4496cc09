"""Draws docs/speed.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"
GREY = "#808080"  # legible on light and dark pages


def main() -> None:
    section = (DOCS / "performance.md").read_text().split("## Training")[1].split("\n#")[0]
    rows = re.findall(r"^\| `([^`]+)` \| [\d.]+ \| [\d.]+ \| \*\*([\d.]+)", section, re.MULTILINE)
    names, ratios = [name for name, _ in rows], [float(ratio) for _, ratio in rows]
    colours = dict.fromkeys(["text.color", "xtick.color", "ytick.color", "axes.labelcolor"], GREY)
    plt.rcParams.update(colours | {"svg.fonttype": "none", "svg.hashsalt": "jaxnet"})
    figure, axes = plt.subplots(figsize=(7, 0.9 + 0.32 * len(rows)), layout="constrained")
    axes.bar_label(axes.barh(names, ratios, color="#3b82c4"), fmt="%.2f", padding=3)
    axes.axvline(1, color=GREY, linestyle="--", linewidth=1)
    axes.set_xlabel("Training steps per second, relative to PyTorch with FBGEMM")
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    figure.savefig(DOCS / "speed.svg", transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
