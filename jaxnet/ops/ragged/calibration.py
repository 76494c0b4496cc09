"""Maps each numeric column through a curve of its own."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_floats, expect_rank
from jaxnet.ops.padding import rowwise
from jaxnet.ops.ragged.buckets import Thresholds
from jaxnet.ops.registry import operator

__all__ = ["batch_box_cox", "bisect_percentile", "percentile", "piecewise_linear_transform"]


def _percentiles(
    data: jax.Array, knots: Thresholds, exact: jax.Array, lower: jax.Array, upper: jax.Array
) -> jax.Array:
    """`exact` on a knot; between two, a line from the first's `upper` to the second's `lower`."""
    right = knots.passed(data)
    x0, x1 = knots.at(knots.values, right - 1), knots.at(knots.values, right)
    y0, y1 = knots.at(upper, right - 1), knots.at(lower, right)
    between = y0 + (y1 - y0) / jnp.where(x1 == x0, 1, x1 - x0) * (data - x0)
    cases = [jnp.isnan(data), data == x1, right == 0, right == knots.lists.lengths]
    return jnp.select(cases, [data, knots.at(exact, right), 0.0, 1.0], between).astype(data.dtype)


@operator("Percentile", wrt=("data",), padding=rowwise("data"))
def percentile(data: jax.Array, table: jax.Array, lengths: jax.Array) -> jax.Array:
    """Interpolates in each column's ascending list of (value, percentile) pairs.

    [B, D], [sum(lengths), 2], [D] -> [B, D]. Below the list it is 0, and above it 1.
    """
    expect_floats(data, "data")
    expect_rank(data, "data", 2)
    expect(table.shape[1:] == (2,), "table must have two columns", got=f"shape {table.shape}")
    knots, shares = Thresholds(table[:, 0], lengths, data.shape[1], "values"), table[:, 1]
    return _percentiles(data, knots, shares, shares, shares)


@operator("BisectPercentile", padding=rowwise())
def bisect_percentile(
    data: jax.Array,
    *,
    percentile_raw: tuple[float, ...],
    percentile_mapping: tuple[float, ...],
    percentile_lower: tuple[float, ...],
    percentile_upper: tuple[float, ...],
    lengths: tuple[int, ...],
) -> jax.Array:
    """`Percentile` for distributions with point masses: [B, D] -> [B, D].

    A raw value maps to its own percentile. Between two, the result runs from the first's upper
    percentile to the second's lower one.
    """
    expect_floats(data, "data")
    expect_rank(data, "data", 2)
    tables = (percentile_raw, percentile_mapping, percentile_lower, percentile_upper)
    expect(all(len(t) == sum(lengths) for t in tables), "each table needs sum(lengths) entries")
    raw, *shares = (jnp.asarray(np.array(table, np.float32)) for table in tables)
    knots = Thresholds(raw, jnp.asarray(lengths, jnp.int32), data.shape[1], "raw values")
    return _percentiles(data, knots, *shares)


def _piecewise(x: jax.Array, bounds: jax.Array, slopes: jax.Array, offsets: jax.Array) -> jax.Array:
    columns = x.shape[1]
    expect(
        slopes.size == offsets.size == bounds.size - columns > 0 and slopes.size % columns == 0,
        f"each of {columns} columns needs P slopes, P intercepts and P + 1 bounds",
        got=f"{slopes.size}, {offsets.size} and {bounds.size} in all",
    )
    bounds = bounds.reshape(columns, -1)
    pieces = bounds.shape[1] - 1
    edges = Thresholds(bounds.ravel(), jnp.full(columns, pieces + 1, jnp.int32), columns, "bounds")
    piece = jnp.clip(edges.passed(x) - 1, 0, pieces - 1)
    slope, offset = (
        jnp.take_along_axis(t.reshape(columns, -1).T, piece, 0) for t in (slopes, offsets)
    )
    return slope * jnp.clip(x, bounds[:, 0], bounds[:, -1]) + offset


@operator("PiecewiseLinearTransform", wrt=("data",), padding=rowwise("data"), ignore=("pieces",))
def piecewise_linear_transform(
    data: jax.Array,
    *curves: jax.Array,
    bounds: tuple[float, ...] = (),
    slopes: tuple[float, ...] = (),
    intercepts: tuple[float, ...] = (),
    binary: bool = False,
) -> jax.Array:
    """slope * x + intercept, by the piece that x falls in once clipped to the bounds.

    Each column of [B, D] has its own pieces, given as three more inputs or as the arguments. With
    `binary` there is one curve, for probabilities [B], [B, 1] or the second column of [B, 2].
    """
    expect_floats(data, "data")
    expect_rank(data, "data", *((1, 2) if binary else (2,)))
    given = (bounds, slopes, intercepts)
    expect(
        len(curves) == (0 if any(given) else 3),
        "give the bounds, slopes and intercepts either as inputs or as arguments",
    )
    tables = [jnp.asarray(table, data.dtype) for table in curves or given]
    if not binary or data.shape[1:] == (1,):
        return _piecewise(data, *tables)
    if data.ndim == 1:
        return _piecewise(data[:, None], *tables)[:, 0]
    expect(data.shape[1] == 2, "binary data has one or two columns", got=f"shape {data.shape}")
    positive = _piecewise(data[:, 1:], *tables)
    return jnp.concatenate([1 - positive, positive], axis=1)


@operator("BatchBoxCox", padding=rowwise("data"), ignore=("naive", "min_block_size"))
def batch_box_cox(data: jax.Array, lambda1: jax.Array, lambda2: jax.Array) -> jax.Array:
    """(x^lambda1 - 1) / lambda1, or log x where lambda1 is 0, for x = max(data + lambda2, 1e-6).

    [B, ...], and a lambda for each column -> [B, ...].
    """
    expect_floats(data, "data")
    got = f"shapes {data.shape}, {lambda1.shape} and {lambda2.shape}"
    ok = data.ndim > 0 and lambda1.size == lambda2.size == np.prod(data.shape[1:])
    expect(ok, "each column needs one lambda1 and one lambda2", got=got)
    power, shift = (jnp.reshape(x, data.shape[1:]) for x in (lambda1, lambda2))
    log = jnp.log(jnp.maximum(data + shift, 1e-6))
    # At 0 the series stands in, so that lambda1 has its gradient there too.
    general = jnp.expm1(power * log) / jnp.where(power == 0, 1, power)
    return jnp.where(power == 0, log + power * log * log / 2, general)
