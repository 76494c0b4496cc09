"""Resize and Upsample. The weights depend only on sizes, so NumPy works them out while tracing."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.onnx.ops.axes import along, axes_in, integers
from jaxnet.onnx.ops.elementwise import is_float, widened
from jaxnet.ops.checks import expect
from jaxnet.ops.registry import operator

Mode = Literal["nearest", "linear", "cubic"]
Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def cubic_kernel(distance: Any, a: float = -0.75) -> Any:
    """Keys's cubic convolution kernel, for distances of 0 or more, in NumPy or JAX."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return (distance <= 1) * near + ((distance > 1) & (distance < 2)) * far


@dataclasses.dataclass(frozen=True)
class _Axis:
    old: int
    new: int
    scale: float
    start: float
    end: float

    def sources(self, transformation: Transformation) -> np.ndarray:
        """Where on the old axis each new element lies."""
        at, last = np.arange(self.new, dtype=np.float64), self.old - 1
        width = self.scale * self.old  # not always a whole number
        centres = (at + 0.5) / self.scale - 0.5
        match transformation:
            case "half_pixel_symmetric":
                return centres + self.old / 2 * (1 - self.new / width)
            case "pytorch_half_pixel" | "align_corners" if self.new == 1:
                return at
            case "align_corners":
                return at * last / (self.new - 1)
            case "asymmetric":
                return at / self.scale
            case "tf_half_pixel_for_nn":
                return centres + 0.5
            case "tf_crop_and_resize":
                share = at / (self.new - 1) if self.new > 1 else at + 0.5
                return (self.start + share * (self.end - self.start)) * last
        return centres


def _plan(
    old: list[int], roi: Any, scales: Any, sizes: Any, policy: str, crops: bool
) -> list[_Axis]:
    by_scale, by_size = (given is not None and given.size > 0 for given in (scales, sizes))
    expect(by_scale != by_size, "either scales or sizes must be given")
    expect((sizes if by_size else scales).size == len(old), "each axis needs a scale or a size")
    expect(not crops or np.size(roi) == 2 * len(old), "each axis needs a start and an end in roi")
    starts, ends = roi.reshape(2, -1).tolist() if crops else ([0.0] * len(old), [1.0] * len(old))
    if by_scale:
        factors = scales.astype(np.float64)
        spans = np.multiply(old, np.subtract(ends, starts)).astype(np.float32)
        new = integers(np.floor(spans * scales))
    else:
        factors, new = sizes / np.maximum(old, 1), integers(sizes)
        if policy != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            new = integers(np.floor(factors * old + 0.5))
    return [_Axis(*fields) for fields in zip(old, new, factors.tolist(), starts, ends)]


def _taps(
    sources: np.ndarray, mode: Mode, stretch: float, cubic_a: float
) -> tuple[np.ndarray, np.ndarray]:
    """The old elements that each new one reads, and their weights."""
    reach = math.ceil((1 if mode == "linear" else 2) * stretch)
    taps = np.floor(sources)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(taps - sources[:, None]) / stretch
    weights = np.maximum(1 - distance, 0) if mode == "linear" else cubic_kernel(distance, cubic_a)
    return taps.astype(np.int32), weights


@operator("onnx::Resize", static=("roi", "scales", "sizes"))
def resize(
    x: jax.Array,
    roi: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
    *,
    mode: Mode = "nearest",
    coordinate_transformation_mode: Transformation = "half_pixel",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    ] = "round_prefer_floor",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    axes: tuple[int, ...] | None = None,
    antialias: bool = False,
    exclude_outside: bool = False,
    cubic_coeff_a: float = -0.75,
    extrapolation_value: float = 0.0,
    opset: int = 19,
) -> jax.Array:
    if opset == 10:  # which had no roi
        return upsample(x, roi, mode=mode)
    chosen = axes_in(range(x.ndim) if axes is None else axes, x.ndim)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    plan = _plan(
        [x.shape[at] for at in chosen], roi, scales, sizes, keep_aspect_ratio_policy, crops
    )
    y = x if mode == "nearest" else widened(x) if is_float(x) else x.astype(jnp.float32)
    outside = np.zeros((1,) * x.ndim, bool)
    for at, axis in zip(chosen, plan):
        sources = axis.sources(coordinate_transformation_mode)
        if np.array_equal(sources, np.arange(axis.old)) or (axis.scale == 1 and not crops):
            continue
        outside = outside | along((sources < 0) | (sources > axis.old - 1), at, x.ndim)
        if mode == "nearest":
            y = jnp.take(y, _ROUNDINGS[nearest_mode](sources).astype(np.int32), at, mode="clip")
            continue
        stretch = max(1 / axis.scale, 1) if antialias else 1
        taps, weights = _taps(sources, mode, stretch, cubic_coeff_a)
        if exclude_outside:
            weights = weights * ((taps >= 0) & (taps < axis.old))
        totals = weights.sum(1, keepdims=True)
        weights = (weights / np.where(totals == 0, 1, totals)).astype(y.dtype)
        weights = weights.reshape(weights.shape + (1,) * (x.ndim - 1 - at))
        y = jnp.sum(jnp.take(y, taps, at, mode="clip") * weights, at + 1)
    if crops:
        y = jnp.where(outside, jnp.asarray(extrapolation_value).astype(y.dtype), y)
    return (y if is_float(x) or mode == "nearest" else jnp.round(y)).astype(x.dtype)


@operator("onnx::Upsample", static=("scales",))
def upsample(x: jax.Array, scales: Any, *, mode: Mode = "nearest") -> jax.Array:
    along_axes = functools.partial(resize, mode=mode, coordinate_transformation_mode="asymmetric")
    # The nearest element was the one after on an axis that shrinks, and otherwise the one before.
    shrunk = along_axes(x, None, np.minimum(scales, 1), nearest_mode="ceil")
    return along_axes(shrunk, None, np.maximum(scales, 1), nearest_mode="floor")
