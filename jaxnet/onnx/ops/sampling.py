"""Operators that read an image at fractional positions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.onnx.ops.axes import along, positions
from jaxnet.onnx.ops.elementwise import widened
from jaxnet.onnx.ops.resizing import cubic_kernel
from jaxnet.onnx.ops.windows import Window
from jaxnet.ops.checks import expect
from jaxnet.ops.registry import operator

Taps = list[tuple[jax.Array, Any]]


def _taps(at: jax.Array, mode: str) -> Taps:
    """The whole positions that a fractional one reads on one axis, with their weights."""
    if mode == "nearest":
        return [(jnp.round(at), 1)]
    below = jnp.floor(at)
    if mode.endswith("linear"):
        return [(below, 1 - (at - below)), (below + 1, at - below)]
    return [(below + step, cubic_kernel(jnp.abs(below + step - at))) for step in range(-1, 3)]


def _terms(image: jax.Array, axes: Sequence[Taps]) -> list[jax.Array]:
    """The weighted corners of `image`, [channels, *space]. Outside it they are zero."""
    terms = []
    for corner in itertools.product(*axes):
        places = tuple(place.astype(jnp.int32) for place, _ in corner)
        read = image.at[:, *places].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        terms.append(read * math.prod(weight for _, weight in corner))
    return terms


def _reflected(at: jax.Array, low: float, high: float) -> jax.Array:
    span = high - low
    return high - jnp.abs((at - low) % (2 * span) - span) if span else jnp.zeros_like(at)


@operator("onnx::GridSample")
def grid_sample(
    x: jax.Array,
    grid: jax.Array,
    *,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> jax.Array:
    fits = grid.ndim == x.ndim == grid.shape[-1] + 2
    expect(fits, "the grid does not fit the input", got=f"{grid.shape} for {x.shape}")
    margin = 0.0 if align_corners else 0.5

    def axis_taps(share: jax.Array, size: int) -> Taps:
        low, high = -margin, size - 1 + margin

        def inside(at: jax.Array) -> jax.Array:
            at = _reflected(at, low, high) if padding_mode == "reflection" else at
            return at if padding_mode == "zeros" else jnp.clip(at, 0, size - 1)

        at = low + (share + 1) / 2 * (high - low)
        taps = _taps(at if mode.endswith("cubic") else inside(at), mode)
        return [(inside(place), weight) for place, weight in taps]

    def sample(image: jax.Array, points: jax.Array) -> Any:
        # The grid lists the last axis first.
        sizes = enumerate(image.shape[1:])
        return sum(_terms(image, [axis_taps(points[..., -1 - at], size) for at, size in sizes]))

    return jax.vmap(sample)(widened(x), widened(grid)).astype(x.dtype)


def _most_samples(
    rois: np.ndarray,
    sampling_ratio: int,
    spatial_scale: float,
    output_height: int,
    output_width: int,
) -> int:
    extents = (rois[:, 2:] - rois[:, :2]) * spatial_scale / (output_width, output_height)
    return sampling_ratio or int(extents.max(initial=0)) + 2


@operator("onnx::RoiAlign", sizes={"samples": _most_samples})
def roi_align(
    x: jax.Array,
    rois: jax.Array,
    indices: jax.Array,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: str = "output_half_pixel",
    samples: int,
) -> jax.Array:
    shifted = coordinate_transformation_mode == "half_pixel"

    def axis_samples(start: Any, end: Any, bins: int, size: int) -> tuple[Taps, Any, Any]:
        """Taps as [bins, samples], which of the samples count, and how many do."""
        step = (end - start if shifted else jnp.maximum(end - start, 1)) / bins
        count = sampling_ratio or jnp.maximum(jnp.ceil(step), 1)
        sample = jnp.arange(samples, dtype=step.dtype)
        at = start + step * (jnp.arange(bins, dtype=step.dtype)[:, None] + (sample + 0.5) / count)
        near = (at >= -1) & (at <= size)
        taps = _taps(jnp.clip(at, 0, size - 1), "linear")
        return [(place, weight * near) for place, weight in taps], sample < count, count

    def pool(box: jax.Array, image: jax.Array) -> jax.Array:
        left, top, right, bottom = box * spatial_scale - 0.5 * shifted
        rows, row_used, row_count = axis_samples(top, bottom, output_height, x.shape[2])
        columns, column_used, column_count = axis_samples(left, right, output_width, x.shape[3])
        rows = [(place[..., None, None], weight[..., None, None]) for place, weight in rows]
        terms = jnp.stack(_terms(jnp.asarray(x)[image], [rows, columns]))
        used = row_used[:, None, None] & column_used
        if mode == "max":
            return jnp.max(terms, (0, 3, 5), where=used, initial=-jnp.inf)
        return jnp.sum(terms, (0, 3, 5), where=used) / (row_count * column_count)

    return jax.vmap(pool)(widened(rois), positions(indices, x.shape[0])).astype(x.dtype)


def _over_leading_axes(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    return function if count == 0 else jax.vmap(_over_leading_axes(function, count - 1))


@operator("onnx::DeformConv")
def deform_conv(
    x: jax.Array,
    w: jax.Array,
    offset: jax.Array,
    bias: jax.Array | None = None,
    mask: jax.Array | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **geometry: Any,
) -> jax.Array:
    batch, channels, *space = x.shape
    window = Window.over(space, w.shape[2:], geometry)
    counts, taps = window.counts(space), math.prod(window.kernel)
    before = np.array([pads[0] for pads in window.pads]).reshape(-1, *[1] * len(space))
    regular = np.stack([np.mgrid[places] - before for places in window.taps(counts)])
    points = offset.reshape(batch, offset_group, *regular.shape) + regular.astype(offset.dtype)

    def sample(image: jax.Array, at: jax.Array) -> Any:
        return sum(_terms(image, [_taps(at[:, axis], "linear") for axis in range(len(space))]))

    images = x.reshape(batch, offset_group, channels // offset_group, *space)
    columns = _over_leading_axes(sample, 2)(images, points)
    if mask is not None:
        columns *= mask.reshape(batch, offset_group, 1, taps, *counts)
    depth = channels // group * taps
    columns = columns.reshape(batch, group, depth, math.prod(counts))
    y = (w.reshape(group, -1, depth) @ columns).reshape(batch, w.shape[0], *counts)
    return y if bias is None else y + along(bias, 1, y.ndim)
