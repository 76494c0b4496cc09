"""Gathers, a batch at a time, what is needed to scale or index one column."""

import dataclasses
import datetime as dt
import math
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jaxnet.data.features import columns, lists, quantiles
from jaxnet.data.features.counting import KeyCounts, Sample
from jaxnet.data.features.dense import Number, Time, Vector, signed_log
from jaxnet.data.features.sparse import Category, IdList

_MOST_DEVIATIONS = 8.0
_DAY, _WEEK, _YEAR = 86_400.0, 604_800.0, 31_556_952.0
_HEAVY_TAIL = 2.3


class Summary:
    """The base class counts the rows in which the column is missing."""

    def __init__(self) -> None:
        self.rows = self.missing = 0

    def parser(self, feature: Any) -> Any:
        """The function that reads a batch of the column. It may raise, and so changes nothing."""
        return feature.raw

    def add(self, raw: Any) -> None:
        """Takes what the `parser` returned for a batch."""
        raise NotImplementedError

    def fitted(self, feature: Any) -> Any:
        return feature

    def content(self, feature: Any) -> str:
        raise NotImplementedError

    def is_constant(self) -> bool:
        return False

    def is_unique(self) -> bool:
        """Whether no two rows hold the same whole number or key."""
        return False


class NumberSummary(Summary):
    def __init__(self) -> None:
        super().__init__()
        self.sample = Sample()
        self.least, self.most = math.inf, -math.inf

    def add(self, raw: np.ndarray) -> None:
        self.rows += len(raw)
        self.missing += int(np.count_nonzero(np.isnan(raw)))
        finite = raw.compress(np.abs(raw) < np.finfo(np.float32).max)  # far quicker than a mask
        self.sample.add(finite)
        self.least = min(self.least, float(finite.min(initial=math.inf)))
        self.most = max(self.most, float(finite.max(initial=-math.inf)))

    def is_constant(self) -> bool:
        return self.least >= self.most and not self.missing

    def is_unique(self) -> bool:
        # Measurements are all different too; only a counter covers its range so tightly.
        values = self.sample.values()
        tight = self.rows - 1 <= self.most - self.least < 2 * self.rows
        return tight and not (values % 1).any() and len(np.unique(values)) == len(values)

    def scaling(self, log: bool) -> dict[str, Any]:
        values, ends = self.sample.values().astype(np.float64), np.array([self.least, self.most])
        if not len(values):
            return {"flag": self.missing > 0}
        if log:
            values, ends = signed_log(values), signed_log(ends)
        usual = quantiles.bulk(values)
        constant = usual.min() == usual.max()
        center = float(usual[0] if constant else usual.mean())
        scale = float(ends[1] - ends[0] if constant else usual.std()) or 1.0
        # The model knows nothing of values beyond those that it was trained on.
        low, high = np.clip((ends - center) / scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS).tolist()
        scaled = np.clip((values - center) / scale, low, high).astype(np.float32)
        return {
            "center": center,
            "scale": scale,
            "low": low,
            "high": high,
            "quantiles": tuple(quantiles.knots(scaled).tolist()),
            "flag": self.missing > 0,
        }

    def fitted(self, feature: Any) -> Number | Time:
        values = quantiles.bulk(self.sample.values().astype(np.float64))
        tail = _tail(values)
        log = tail > _HEAVY_TAIL and _tail(signed_log(values)) < 0.9 * tail
        return dataclasses.replace(feature, log=log, **self.scaling(log))

    def content(self, feature: Any) -> str:
        if self.least > self.most:
            return "no values"
        return f"{self.least:.6g} to {self.most:.6g}" + ", on a log scale" * feature.log


def _tail(values: np.ndarray) -> float:
    """The third absolute moment: 1.6 for a normal distribution, 2.4 for an exponential one."""
    if len(values) == 0 or values.std() == 0:
        return 0.0
    return float(np.mean(np.abs((values - values.mean()) / values.std()) ** 3))


class TimeSummary(NumberSummary):
    def fitted(self, feature: Time) -> Time:
        # A cycle that training saw only a sliver of would be noise in later rows.
        periods = [p for p in (_DAY, _WEEK, _YEAR) if self.most - self.least >= p / 2]
        if _DAY in periods and not (self.sample.values() % _DAY).any():
            periods.remove(_DAY)
        return dataclasses.replace(feature, periods=tuple(periods), **self.scaling(False))

    def content(self, feature: Time) -> str:
        if self.least > self.most:
            return "no values"
        cycles = {_DAY: "day", _WEEK: "week", _YEAR: "year"}
        shown = "".join(f", {cycles[period]}" for period in feature.periods)
        return f"{_moment(self.least)} to {_moment(self.most)}; trend{shown}"


