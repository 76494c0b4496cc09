"""Draws a flow of data as inline SVG."""

from __future__ import annotations

import dataclasses
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from jaxnet.views.layout import Layout, Spot, lay_out
from jaxnet.views.markup import Markup, clipped, counted, listed, note, tag

MOST_NODES = 80
_MOST_ALIKE = 6
_LONGEST_LABEL = 26
_SHORTEST_LINK, _LONGEST_LINK, _MARGIN = 16, 44, 2
_LETTER = 6.7  # the width of a letter of an 11px monospace font
_INPUT, _LEARNED, _PLAIN = "46,160,110", "66,133,244", "128,128,128"


@dataclasses.dataclass(frozen=True)
class Node:
    """A box with a title and a line of detail. Its name shows when the pointer rests on it."""

    title: str
    detail: str = ""
    name: str = ""
    parameters: int = 0
    is_input: bool = False
    sources: tuple[int, ...] = ()


class Graph:
    """Nodes in the order in which they run, joined by the blobs that they read and write."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.writers: dict[str, int] = {}

    def add(self, node: Node, reads: Iterable[str] = (), writes: Iterable[str] = ()) -> None:
        sources = dict.fromkeys(self.writers[blob] for blob in reads if blob in self.writers)
        self.writers |= dict.fromkeys(writes, len(self.nodes))
        self.nodes.append(dataclasses.replace(node, sources=tuple(sources)))

    def drawn(self) -> Markup:
        """The picture, in which many parallel nodes of one kind become one."""
        nodes = _folded(self.nodes)
        if len(nodes) <= MOST_NODES:
            return _picture(nodes) if nodes else note("It is empty.")
        cut = note(f"These are the first {MOST_NODES} of {len(nodes):,} nodes.")
        return tag("div", _picture(nodes[:MOST_NODES]), cut)


def _folded(nodes: Sequence[Node]) -> list[Node]:
    """Nodes of one kind have like ancestors, so none feeds another and folding makes no cycle."""
    numbers: dict[object, int] = {}
    kinds: list[int] = []
    for node in nodes:
        look = node.detail if node.is_input else node.title
        kind = node.is_input, look, frozenset(kinds[source] for source in node.sources)
        kinds.append(numbers.setdefault(kind, len(numbers)))
    readers: list[set[int]] = [set() for _ in nodes]
    for node, number in zip(nodes, kinds):
        for source in node.sources:
            readers[source].add(number)
    roles = list(zip(kinds, map(frozenset, readers)))
    sizes = Counter(roles)
    groups: dict[object, list[int]] = {}
    for at, role in enumerate(roles):
        groups.setdefault(role if sizes[role] > _MOST_ALIKE else at, []).append(at)

    places: dict[int, int] = {}
    folded: list[Node] = []
    # A folded node may be fed by nodes that came after its first member, but never by a later kind.
    for members in sorted(groups.values(), key=lambda members: kinds[members[0]]):
        places |= dict.fromkeys(members, len(folded))
        sources = dict.fromkeys(places[source] for at in members for source in nodes[at].sources)
        merged = _merged([nodes[at] for at in members])
        folded.append(dataclasses.replace(merged, sources=tuple(sources)))
    return folded


def _merged(nodes: Sequence[Node]) -> Node:
    first = nodes[0]
    if len(nodes) == 1:
        return first
    return Node(
        counted(len(nodes), "input") if first.is_input else f"{len(nodes):,} x {first.title}",
        first.detail if all(node.detail == first.detail for node in nodes) else "",
        listed([node.name for node in nodes]),
        sum(node.parameters for node in nodes),
        first.is_input,
    )


def _labels(node: Node) -> list[str]:
    size = counted(node.parameters, "param") if node.parameters else ""
    lines = [clipped(node.title, _LONGEST_LABEL), clipped(node.detail, _LONGEST_LABEL), size]
    return [line for line in lines if line]


def _width(node: Node) -> float:
    def letters(line: str) -> int:
        return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)

    return 16 + _LETTER * max([4, *map(letters, _labels(node))])


def _height(node: Node) -> int:
    return 9 + 13 * len(_labels(node))


def _picture(nodes: Sequence[Node]) -> Markup:
    layout = lay_out([node.sources for node in nodes], [_width(node) for node in nodes])
    heights = [0] * (max(layout.rows) + 1)
    for node, row in zip(nodes, layout.rows):
        heights[row] = max(heights[row], _height(node))
    # Links that run far sideways need more room to be told apart.
    gaps = [_SHORTEST_LINK] * len(heights)
    for upper, lower in layout.links:
        sideways = abs(layout.centres[upper] - layout.centres[lower])
        gaps[upper.row] = max(gaps[upper.row], min(_LONGEST_LINK, round(sideways / 6)))
    tops = [0, *itertools.accumulate(map(sum, zip(heights, gaps)))]

    lines, heads = _edges(layout, tops, heights)
    boxes = [
        _box(node, layout.centres[Spot(at, row)], tops[row], heights[row])
        for at, (node, row) in enumerate(zip(nodes, layout.rows))
    ]
    width, height = round(layout.width) + 2 * _MARGIN, tops[-2] + heights[-1] + 2 * _MARGIN
    picture = tag(
        "svg",
        tag("g", tag("path", d=lines, fill="none", stroke="currentColor"), tag("path", d=heads),
            opacity=0.55),
        *boxes,
        viewBox=f"{-_MARGIN} {-_MARGIN} {width} {height}",
        width=width,
        height=height,
        role="img",
        aria_label=f"A graph of {counted(len(nodes), 'node')}",
        fill="currentColor",
        text_anchor="middle",
        # A wide picture shrinks for as long as it can be read, and then scrolls.
        style="font:11px ui-monospace,Menlo,Consolas,monospace;height:auto;max-width:100%;"
        f"min-width:{round(0.7 * width)}px",
    )  # fmt: skip
    return tag("div", picture, style="overflow:auto;max-height:80em;margin:6px 0")


def _edges(layout: Layout, tops: Sequence[int], heights: Sequence[int]) -> tuple[str, str]:
    """The paths of all lines and of their arrowheads. Markers would need ids, which clash."""
    lines, heads = [], {}
    for upper, lower in layout.links:
        x0, x1 = round(layout.centres[upper]), round(layout.centres[lower])
        y0, y1 = tops[upper.row] + heights[upper.row], tops[lower.row] - 5
        arrives = layout.rows[lower.node] == lower.row
        middle, end = (y0 + y1) // 2, y1 if arrives else y1 + 5 + heights[lower.row]
        lines.append(f"M{x0} {y0}C{x0} {middle} {x1} {middle} {x1} {y1}V{end}")
        if arrives:
            heads[lower] = f"M{x1 - 3} {y1}h6l-3 5z"
    return "".join(lines), "".join(heads.values())


def _box(node: Node, centre: float, top: int, height: int) -> Markup:
    colour = _INPUT if node.is_input else _LEARNED if node.parameters else _PLAIN
    width, labels = round(_width(node)), _labels(node)
    frame = tag(
        "rect",
        x=-width / 2,
        width=width,
        height=height,
        rx=14 if node.is_input else 4,
        fill=f"rgba({colour},.16)",
        stroke=f"rgb({colour})",
    )
    first = (height - 13 * len(labels)) // 2 + 10
    texts = [
        tag("text", label, y=first + 13 * at, **({"opacity": 0.8} if at else {"font_weight": 700}))
        for at, label in enumerate(labels)
    ]
    place = f"translate({round(centre)} {top})"
    return tag("g", tag("title", node.name), frame, *texts, transform=place)
