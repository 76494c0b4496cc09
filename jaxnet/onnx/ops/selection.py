"""Selections whose size is only known once they are made, so they run on the host."""

from __future__ import annotations

import numpy as np

from jaxnet.engine import host_operator
from jaxnet.onnx.ops.axes import axis_in, integer


@host_operator("onnx::Unique")
def unique(
    x: np.ndarray, *, axis: int | None = None, sorted: bool = True
) -> tuple[np.ndarray, ...]:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis_in(axis, x.ndim))
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # which also serve for strings
    _, first, inverse, counts = np.unique(ranks, True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    indices = (first[order], np.argsort(order)[inverse.ravel()], counts[order])
    return np.take(x, first[order], axis), *(index.astype(np.int64) for index in indices)


@host_operator("onnx::NonMaxSuppression")
def non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    most: np.ndarray | None = None,
    iou_threshold: np.ndarray | None = None,
    score_threshold: np.ndarray | None = None,
    *,
    center_point_box: bool = False,
) -> np.ndarray:
    a, b = boxes[..., :2], boxes[..., 2:]
    a, b = (a - b / 2, a + b / 2) if center_point_box else (a, b)
    lows, highs = np.minimum(a, b), np.maximum(a, b)
    areas = (highs - lows).prod(-1)
    allowed = 0 if iou_threshold is None else iou_threshold.reshape(())
    selected = []
    for image, kind in np.ndindex(scores.shape[:2]):
        low, high, area = lows[image], highs[image], areas[image]
        left = np.argsort(-scores[image, kind], kind="stable")
        if score_threshold is not None:
            left = left[scores[image, kind, left] > score_threshold.reshape(())]
        for _ in range(0 if most is None else min(integer(most), len(left))):
            if not len(left):
                break
            best, left = left[0], left[1:]
            selected.append((image, kind, best))
            sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
            shared = np.maximum(sides, 0).prod(-1)
            with np.errstate(invalid="ignore"):
                left = left[~(shared / (area[left] + area[best] - shared) > allowed)]
    return np.array(selected, np.int64).reshape(-1, 3)
