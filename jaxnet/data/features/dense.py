"""Features that become floats. Their fields say everything needed to rebuild them elsewhere."""

import math
import struct
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from jaxnet.data.features import cells, columns, lists, loops, times
from jaxnet.data.features.inputs import ROWS, Input
from jaxnet.data.files.notation import Notation
from jaxnet.data.files.rows import BadValue

_PLAIN = Notation()
_FLOAT32 = struct.Struct("<f")
_LARGEST = float(np.finfo(np.float32).max)


def _narrow(values: np.ndarray) -> np.ndarray:
    """Rounding first makes a float32 from Parquet and its digits from CSV the same number."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False).clip(-_LARGEST, _LARGEST)


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)


def _standardize(feature: "Number | Time | Vector", values: np.ndarray) -> np.ndarray:
    scaled = values - feature.center
    scaled /= feature.scale
    scaled.clip(feature.low, feature.high, out=scaled)
    scaled.view(np.int64)[...] *= values == values  # zeros for NaN; a mask would branch on each
    return scaled


@dataclass(frozen=True)
class Number:
    """clip((x - center) / scale, low, high), where x is first sign(x) * log1p(|x|) if `log`.

    A missing number gives 0. With `flag`, a second value is 1 where it was missing.
    `decimal` is the mark that training found, for text that could be read in two ways.
    `quantiles` are of the scaled values.
    """

    role: ClassVar[str] = "number"
    name: str
    log: bool = False
    center: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    flag: bool = False
    decimal: str | None = None
    quantiles: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 1 + self.flag

    @property
    def inputs(self) -> list[Input]:
        return [Input(self.name, np.float32)]

    def raw(self, array: pa.Array, notation: Notation) -> np.ndarray:
        """float32, with NaN for missing."""
        if array.type == pa.float32() and not array.null_count:
            return _narrow(array.to_numpy())
        return _narrow(columns.numbers(array, notation.completed(self.decimal)))

    def encode(self, raw: np.ndarray) -> list[np.ndarray]:
        """One array for each of its `width` values."""
        if self.log and raw.dtype == np.float32 and raw.ndim == 1 and loops.available():
            terms = np.array([self.center, self.scale, self.low, self.high], np.float64)
            scaled = np.empty(len(raw))
            loops.run("scale_logs", np.ascontiguousarray(raw), len(raw), terms, scaled)
        else:
            values = raw.astype(np.float64)
            scaled = _standardize(self, signed_log(values) if self.log else values)
        return [scaled, np.isnan(raw)] if self.flag else [scaled]

    def encode_cell(self, cell: Any) -> list[float]:
        kind = type(cell)
        x = cell if kind is float or kind is int else cells.number(cell, Notation(self.decimal))
        if x != x:
            return [0.0, 1.0] if self.flag else [0.0]
        if not -_LARGEST < x < _LARGEST:
            x = _LARGEST if x > 0 else -_LARGEST
        (x,) = _FLOAT32.unpack(_FLOAT32.pack(x))
        if self.log:
            x = math.copysign(math.log1p(abs(x)), x)
        y = (x - self.center) / self.scale
        y = self.low if y < self.low else self.high if y > self.high else y
        return [y, 0.0] if self.flag else [y]


@dataclass(frozen=True)
class Time:
    """A trend, clip((t - center) / scale, low, high), then a sine and a cosine for each period.

    t is in seconds since 1970, and `unit` says how a bare number is read. A missing time gives
    zeros. With `flag`, a last value is 1 where it was missing. `date_order` is the order of day
    and month that training found, for dates that could be read in two ways. `quantiles` are of the
    trend.
    """

    role: ClassVar[str] = "time"
    name: str
    unit: str = times.DATES
    center: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    periods: tuple[float, ...] = ()
    flag: bool = False
    date_order: str | None = None
    quantiles: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.periods) + self.flag

    @property
    def inputs(self) -> list[Input]:
        return [Input(self.name, np.float64)]

    def raw(self, array: pa.Array, notation: Notation) -> np.ndarray:
        """float64 seconds, with NaN for missing."""
        return times.column_seconds(array, notation.completed(None, self.date_order), self.unit)

    def encode(self, raw: np.ndarray) -> list[np.ndarray]:
        values = [_standardize(self, raw)]
        for period in self.periods:
            angle = raw % period * (math.tau / period)
            values += [np.nan_to_num(np.sin(angle)), np.nan_to_num(np.cos(angle))]
        return [*values, np.isnan(raw)] if self.flag else values

    def encode_cell(self, cell: Any) -> list[float]:
        t = times.seconds(cell, Notation(None, self.date_order), self.unit)
        if t != t:
            return [0.0] * (self.width - 1) + [float(self.flag)]
        values = [min(max((t - self.center) / self.scale, self.low), self.high)]
        for period in self.periods:
            angle = t % period * (math.tau / period)
            values += [math.sin(angle), math.cos(angle)]
        return [*values, 0.0] if self.flag else values


@dataclass(frozen=True)
class Vector:
    """`size` numbers, each clip((x - center[i]) / scale[i], low, high), or 0 if it is missing.

    With `flag`, a last value is 1 where the whole vector was missing.
    """

    role: ClassVar[str] = "vector"
    name: str
    size: int
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    low: float = 0.0
    high: float = 0.0
    flag: bool = False

    @property
    def width(self) -> int:
        return self.size + self.flag

    @property
    def inputs(self) -> list[Input]:
        return [Input(self.name, np.float32, (ROWS, self.size))]

    def raw(self, array: pa.Array, notation: Notation) -> np.ndarray:
        """float32 [rows, size], with NaN for missing."""
        found = lists.column_items(array, lists.SEPARATORS)
        with found.blaming_rows():
            values = columns.numbers(found.values, notation)
        full = found.lengths == self.size
        in_full = np.repeat(full, found.lengths)
        owners = np.repeat(np.arange(len(full)), found.lengths * ~full)
        wrong = np.unique(owners[~np.isnan(values[~in_full])])
        if len(wrong):
            raise self._wrong_length(found.lengths[wrong[0]]).at(wrong)
        matrix = np.full((len(full), self.size), np.nan, np.float32)
        matrix[full] = _narrow(values[in_full]).reshape(-1, self.size)
        return matrix

    def encode(self, raw: np.ndarray) -> list[np.ndarray]:
        values = list(_standardize(self, raw.astype(np.float64)).T)
        return [*values, np.isnan(raw).all(axis=1)] if self.flag else values

    def encode_cell(self, cell: Any) -> list[float]:
        if isinstance(cell, np.ndarray) and cell.dtype.kind == "f" and cell.ndim == 1:
            values = cell.astype(np.float64)
        else:
            found = lists.items(cell, lists.SEPARATORS)
            values = np.array([x if type(x) is float else cells.number(x, _PLAIN) for x in found])
        missing = bool(np.isnan(values).all())
        if missing:
            return [0.0] * self.size + [1.0] * self.flag
        if len(values) != self.size:
            raise self._wrong_length(len(values))
        return _standardize(self, _narrow(values).astype(np.float64)).tolist() + [0.0] * self.flag

    def _wrong_length(self, length: int) -> BadValue:
        return BadValue(f"the vector has {length} numbers, where {self.size} are expected")
