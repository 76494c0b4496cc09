"""Pooling over sliding windows."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.onnx.ops.axes import integers, positions
from jaxnet.onnx.ops.elementwise import widened
from jaxnet.onnx.ops.reductions import extremes
from jaxnet.onnx.ops.windows import Sizes, Window, auto_pad
from jaxnet.ops.dtypes import usable
from jaxnet.ops.registry import operator


class _Pool:
    """A window on one input, with the further padding that `ceil_mode` calls for."""

    def __init__(self, x: jax.Array, geometry: dict[str, Any]) -> None:
        space = x.shape[2:]
        self.window = window = Window.over(space, geometry["kernel_shape"], geometry)
        ceil = bool(geometry.get("ceil_mode")) and auto_pad(geometry) == "NOTSET"
        self.counts = window.counts(space, ceil)
        reach = np.multiply(np.subtract(self.counts, 1), window.strides) + window.spans
        self.pads = [(0, 0), (0, 0)] + [
            (before, max(end - size - before, after))
            for end, size, (before, after) in zip(integers(reach), space, window.pads)
        ]

    def reduce(self, x: jax.Array, start: Any, combine: Any, pads: Any = None) -> jax.Array:
        window = self.window
        pooled = lax.reduce_window(
            x,
            np.array(start, x.dtype),
            combine,
            (1, 1, *window.kernel),
            (1, 1, *window.strides),
            self.pads if pads is None else pads,
            window_dilation=(1, 1, *window.dilations),
        )
        return pooled[..., *map(slice, self.counts)]

    def taps(self, x: jax.Array, fill: Any) -> jax.Array:
        padded = jnp.pad(x, self.pads, constant_values=fill)
        return jnp.stack([padded[..., *places] for places in self.window.taps(self.counts)])


@operator("onnx::MaxPool")
def max_pool(
    x: jax.Array, *, storage_order: int = 0, num_outputs: int, **geometry: Any
) -> jax.Array | tuple[jax.Array, jax.Array]:
    pool, lowest = _Pool(x, geometry), extremes(x.dtype)[0]
    pooled = pool.reduce(x, lowest, lax.max)
    if num_outputs < 2:
        return pooled
    order = (0, 1, *reversed(range(2, x.ndim))) if storage_order else tuple(range(x.ndim))
    numbers = jnp.arange(x.size, dtype=usable(np.int64))
    places = pool.taps(numbers.reshape([x.shape[at] for at in order]).transpose(order), -1)
    first = lax.argmax((pool.taps(x, lowest) == pooled) & (places >= 0), 0, jnp.int32)
    return pooled, jnp.take_along_axis(places, first[None], 0)[0]


@operator("onnx::AveragePool")
def average_pool(x: jax.Array, *, count_include_pad: bool = False, **geometry: Any) -> jax.Array:
    pool, wide = _Pool(x, geometry), widened(x)
    counted, pads = jnp.ones((1, 1, *x.shape[2:]), wide.dtype), pool.pads
    if count_include_pad:  # but not the padding that `ceil_mode` adds
        asked = [(0, 0), (0, 0), *pool.window.pads]
        counted = jnp.pad(counted, asked, constant_values=1)
        pads = [(0, after - given) for (_, after), (_, given) in zip(pads, asked)]
    return (pool.reduce(wide, 0, lax.add) / pool.reduce(counted, 0, lax.add, pads)).astype(x.dtype)


@operator("onnx::LpPool")
def lp_pool(x: jax.Array, *, p: float = 2, **geometry: Any) -> jax.Array:
    total = _Pool(x, geometry).reduce(jnp.abs(widened(x)) ** p, 0, lax.add)
    return (total ** (1 / p)).astype(x.dtype)


@operator("onnx::MaxUnpool", static=("output_shape",))
def max_unpool(
    x: jax.Array,
    indices: jax.Array,
    output_shape: np.ndarray | None = None,
    *,
    kernel_shape: Sizes,
    **geometry: Any,
) -> jax.Array:
    window = Window.over(x.shape[2:], kernel_shape, geometry)
    sizes = zip(x.shape[2:], window.strides, window.kernel, window.pads)
    shape = [*x.shape[:2], *((n - 1) * stride + k - sum(pads) for n, stride, k, pads in sizes)]
    shape = shape if output_shape is None else integers(output_shape)
    flat = jnp.zeros(math.prod(shape), x.dtype)
    return flat.at[positions(indices, flat.size)].set(x).reshape(shape)