def _moment(seconds: float) -> str:
    try:
        return f"{dt.datetime.fromtimestamp(seconds, dt.UTC):%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError, OSError):
        return f"{seconds:.6g}"


class VectorSummary(Summary):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.sample = Sample(max((1 << 20) // size, 256))

    def add(self, raw: np.ndarray) -> None:
        missing = np.isnan(raw).all(axis=1)
        self.rows += len(raw)
        self.missing += int(missing.sum())
        self.sample.add(raw[~missing])

    def fitted(self, feature: Vector) -> Vector:
        sample = self.sample.values().astype(np.float64).reshape(-1, self.size)
        values = np.ma.masked_where(~(np.abs(sample) < np.finfo(np.float32).max), sample)
        center, scale = np.zeros(self.size), np.ones(self.size)
        if len(sample):
            center = np.ma.filled(values.mean(axis=0), 0.0)
            varies = np.ma.filled(values.min(axis=0) < values.max(axis=0), False)
            scale = np.where(varies, np.ma.filled(values.std(axis=0), 1.0), 1.0)
        return dataclasses.replace(
            feature,
            center=tuple(center.tolist()),
            scale=tuple(scale.tolist()),
            low=-_MOST_DEVIATIONS,
            high=_MOST_DEVIATIONS,
            flag=self.missing > 0,
        )

    def content(self, feature: Vector) -> str:
        return f"{self.size} numbers"


class CategorySummary(Summary):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.counts = KeyCounts(capacity)

    def parser(self, feature: Any) -> Any:
        return self.counts.sight

    def add(self, raw: Any) -> None:
        self.rows += self.counts.add(raw)
        self.missing = self.counts.empty

    def distinct(self) -> int:
        keys = self.counts.result()[0]
        return int(np.count_nonzero(pc.binary_length(keys).to_numpy()))

    def is_constant(self) -> bool:
        return len(self.counts.result()[0]) == 1

    def is_unique(self) -> bool:
        return self.rows > 1 and not self.missing and self.counts.result()[1].max() == 1

    def content(self, feature: Any) -> str:
        distinct = self.distinct()
        return f"{'' if self.counts.exact else 'over '}{distinct:,} distinct"


class ListSummary(CategorySummary):
    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.longest, self.weights = 0, Sample()

    def parser(self, feature: Any) -> Any:
        return feature.raw

    def add(self, raw: Any) -> None:
        lengths, keys, weights = raw
        if weights is not None:
            self.weights.add(np.abs(weights))
        self.rows += len(lengths)
        self.missing += int((lengths == 0).sum())
        self.longest = max(self.longest, int(lengths.max(initial=0)))
        self.counts.add(keys)

    def is_constant(self) -> bool:
        return False

    def is_unique(self) -> bool:
        return False

    def fitted(self, feature: IdList) -> IdList:
        inside = columns.text_bytes(self.counts.result()[0])[1]
        free = [mark for mark in lists.SEPARATORS if mark.encode() not in inside]
        # The file's own separator comes first, unless a stronger one is free anyway.
        own = [mark for mark in feature.separators[:1] if mark not in free]
        separators = "".join(own + free)
        mean = self.counts.total / self.rows
        feature = feature.scaled_for(self.weights.values())
        return dataclasses.replace(feature, separators=separators, mean_length=mean)

    def content(self, feature: Any) -> str:
        lengths = f"length {self.counts.total / self.rows:.1f} on average, at most {self.longest:,}"
        scale = "; weights on a log scale" * bool(feature.weight_unit)
        return f"{super().content(feature)}; {lengths}{scale}"


def summary_for(feature: Any, capacity: int) -> Summary:
    """`capacity` is the number of distinct keys that are counted exactly."""
    if isinstance(feature, Category):
        return CategorySummary(capacity)
    if isinstance(feature, IdList):
        return ListSummary(capacity)
    if isinstance(feature, Vector):
        return VectorSummary(feature.size)
    return TimeSummary() if isinstance(feature, Time) else NumberSummary()
