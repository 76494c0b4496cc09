"""Convolutions, plain, transposed and quantized."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.onnx.ops.axes import along, integers
from jaxnet.onnx.ops.casts import saturated
from jaxnet.onnx.ops.linear import centred
from jaxnet.onnx.ops.windows import Window, auto_pad
from jaxnet.ops.checks import expect
from jaxnet.ops.registry import operator


def _biased(y: jax.Array, bias: jax.Array | None) -> jax.Array:
    return y if bias is None else y + along(bias, 1, y.ndim)


@operator("onnx::Conv")
def conv(
    x: jax.Array, w: jax.Array, bias: jax.Array | None = None, *, group: int = 1, **geometry: Any
) -> jax.Array:
    fits = x.ndim == w.ndim > 2 and x.shape[1] == w.shape[1] * group
    expect(fits, "the filters do not fit the input", got=f"{w.shape} for {x.shape}, {group=}")
    window = Window.over(x.shape[2:], w.shape[2:], geometry)
    y = lax.conv_general_dilated(
        x, w, window.strides, window.pads, rhs_dilation=window.dilations, feature_group_count=group
    )
    return _biased(y, bias)


@operator("onnx::ConvInteger")
def conv_integer(
    x: jax.Array,
    w: jax.Array,
    x_zero: jax.Array | None = None,
    w_zero: jax.Array | None = None,
    **geometry: Any,
) -> jax.Array:
    w_zero = None if w_zero is None else along(w_zero, 0, w.ndim)
    return conv(centred(x, x_zero), centred(w, w_zero), **geometry)


@operator("onnx::QLinearConv")
def qlinear_conv(
    x: jax.Array,
    x_scale: jax.Array,
    x_zero: jax.Array,
    w: jax.Array,
    w_scale: jax.Array,
    w_zero: jax.Array,
    y_scale: jax.Array,
    y_zero: jax.Array,
    bias: jax.Array | None = None,
    **geometry: Any,
) -> jax.Array:
    total = _biased(conv_integer(x, w, x_zero, w_zero, **geometry), bias).astype(jnp.float32)
    return saturated(total * (x_scale * along(w_scale, 1, x.ndim) / y_scale), y_zero, y_zero.dtype)


@operator("onnx::ConvTranspose")
def conv_transpose(
    x: jax.Array,
    w: jax.Array,
    bias: jax.Array | None = None,
    *,
    group: int = 1,
    output_padding: tuple[int, ...] = (),
    output_shape: tuple[int, ...] = (),
    **geometry: Any,
) -> jax.Array:
    fits = x.ndim == w.ndim > 2 and x.shape[1] == w.shape[0]
    expect(fits, "the filters do not fit the input", got=f"{w.shape} for {x.shape}")
    space, mode = x.shape[2:], auto_pad(geometry)
    window = Window.over(space, w.shape[2:], geometry)
    extra = output_padding or (0,) * len(space)
    if output_shape or mode.startswith("SAME"):
        wanted = output_shape[-len(space) :] or np.multiply(space, window.strides)
        whole = np.multiply(window.strides, np.subtract(space, 1)) + extra + window.spans
        # An output larger than the whole result is extended at its end.
        window = window.sharing(integers(np.maximum(whole - wanted, 0)), mode)
        extra = tuple(integers(extra + np.maximum(wanted - whole, 0)))
    pads = [
        (span - 1 - before, span - 1 - after + more)
        for span, (before, after), more in zip(window.spans, window.pads, extra)
    ]
    grouped = w.reshape(group, w.shape[0] // group, *w.shape[1:]).swapaxes(1, 2)
    flipped = jnp.flip(lax.collapse(grouped, 0, 2), tuple(range(2, w.ndim)))
    y = lax.conv_general_dilated(
        x, flipped, (1,) * len(space), pads, window.strides, window.dilations, None, group
    )
    return _biased(y, bias)


@operator("onnx::Col2Im", static=("image_shape", "block_shape"))
def col2im(
    x: jax.Array, image_shape: np.ndarray, block_shape: np.ndarray, **geometry: Any
) -> jax.Array:
    space, block = integers(image_shape), integers(block_shape)
    window = Window.over(space, block, geometry)
    counts, taps = window.counts(space), math.prod(block)
    columns = x.reshape(x.shape[0], x.shape[1] // taps, taps, *counts)
    padded = [size + sum(pads) for size, pads in zip(space, window.pads)]
    image = jnp.zeros((*columns.shape[:2], *padded), x.dtype)
    for at, places in enumerate(window.taps(counts)):
        image = image.at[..., *places].add(columns[:, :, at])
    return image[..., *(slice(pads[0], pads[0] + size) for size, pads in zip(space, window.pads))]
