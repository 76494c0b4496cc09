"""Copies and changes of type."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_floats, require
from jaxnet.ops.dense.common import widened
from jaxnet.ops.dtypes import dtype_of_code
from jaxnet.ops.padding import ELEMENTWISE, Rows, counted, masked
from jaxnet.ops.registry import operator

__all__ = [
    "cast", "copy", "enforce_finite", "float_to_half", "half_to_float", "nan_check",
    "negate_gradient", "scale_gradient", "stop_gradient",
]  # fmt: skip

_CODES = {
    "FLOAT": 1, "INT32": 2, "BYTE": 3, "BOOL": 5, "UINT8": 6, "INT8": 7, "UINT16": 8, "INT16": 9,
    "INT64": 10, "FLOAT16": 12, "DOUBLE": 13,
}  # fmt: skip


def dtype_named(dtype: int | str) -> np.dtype:
    """The type for a `TensorProto.DataType`, given by number or by name."""
    if isinstance(dtype, int):
        return dtype_of_code(dtype)
    expect(dtype.upper() in _CODES, f"the type must be one of {', '.join(_CODES)}", got=dtype)
    return dtype_of_code(_CODES[dtype.upper()])


@operator(
    "Copy", "Alias", "EnsureCPUOutput", "CopyFromCPUInput", "CopyCPUToGPU", "CopyGPUToCPU",
    "EnsureDense", "AliasWithName",
    padding=counted(), ignore=("name", "is_backward"), strings=True,
)  # fmt: skip
def copy(x: Rows) -> Rows:
    """`x` itself. Arrays never change, so a later write to either blob leaves the other alone."""
    return x


@operator("StopGradient", wrt=(), padding=counted(), strings=True)
def stop_gradient(x: Rows) -> Rows:
    """`x`, through which no gradient flows."""
    return jax.lax.stop_gradient(x)


@operator("ScaleGradient", padding=ELEMENTWISE)
def scale_gradient(x: jax.Array, *, scale: float) -> jax.Array:
    """`x`, with its gradient multiplied by `scale`."""
    identity = jax.custom_jvp(lambda value: value)
    identity.defjvps(lambda tangent, *_: scale * tangent)
    return identity(jnp.asarray(x))


@operator("NegateGradient", padding=ELEMENTWISE)
def negate_gradient(x: jax.Array) -> jax.Array:
    """`x`, with its gradient negated."""
    return scale_gradient(x, scale=-1.0)


@operator("Cast", padding=ELEMENTWISE, ignore=("from_type",))
def cast(x: jax.Array, *, to: int | str = 1) -> jax.Array:
    """`x` in the type `to`, a `TensorProto.DataType` or its name.

    Floats are cut towards zero. As in Caffe2 on x86, one that fits no int32 (or int64) becomes
    the lowest, and integers wrap around into narrower types.
    """
    x, dtype = jnp.asarray(x), dtype_named(to)
    if jnp.issubdtype(x.dtype, jnp.floating) and dtype.kind in "iu":
        wide = dtype if dtype.itemsize == 8 else np.dtype(np.int32)
        lowest = jnp.iinfo(wide).min
        x = jnp.where(widened(x) < -float(lowest), widened(x).astype(wide), wide.type(lowest))
    return x.astype(dtype)


@operator("FloatToHalf", padding=ELEMENTWISE)
def float_to_half(x: jax.Array, *, clip: bool = False) -> jax.Array:
    """`x` as float16. With `clip`, what is too large becomes 65504 and not infinity."""
    expect_floats(x, "x")
    return jnp.asarray(jnp.clip(x, -65504, 65504) if clip else x).astype(jnp.float16)


@operator("HalfToFloat", padding=ELEMENTWISE)
def half_to_float(x: jax.Array) -> jax.Array:
    """`x` as float32."""
    expect_floats(x, "x")
    return jnp.asarray(x).astype(jnp.float32)


@operator("EnforceFinite", wrt=(), padding=counted())
def enforce_finite(x: Rows) -> tuple[()]:
    """Fails if any element is NaN or infinite. Has no output."""
    values = masked(x)
    got = "'{blob[x]}'[{at}] is {value}"
    require(jnp.isfinite(values), "a value is not finite", got=got, value=values)
    return ()


@operator("NanCheck", wrt=("x",), padding=counted())
def nan_check(x: Rows, *others: Rows) -> Rows:
    """`x`, after `enforce_finite`. The other inputs are not checked."""
    enforce_finite(x)
    return x
