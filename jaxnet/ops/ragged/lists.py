"""Where the lists lie in a flat array of values, given their lengths."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect_integers, expect_rank, require, require_lengths
from jaxnet.ops.padding import Rows, capacity_for, count_of, masked, with_rows_of
from jaxnet.ops.ragged.rows import iota, nan_unless, running_total, take


def capacity_for_values(lengths: np.ndarray) -> int:
    return capacity_for(int(lengths.sum()))


# The `sizes` of an operator that returns a row for each value of some lists.
A_ROW_PER_VALUE = {"capacity": capacity_for_values}


class Lists:
    """B lists laid end to end in a buffer of `capacity` rows. All positions are int32."""

    def __init__(self, lengths: Rows, capacity: int, name: str = "lengths") -> None:
        expect_integers(lengths, name)
        expect_rank(lengths, name, 1)
        self.given, self.capacity, self.size = lengths, capacity, lengths.shape[0]
        self.lengths = masked(lengths).astype(jnp.int32)
        self.ends = running_total(self.lengths)
        self.starts = self.ends - self.lengths
        self.total = jnp.sum(self.lengths, dtype=jnp.int32)
        self._rows = capacity

    @classmethod
    def over(cls, lengths: Rows, values: Rows, name: str, lengths_name: str = "lengths") -> Lists:
        """The lists that share out the rows of `values`, the parameter `name`."""
        require_lengths(lengths, values, name, lengths_name)
        lists = cls(lengths, values.shape[0], lengths_name)
        lists._rows = count_of(values)
        return lists

    @classmethod
    def alone(cls, lengths: Rows, capacity: int = 0, name: str = "lengths") -> Lists:
        """Lists that have no values to be checked against."""
        lists, sizes = cls(lengths, capacity, name), masked(lengths)
        require(
            (sizes >= 0) & (sizes == lists.lengths) & (lists.ends >= 0),
            "a length is negative or too large",
            got=f"'{{blob[{name}]}}'[{{at}}] is {{length}}",
            length=sizes,
        )
        return lists

    @functools.cached_property
    def owners(self) -> jax.Array:
        """The list that each row belongs to; B for rows after the last list."""
        marks = jnp.zeros(self.capacity, jnp.int32)
        return running_total(marks.at[self.ends].add(1, mode="drop", wrap_negative_indices=False))

    @functools.cached_property
    def positions(self) -> jax.Array:
        """Each row's place within its list; 0 for rows after the last list."""
        return jnp.where(self.filled, iota(self.capacity) - self.spread(self.starts), 0)

    @property
    def filled(self) -> jax.Array:
        """Whether each row belongs to a list."""
        return iota(self.capacity) < self.total

    def spread(self, per_list: jax.Array) -> jax.Array:
        """Gives each row its list's entry: [B, ...] -> [capacity, ...]."""
        return take(per_list, self.owners)

    def reading(self, starts: jax.Array) -> jax.Array:
        """The row to read for each row, if list b is a copy of the rows from `starts[b]` on.

        It is -1 for rows after the last list.
        """
        return jnp.where(self.filled, iota(self.capacity) + self.spread(starts - self.starts), -1)

    def cells(self, width: int) -> jax.Array:
        """The row that holds value j of list b, or -1 if there is none: [B, width]."""
        places = iota(width)
        return jnp.where(places < self.lengths[:, None], self.starts[:, None] + places, -1)

    def per_list(self, result: jax.Array) -> Rows:
        """A result with a row for each list, padded like the lengths. NaN marks a broken list."""
        whole = (self.lengths >= 0) & (self.starts >= 0) & (self.ends <= self._rows)
        return with_rows_of(self.given, nan_unless(whole, result))

    def require_at_most(self, limit: int, name: str) -> None:
        require(
            self.lengths <= limit,
            f"a list is longer than {name}, {limit}",
            got="'{blob[lengths]}'[{at}] is {length}",
            fix="allow longer lists, or shorten them before this operator",
            length=self.lengths,
        )
