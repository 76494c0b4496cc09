"""Blocks that take all of a table's numbers, or all of its categories, as one matrix."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.nn import kernels
from jaxnet.ops.checks import require
from jaxnet.ops.padding import rowwise
from jaxnet.ops.registry import operator
from jaxnet.ops.twins import Twins


def _embedded(x: jax.Array, bins: jax.Array, pieces: jax.Array) -> jax.Array:
    # With the batch as the last axis, a CPU's vectors are full.
    lows, slopes, means, shares = bins[..., None]
    filled = jnp.clip((x.T[:, None] - lows) * slopes, 0, 1) - means
    weights = (pieces + shares).transpose(0, 2, 1)
    vectors = jnp.einsum("fdt,ftb->fdb", weights, filled).transpose(2, 0, 1)
    return vectors.reshape(x.shape[0], pieces.shape[0] * pieces.shape[2])


def _vectors(x: jax.Array, pieces: jax.Array) -> list[Any]:
    return [((len(x), pieces.shape[0] * pieces.shape[2]), np.float32)]


def _gradient_of_pieces(inputs: Any, results: Any, cotangents: Any) -> list[Any]:
    x, bins, pieces = inputs
    result = [(pieces.shape, np.float32)]
    return [None, None, *kernels.call("quantiles_gradient", result, x, bins, *cotangents)]


_QUANTILES = Twins(
    _embedded,
    lambda x, bins, pieces: kernels.call("quantiles", _vectors(x, pieces), x, bins, pieces),
    gradient=_gradient_of_pieces,
    wrt=lambda at: at == 2,
)


@operator("QuantileEmbedding", wrt=("pieces",), padding=rowwise("x"))
def quantile_embedding(x: jax.Array, bins: jax.Array, pieces: jax.Array) -> jax.Array:
    """A piecewise-linear embedding of each number (Gorishniy et al., 2022): [B, F] -> [B, F * D].

    `bins` is [4, F, T]: where each bin begins, one over its width, how full it is on average, and
    its share in the number's standardized rank. The embedding is that rank, plus each bin's row of
    `pieces` [F, T, D] as far as the number fills the bin.
    """
    fits = pieces.ndim == 3 and (x.shape[1:], bins.shape) == (
        pieces.shape[:1],
        (4, *pieces.shape[:2]),
    )
    if fits and kernels.can_take(np.float32, x, bins, pieces):
        return _QUANTILES((x, bins, pieces), _vectors(x, pieces))[0]
    return _embedded(x, bins, pieces)


def _looked_up(ids: jax.Array, layout: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The values, and a fault: 1 and the first id that is outside its stretch, or zeros."""
    columns, starts, sizes = layout
    chosen = jnp.take(ids, columns, axis=1, mode="clip")
    is_valid = ((chosen >= 0) & (chosen < sizes[None])).ravel()
    places = jnp.where(is_valid, is_valid.size, jnp.arange(is_valid.size, dtype=np.int32))
    first = jnp.min(places, initial=is_valid.size)
    fault = jnp.stack([(first < is_valid.size).astype(ids.dtype), jnp.append(chosen, 0)[first]])
    return jnp.take(values, chosen + starts[None], mode="clip"), fault


def _found(ids: jax.Array, layout: jax.Array, values: jax.Array) -> list[Any]:
    return [((len(ids), layout.shape[1]), values.dtype), ((2,), np.int32)]


_KEYS = Twins(_looked_up, lambda *arrays: kernels.call("keys", _found(*arrays), *arrays))


@operator("ValuesOfKeys", wrt=(), padding=rowwise("ids"))
def values_of_keys(ids: jax.Array, layout: jax.Array, values: jax.Array) -> jax.Array:
    """Looks n columns of `ids` up, each in its own stretch of `values`: [B, C] -> [B, n].

    `layout` is [3, n]: the column, where its stretch begins, and how long that is.
    """
    arrays = ids, layout, values
    fits = [x.ndim for x in arrays] == [2, 2, 1] and len(layout) == 3 and values.dtype.itemsize == 4
    if fits and kernels.can_take(np.int32, ids, layout) and kernels.can_take(values.dtype, values):
        found, fault = _KEYS(arrays, _found(*arrays))
    else:
        found, fault = _looked_up(*arrays)
    fix = "use the model's encoder"
    require(fault[0] == 0, "an id is out of range", got="{id}", fix=fix, id=fault[1])
    return found


@operator("SmallEmbeddings", wrt=("table",), padding=rowwise("rows"))
def small_embeddings(rows: jax.Array, table: jax.Array) -> jax.Array:
    """Rows of a table that is small enough for dense gradients: [B, n] -> [B, n * D]."""
    found = jnp.take(table, rows, axis=0, mode="clip")
    return found.reshape(rows.shape[0], rows.shape[1] * table.shape[1])
