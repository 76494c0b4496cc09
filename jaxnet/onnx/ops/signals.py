"""Fourier transforms. A last axis of 1 or 2 holds real, or real and imaginary, parts."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.onnx.ops.axes import axis_in, integer
from jaxnet.onnx.tensors import usable_dtype
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import usable
from jaxnet.ops.registry import operator


@operator("onnx::DFT", static=("dft_length", "axis"))
def dft(
    x: jax.Array,
    dft_length: np.ndarray | None = None,
    axis: np.ndarray | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> jax.Array:
    at = axis_in(-2 if axis is None else integer(axis), x.ndim)
    expect(x.shape[-1] in (1, 2), "the last axis must have size 1 or 2", got=f"shape {x.shape}")
    wide = x.astype(usable(np.float64))  # or the largest terms leave noise in the empty bins
    signal = wide[..., 0] if x.shape[-1] == 1 else lax.complex(wide[..., 0], wide[..., 1])
    transform = [[jnp.fft.fft, jnp.fft.rfft], [jnp.fft.ifft, jnp.fft.irfft]][inverse][onesided]
    y = transform(signal, None if dft_length is None else integer(dft_length), at)
    return jnp.stack([y] if inverse and onesided else [y.real, y.imag], -1).astype(x.dtype)


@operator("onnx::STFT", static=("frame_step", "frame_length"))
def stft(
    signal: jax.Array,
    frame_step: np.ndarray,
    window: jax.Array | None = None,
    frame_length: np.ndarray | None = None,
    *,
    onesided: bool = True,
) -> jax.Array:
    length = signal.shape[1] if window is None else window.shape[0]
    length = length if frame_length is None else integer(frame_length)
    starts = np.arange(0, signal.shape[1] - length + 1, integer(frame_step), dtype=np.int32)
    frames = signal[:, starts[:, None] + np.arange(length, dtype=np.int32)]
    return dft(frames if window is None else frames * window[:, None], onesided=onesided)


@operator("onnx::MelWeightMatrix", static=("bands", "dft_length", "sample_rate", "low", "high"))
def mel_weight_matrix(
    bands: np.ndarray,
    dft_length: np.ndarray,
    sample_rate: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    *,
    output_datatype: int = 1,
) -> jax.Array:
    """Triangles whose corners are evenly spaced in mels, and moved down to whole bins."""
    lowest, highest = (2595 * np.log10(1 + edge.item() / 700) for edge in (low, high))
    mels = np.linspace(lowest, highest, integer(bands) + 2, endpoint=False)
    corners = (integer(dft_length) + 1) * 700 * (10 ** (mels / 2595) - 1) // integer(sample_rate)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(integer(dft_length) // 2 + 1)[:, None]
    widths = np.maximum(np.where(bins < peak, peak - left, right - peak), 1)
    return jnp.asarray(
        np.maximum(1 - np.abs(bins - peak) / widths, 0), usable_dtype(output_datatype)
    )
