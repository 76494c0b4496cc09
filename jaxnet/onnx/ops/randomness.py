"""Random operators. Their streams are JAX's, so a seed gives other values than elsewhere."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.onnx.tensors import usable_dtype
from jaxnet.ops.checks import require
from jaxnet.ops.registry import operator


@operator("onnx::RandomUniform")
def random_uniform(
    *, shape: tuple[int, ...], dtype: int = 1, low: float = 0, high: float = 1, rng: jax.Array
) -> jax.Array:
    return jax.random.uniform(rng, shape, usable_dtype(dtype), low, high)


@operator("onnx::RandomUniformLike", shape_only=("x",))
def random_uniform_like(
    x: jax.Array, *, dtype: int = 0, low: float = 0, high: float = 1, rng: jax.Array
) -> jax.Array:
    return jax.random.uniform(rng, x.shape, usable_dtype(dtype) if dtype else x.dtype, low, high)


@operator("onnx::RandomNormal")
def random_normal(
    *, shape: tuple[int, ...], dtype: int = 1, mean: float = 0, scale: float = 1, rng: jax.Array
) -> jax.Array:
    return mean + scale * jax.random.normal(rng, shape, usable_dtype(dtype))


@operator("onnx::RandomNormalLike", shape_only=("x",))
def random_normal_like(
    x: jax.Array, *, dtype: int = 0, mean: float = 0, scale: float = 1, rng: jax.Array
) -> jax.Array:
    return mean + scale * jax.random.normal(rng, x.shape, usable_dtype(dtype) if dtype else x.dtype)


@operator("onnx::Bernoulli")
def bernoulli(x: jax.Array, *, dtype: int = 0, rng: jax.Array) -> jax.Array:
    return jax.random.bernoulli(rng, x).astype(usable_dtype(dtype) if dtype else x.dtype)


@operator("onnx::Multinomial")
def multinomial(x: jax.Array, *, dtype: int = 6, sample_size: int = 1, rng: jax.Array) -> jax.Array:
    drawn = jax.random.categorical(rng, x[:, None], shape=(x.shape[0], sample_size))
    return drawn.astype(usable_dtype(dtype))


@operator("onnx::InferenceDropout", ignore=("is_test",))
def inference_dropout(
    x: jax.Array, ratio: jax.Array | None = None, *, opset: int
) -> tuple[jax.Array, jax.Array]:
    """`Dropout` without `training_mode`, which needs no random key."""
    return x, jnp.ones(x.shape, x.dtype if opset < 10 else bool)


@operator("onnx::Dropout")
def dropout(
    x: jax.Array, ratio: jax.Array | None, training_mode: jax.Array, *, rng: jax.Array
) -> tuple[jax.Array, jax.Array]:
    share = jnp.where(training_mode, 0.5 if ratio is None else ratio, 0).astype(jnp.float32)
    require((share >= 0) & (share < 1), "the ratio must be in [0, 1)", got="{ratio}", ratio=share)
    kept = jax.random.uniform(rng, x.shape, jnp.float32) >= share
    return jnp.where(kept, x / (1 - share).astype(x.dtype), 0), kept
