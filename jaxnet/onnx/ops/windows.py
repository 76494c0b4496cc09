"""The geometry that convolutions and pools share."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from jaxnet.ops.checks import expect

Sizes = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Window:
    """A kernel that slides over the axes after the first two."""

    kernel: Sizes
    strides: Sizes
    dilations: Sizes
    pads: tuple[tuple[int, int], ...]

    @classmethod
    def over(
        cls, space: Sequence[int], kernel: Sequence[int], attributes: dict[str, Any]
    ) -> Window:
        """From the attributes `strides`, `dilations`, `pads` and `auto_pad`."""
        rank = len(space)
        strides = tuple(attributes.get("strides") or (1,) * rank)
        dilations = tuple(attributes.get("dilations") or (1,) * rank)
        pads = attributes.get("pads") or (0,) * 2 * rank
        expect(
            rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2,
            "the window does not have the input's number of spatial axes",
            got=f"kernel {tuple(kernel)}, strides {strides}, pads {pads} for {tuple(space)}",
        )
        window = cls(tuple(kernel), strides, dilations, tuple(zip(pads[:rank], pads[rank:])))
        mode = auto_pad(attributes)
        if mode == "NOTSET":
            return window
        totals = [
            0 if mode == "VALID" else max((size - 1) // stride * stride + span - size, 0)
            for size, stride, span in zip(space, strides, window.spans)
        ]
        return window.sharing(totals, mode)

    def sharing(self, totals: Sequence[int], mode: str) -> Window:
        """This window, with each axis's total padding shared between its two ends."""
        before = [total // 2 if mode == "SAME_UPPER" else total - total // 2 for total in totals]
        return dataclasses.replace(self, pads=tuple((b, t - b) for b, t in zip(before, totals)))

    @property
    def spans(self) -> Sizes:
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilations))

    def counts(self, space: Sequence[int], ceil: bool = False) -> Sizes:
        """The number of places on each axis. None starts in the padding at the end."""
        counts = []
        for size, stride, span, (before, after) in zip(space, self.strides, self.spans, self.pads):
            count = (size + before + after - span + ceil * (stride - 1)) // stride + 1
            counts.append(count - (ceil and (count - 1) * stride >= size + before))
        expect(min(counts) > 0, "the window is larger than the input", got=f"{self} on {space}")
        return tuple(counts)

    def taps(self, counts: Sizes) -> Iterator[tuple[slice, ...]]:
        """For each element of the kernel, the places of the padded input that it meets."""
        for tap in itertools.product(*map(range, self.kernel)):
            yield tuple(
                slice(at * gap, at * gap + (count - 1) * stride + 1, stride)
                for at, gap, count, stride in zip(tap, self.dilations, counts, self.strides)
            )


def auto_pad(attributes: dict[str, Any]) -> str:
    mode = attributes.get("auto_pad") or b"NOTSET"
    known = mode in (b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER")
    expect(known, "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER", got=repr(mode))
    return str(mode.decode())
