"""Caffe2's byte layouts for quantized rows. A row of codes stands for scale * code + bias."""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxnet.ops.checks import expect


def expect_bytes(data: jax.Array, least: int = 0) -> None:
    expect(
        data.dtype == np.uint8 and data.ndim > 0 and data.shape[-1] >= least,
        f"a quantized table has rows of {least} or more uint8",
        got=f"{data.dtype}{data.shape}",
    )


def expanded(codes: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    return codes.astype(jnp.float32) * scale.astype(jnp.float32) + bias.astype(jnp.float32)


@dataclasses.dataclass(frozen=True)
class Layout:
    """A row is its codes, `bits` each from a byte's low end, then its scale and bias."""

    bits: int
    factor_type: DTypeLike

    def pack(self, codes: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
        """[..., D], [..., 1], [..., 1] -> [..., bytes]."""
        *rows, width = codes.shape
        per_byte = len(self._shifts)
        expect(width % per_byte == 0, f"the width must be a multiple of {per_byte}", got=str(width))
        grouped = codes.astype(jnp.uint8).reshape(*rows, width // per_byte, per_byte)
        packed = jnp.sum(grouped << self._shifts, axis=-1, dtype=jnp.uint8)
        factors = jnp.concatenate([scale, bias], axis=-1).astype(self.factor_type)
        tail = jax.lax.bitcast_convert_type(factors, jnp.uint8).reshape(*rows, self._tail)
        return jnp.concatenate([packed, tail], axis=-1)

    def unpack(self, data: jax.Array) -> jax.Array:
        """[..., bytes] -> [..., D] float32."""
        expect_bytes(data, self._tail)
        rows, width = data.shape[:-1], data.shape[-1] - self._tail
        tail = data[..., width:].reshape(*rows, 2, self._tail // 2)
        factors = jax.lax.bitcast_convert_type(tail, self.factor_type)
        codes = (data[..., :width, None] >> self._shifts) & np.uint8(2**self.bits - 1)
        codes = codes.reshape(*rows, width * len(self._shifts))
        return expanded(codes, factors[..., :1], factors[..., 1:])

    @property
    def _shifts(self) -> np.ndarray:
        return np.arange(0, 8, self.bits, dtype=np.uint8)

    @property
    def _tail(self) -> int:
        return 2 * np.dtype(self.factor_type).itemsize


FUSED = {8: Layout(8, np.float32), 4: Layout(4, np.float16), 2: Layout(2, np.float16)}
FUSED_8_BIT_HALF = Layout(8, np.float16)
