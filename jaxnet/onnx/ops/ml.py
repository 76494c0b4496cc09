"""The encoders and scalers of the `ai.onnx.ml` domain."""

from __future__ import annotations

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import host_operator
from jaxnet.onnx.ops.indexing import gather
from jaxnet.onnx.tensors import map_elements, to_array
from jaxnet.ops.checks import expect
from jaxnet.ops.registry import operator

_KINDS = {"int64": np.int64, "float": np.float32, "string": object}


def _listed(prefix: str, attributes: dict[str, Any]) -> np.ndarray:
    """Whichever of `keys_int64s`, `keys_tensor` and so on is given."""
    for kind, dtype in _KINDS.items():
        if f"{prefix}_{kind}s" in attributes:
            return np.array(attributes[f"{prefix}_{kind}s"], dtype)
    expect(f"{prefix}_tensor" in attributes, f"the {prefix} must be given")
    return to_array(attributes[f"{prefix}_tensor"])


def _translate(
    x: np.ndarray, keys: np.ndarray, values: np.ndarray, attributes: dict[str, Any], state: Any
) -> np.ndarray:
    def hashable(key: Any) -> Any:
        return key if key == key else None  # every NaN is the same key

    if keys.dtype not in state:
        expect(len(keys) == len(values), "each key needs a value")
        kind = {"O": "string", "f": "float"}.get(values.dtype.kind, "int64")
        default = attributes[f"default_{kind}"]
        if "default_tensor" in attributes:
            default = to_array(attributes["default_tensor"]).item()
        state[keys.dtype] = dict(zip(map(hashable, keys.tolist()), values.tolist())), default
    table, default = state[keys.dtype]
    return map_elements(lambda key: table.get(hashable(key), default), x, dtype=values.dtype)


@host_operator("ai.onnx.ml::LabelEncoder")
def label_encoder(x: np.ndarray, *, context: Any, **attributes: Any) -> np.ndarray:
    if "lists" not in context.state:
        context.state["lists"] = _listed("keys", attributes), _listed("values", attributes)
    keys, values = context.state["lists"]
    expect((x.dtype == object) == (keys.dtype == object), "the input is not of the keys' type")
    return _translate(x, keys, values, attributes, context.state)


@host_operator("ai.onnx.ml::CategoryMapper")
def category_mapper(x: np.ndarray, *, context: Any, **attributes: Any) -> np.ndarray:
    texts = np.array(attributes["cats_strings"], object)
    numbers = np.array(attributes["cats_int64s"], np.int64)
    keys, values = (texts, numbers) if x.dtype == object else (numbers, texts)
    return _translate(x, keys, values, attributes, context.state)


@host_operator("ai.onnx.ml::OneHotEncoder")
def one_hot_encoder(x: np.ndarray, *, zeros: bool = True, **attributes: Any) -> np.ndarray:
    hot = (x if x.dtype == object else x.astype(np.int64))[..., None] == _listed("cats", attributes)
    expect(zeros or hot.any(-1).all(), "a value is not among the categories")
    return hot.astype(np.float32)


@operator("ai.onnx.ml::ArrayFeatureExtractor", strings=True)
def array_feature_extractor(x: jax.Array, indices: jax.Array) -> jax.Array:
    return gather(jnp.atleast_2d(x), indices.ravel(), axis=-1)


@operator("ai.onnx.ml::Binarizer")
def binarizer(x: jax.Array, *, threshold: float = 0.0) -> jax.Array:
    return (x > threshold).astype(x.dtype)


@operator("ai.onnx.ml::Scaler")
def scaler(
    x: jax.Array, *, offset: tuple[float, ...] = (0.0,), scale: tuple[float, ...] = (1.0,)
) -> jax.Array:
    shift, factor = np.array(offset, np.float32), np.array(scale, np.float32)
    return ((x - shift) * factor).astype(jnp.float32)


@operator("ai.onnx.ml::Imputer")
def imputer(
    x: jax.Array,
    *,
    imputed_value_floats: tuple[float, ...] = (),
    imputed_value_int64s: tuple[int, ...] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> jax.Array:
    replaced = replaced_value_float if imputed_value_floats else replaced_value_int64
    missing = jnp.isnan(x) if np.isnan(replaced) else x == replaced
    return jnp.where(missing, np.array(imputed_value_floats or imputed_value_int64s, x.dtype), x)


@operator("ai.onnx.ml::Normalizer")
def normalizer(x: jax.Array, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> jax.Array:
    x = x.astype(jnp.float32)
    if norm == "MAX":
        size = x.max(-1, keepdims=True)
    else:
        size = jnp.linalg.norm(x, 1 if norm == "L1" else 2, -1, keepdims=True)
    return x / jnp.where(size == 0, 1, size)
