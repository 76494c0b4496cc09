"""Changes of element type, and linear quantization."""

from __future__ import annotations

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import lax

from jaxnet.engine import host_operator
from jaxnet.onnx.ops.axes import along, axis_in
from jaxnet.onnx.ops.elementwise import is_float, widened
from jaxnet.onnx.tensors import code_of, dtype_of, map_elements, usable_dtype
from jaxnet.ops.checks import expect
from jaxnet.ops.registry import operator

Rounding = Literal["up", "down", "nearest"]


def _to_power_of_two(x: jax.Array, saturate: bool, round_mode: Rounding) -> jax.Array:
    """To float8e8m0, which is a float32's exponent alone."""
    bits = lax.bitcast_convert_type(jnp.abs(x.astype(jnp.float32)), jnp.int32)
    carry = {"up": (1 << 23) - 1, "nearest": 1 << 22, "down": 0}[round_mode]
    exponent = jnp.where(bits <= 1 << 22, 0, (bits + carry) >> 23)
    exponent = jnp.minimum(exponent, 254) if saturate else jnp.where(bits < 1 << 22, 255, exponent)
    exponent = jnp.where(jnp.isnan(x), 255, exponent).astype(jnp.uint8)
    return lax.bitcast_convert_type(exponent, jnp.float8_e8m0fnu)


def convert(
    x: jax.Array, dtype: np.dtype, saturate: bool = True, round_mode: Rounding = "up"
) -> jax.Array:
    x = jnp.asarray(x)
    if x.dtype == dtype:
        return x
    if dtype == jnp.float8_e8m0fnu:
        return _to_power_of_two(x, saturate, round_mode)
    if dtype.name.startswith(("float8", "float6", "float4")):
        x = x if x.dtype == jnp.float64 else x.astype(jnp.float32)
        largest = float(jnp.finfo(dtype).max)
        clipped = saturate or not dtype.name.startswith("float8")
        x = jnp.clip(x, -largest, largest) if clipped else x
        if dtype.name.endswith("fnuz"):  # XLA rounds to -0, whose bits mean NaN in these types
            x = jnp.where(jnp.abs(x) <= float(jnp.finfo(dtype).smallest_subnormal) / 2, 0, x)
    if is_float(x) and jnp.issubdtype(dtype, jnp.integer) and jnp.iinfo(dtype).bits < 8:
        # ONNX leaves values out of range undefined. These types give 0 for them in NumPy.
        x, limits = jnp.trunc(widened(x)), jnp.iinfo(dtype)
        x = jnp.where((x >= int(limits.min)) & (x <= int(limits.max)), x, 0)
    return x.astype(dtype)


@operator("onnx::Cast")
def cast(x: jax.Array, *, to: int, saturate: bool = True, round_mode: Rounding = "up") -> jax.Array:
    return convert(x, usable_dtype(to), saturate, round_mode)


@operator("onnx::CastLike", shape_only=("like",))
def cast_like(
    x: jax.Array, like: jax.Array, *, saturate: bool = True, round_mode: Rounding = "up"
) -> jax.Array:
    return convert(x, like.dtype, saturate, round_mode)


def _as_text(number: Any) -> bytes:
    if isinstance(number, bytes):
        return number
    if isinstance(number, bool | np.bool_ | int | np.integer):
        return b"%d" % number
    text = np.format_float_positional(number, trim="-")
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(text, text).encode()


def _as_number(text: bytes, whole: bool) -> float:
    try:
        return int(text) if whole and text.strip().lstrip(b"+-").isdigit() else float(text)
    except ValueError:
        expect(False, "a string is not a number", got=f"{text!r:.80}")
        raise


@host_operator("onnx::CastText", ignore=("saturate", "round_mode"))
def cast_text(x: np.ndarray, *, to: int) -> np.ndarray:
    """`Cast` to or from strings."""
    if to == onnx.TensorProto.STRING:
        x = x.astype(np.float32) if is_float(x) and x.dtype.itemsize < 4 else x
        return np.array([_as_text(element) for element in x.flat], object).reshape(x.shape)
    dtype = dtype_of(to)
    return map_elements(lambda text: _as_number(text, dtype.kind in "iu"), x, dtype=dtype)


@host_operator("onnx::CastLikeText", ignore=("saturate", "round_mode"))
def cast_like_text(x: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cast_text(x, to=code_of(like.dtype))


@operator("onnx::BitCast")
def bit_cast(x: jax.Array, *, to: int) -> jax.Array:
    dtype = usable_dtype(to)
    expect(dtype.itemsize == x.dtype.itemsize, "the types differ in width", got=f"{x.dtype}")
    return jnp.asarray(x).view(dtype)


def _spread(value: jax.Array, x: jax.Array, axis: int, block_size: int) -> jax.Array:
    """A scale or zero point for the tensor, for an axis or for blocks, made to fit `x`."""
    if block_size:
        axis = axis_in(axis, x.ndim)
        return lax.slice_in_dim(jnp.repeat(value, block_size, axis), 0, x.shape[axis], axis=axis)
    return value.reshape(()) if value.size == 1 else along(value, axis_in(axis, x.ndim), x.ndim)


def saturated(scaled: jax.Array, zero_point: Any, dtype: np.dtype) -> jax.Array:
    """Rounds to even, shifts and clips to an integer type."""
    limits = jnp.iinfo(dtype)
    shifted = jnp.round(widened(scaled)) + jnp.asarray(zero_point).astype(jnp.float32)
    return jnp.clip(shifted, int(limits.min), int(limits.max)).astype(dtype)


@operator("onnx::QuantizeLinear")
def quantize_linear(
    x: jax.Array,
    scale: jax.Array,
    zero_point: jax.Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> jax.Array:
    dtype = dtype_of(output_dtype or code_of(np.uint8 if zero_point is None else zero_point.dtype))
    exact = is_float(scale) and scale.dtype.itemsize > 1
    working = usable_dtype(precision) if precision else scale.dtype if exact else jnp.float32
    divisor = jnp.broadcast_to(_spread(scale.astype(working), x, axis, block_size), x.shape)
    # XLA would multiply by the reciprocal, which moves values that lie halfway between levels.
    scaled = x.astype(working) / lax.optimization_barrier(divisor)
    shift: Any = 0
    if zero_point is not None:
        shift = _spread(zero_point.astype(jnp.float32), x, axis, block_size)
    if jnp.issubdtype(dtype, jnp.integer):
        return saturated(scaled, shift, dtype)
    return convert(scaled + shift, dtype, saturate)


@operator("onnx::DequantizeLinear")
def dequantize_linear(
    x: jax.Array,
    scale: jax.Array,
    zero_point: jax.Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> jax.Array:
    levels = x.astype(jnp.float32)
    if zero_point is not None:
        levels -= _spread(zero_point.astype(jnp.float32), x, axis, block_size)
    values = levels * _spread(scale.astype(jnp.float32), x, axis, block_size)
    return values.astype(usable_dtype(output_dtype) if output_dtype else scale.dtype)
