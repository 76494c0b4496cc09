"""Merges features into one map from feature id to value for each example.

A "single" input is one feature, with a flag for whether each example has it. A "multi" input is
already such a map. The values are scalars, lists or maps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_rank, require_lengths
from jaxnet.ops.padding import Padded, Rows, buffer_of, counted, masked, with_rows_of
from jaxnet.ops.ragged.dense_forms import id_constants
from jaxnet.ops.ragged.families import member
from jaxnet.ops.ragged.list_reducers import lengths_sum
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import aligned, expect_mask, flattened, picked, selection, take
from jaxnet.ops.registry import operator

__all__ = [
    "merge_dense_feature_tensors",
    "merge_multi_list_feature_tensors",
    "merge_multi_map_feature_tensors",
    "merge_multi_scalar_feature_tensors",
    "merge_single_list_feature_tensors",
    "merge_single_map_feature_tensors",
    "merge_single_scalar_feature_tensors",
]

_DECLARED: dict = {"padding": counted(), "strings": True}


def _by_role(inputs: Sequence[Rows], roles: int) -> list[Sequence[Rows]]:
    """From a1, b1, a2, b2, ... to (a1, a2, ...), (b1, b2, ...)."""
    ok = inputs and len(inputs) % roles == 0
    expect(ok, f"each feature needs {roles} inputs", got=f"{len(inputs)} inputs")
    return [inputs[role::roles] for role in range(roles)]


def _side_by_side(columns: Sequence[Rows], name: str) -> Rows:
    """F arrays [B, ...] as [B, F, ...]."""
    kinds = sorted({(x.shape[1:], str(x.dtype)) for x in columns})
    expect(len(kinds) == 1, f"the features' {name} must have one type", got=str(kinds))
    stacked = jnp.stack(aligned({f"{name} {at}": x for at, x in enumerate(columns)}), axis=1)
    return with_rows_of(columns[0], stacked)


def _present_only(lengths: Sequence[Rows], presence: Sequence[Rows]) -> jax.Array:
    sizes, flags = _side_by_side(lengths, "lengths"), _side_by_side(presence, "presence")
    expect_mask(flags, "presence")
    sizes, flags = aligned({"lengths": sizes, "presence": flags})
    return jnp.where(flags, sizes, 0)


def _totals(lengths: Sequence[Rows], inner_lengths: Sequence[Rows]) -> jax.Array:
    """How many inner values each example has in each feature: [B, F]."""
    return masked(_side_by_side([*map(lengths_sum, inner_lengths, lengths)], "lengths"))


def _interleaved(sizes: jax.Array, parts: Sequence[Rows]) -> Padded:
    """Takes sizes[0, f] rows of each part f, then sizes[1, f] of each, and so on."""
    kinds = sorted({(x.shape[1:], str(x.dtype)) for x in parts})
    expect(len(kinds) == 1, "the features' values must have one type", got=str(kinds))
    for f, part in enumerate(parts):
        require_lengths(sizes[:, f], part, f"feature {f}")
    firsts = np.cumsum([0, *(part.shape[0] for part in parts)], dtype=np.int32)
    starts = jnp.cumsum(sizes, axis=0, dtype=jnp.int32) - sizes.astype(jnp.int32) + firsts[:-1]
    runs = Lists(sizes.ravel(), max(1, int(firsts[-1])))
    rows = jnp.concatenate([buffer_of(part) for part in parts])
    return Padded(take(rows, runs.reading(starts.ravel())), runs.total)


def _separated(sizes: jax.Array, merged: Rows) -> tuple[Padded, ...]:
    """Undoes `_interleaved`."""
    starts = Lists.over(sizes.ravel(), merged, "gradient").starts.reshape(sizes.shape)
    parts = (Lists(column, max(1, merged.shape[0])) for column in sizes.T)
    return tuple(
        Padded(take(buffer_of(merged), part.reading(first)), part.total)
        for part, first in zip(parts, starts.T)
    )


@operator("MergeDenseFeatureTensors", wrt=("values",), **_DECLARED)
def merge_dense_feature_tensors(
    values: Rows, presence: Rows, *, feature_ids: tuple[int, ...]
) -> tuple[Rows, Padded, Padded]:
    """The cells that are present, as maps: [B, F], [B, F] -> lengths [B], keys [N], values [N]."""
    expect_mask(presence, "presence")
    expect_rank(presence, "presence", 2)
    expect(
        values.shape[1:2] == presence.shape[1:] == (len(feature_ids),) and feature_ids,
        "there must be a feature id for each feature",
        got=f"{len(feature_ids)} ids for shapes {values.shape} and {presence.shape}",
    )
    cells, flags = aligned({"values": values, "presence": presence})
    chosen = selection(flags.ravel())
    keys = take(id_constants(feature_ids, "feature_ids"), chosen.buffer % len(feature_ids))
    lengths = with_rows_of(values, jnp.sum(flags, axis=1, dtype=jnp.int32))
    return lengths, Padded(keys, chosen.count), picked(flattened(cells, 2), chosen)


def _merge_single(kind: str, roles: str, results: str) -> Callable[..., tuple[Rows, ...]]:
    @member(
        f"MergeSingle{kind}FeatureTensors",
        f"Merges features, each given as {roles} and presence [B].\n\n"
        f"Returns each example's number of features, their ids, and their {results}.",
        **_DECLARED,
    )
    def merge(*features: Rows, feature_ids: tuple[int, ...]) -> tuple[Rows, ...]:
        first, *inner, presence = _by_role(features, roles.count(",") + 2)
        columns, flags = _side_by_side(first, "inputs"), _side_by_side(presence, "presence")
        outer = merge_dense_feature_tensors(columns, flags, feature_ids=feature_ids)
        return *outer, *(_interleaved(_present_only(first, presence), part) for part in inner)

    return merge


def _merge_multi(kind: str, roles: str) -> Callable[..., tuple[Rows, ...]]:
    @member(
        f"MergeMulti{kind}FeatureTensors",
        f"Joins maps, each given as lengths [B], keys, {roles}, into one of that form.",
        **_DECLARED,
    )
    def merge(*maps: Rows) -> tuple[Rows, ...]:
        lengths, keys, values, *inner = _by_role(maps, roles.count(",") + 3)
        sizes = masked(_side_by_side(lengths, "lengths"))
        return (
            with_rows_of(lengths[0], jnp.sum(sizes, axis=1, dtype=jnp.int32)),
            _interleaved(sizes, keys),
            _interleaved(sizes, values),
            *(_interleaved(_totals(lengths, values), part) for part in inner),
        )

    return merge


merge_single_scalar_feature_tensors = _merge_single("Scalar", "values [B]", "values")
merge_single_list_feature_tensors = _merge_single("List", "lengths [B], values", "lists")
merge_single_map_feature_tensors = _merge_single("Map", "lengths [B], keys, values", "maps")
merge_multi_scalar_feature_tensors = _merge_multi("Scalar", "values")
merge_multi_list_feature_tensors = _merge_multi("List", "inner lengths, inner values")
merge_multi_map_feature_tensors = _merge_multi("Map", "inner lengths, inner keys, inner values")


# Nets differentiate the merges like any operator. These serve nets that name Caffe2's gradient
# operators, which also undo a merge of strings.
@operator("MergeSingleScalarFeatureTensorsGradient", wrt=(), strings=True)
def merge_single_scalar_feature_tensors_gradient(*inputs: jax.Array) -> tuple[jax.Array, ...]:
    """From each feature's presence [B] and the merged values, each feature's values [B]."""
    (presence,) = _by_role(inputs[:-1], 1)
    flags = buffer_of(_side_by_side(presence, "presence"))
    starts = Lists.over(flags.ravel().astype(jnp.int32), inputs[-1], "gradient").starts
    return tuple(take(inputs[-1], jnp.where(flags, starts.reshape(flags.shape), -1).T))


@operator(
    "MergeSingleListFeatureTensorsGradient",
    "MergeSingleMapFeatureTensorsGradient",
    wrt=(),
    strings=True,
)
def merge_single_list_feature_tensors_gradient(*inputs: jax.Array) -> tuple[Padded, ...]:
    """From each feature's lengths and presence, and the merged values, each feature's values."""
    return _separated(_present_only(*_by_role(inputs[:-1], 2)), inputs[-1])


@operator("MergeMultiScalarFeatureTensorsGradient", wrt=(), strings=True)
def merge_multi_scalar_feature_tensors_gradient(*inputs: jax.Array) -> tuple[Padded, ...]:
    """From each map's lengths, and the merged values, each map's values."""
    (lengths,) = _by_role(inputs[:-1], 1)
    return _separated(masked(_side_by_side(lengths, "lengths")), inputs[-1])


@operator(
    "MergeMultiListFeatureTensorsGradient",
    "MergeMultiMapFeatureTensorsGradient",
    wrt=(),
    strings=True,
)
def merge_multi_list_feature_tensors_gradient(*inputs: jax.Array) -> tuple[Padded, ...]:
    """From each map's lengths and inner lengths, and the merged inner values, each map's own."""
    return _separated(_totals(*_by_role(inputs[:-1], 2)), inputs[-1])
