"""What a pass over the training rows learns about their labels and weights."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxnet.data.features import targets
from jaxnet.data.features.counting import Sample
from jaxnet.data.features.encoded import percent
from jaxnet.data.features.guessing import Feature
from jaxnet.data.features.options import Target
from jaxnet.data.files.names import listed
from jaxnet.data.files.rows import BadValue, Rows
from jaxnet.errors import DataError

_SUMMED_ROWS = 1 << 15


class Labels:
    """The weighted mean and spread of each label, and the features that are copies of one."""

    def __init__(self, target: Target, features: Iterable[Feature]) -> None:
        self.target = target
        self.rows = 0
        self.missing = np.zeros(len(target.labels), np.int64)
        self._weight, self._file = 0.0, ""
        self._sums = np.zeros((3, len(target.labels)))
        # Sums of squares taken about a real value keep their digits.
        self._origin = np.full(len(target.labels), np.nan)
        self._classes = {name: np.zeros(len(found)) for name, found in target.classes.items()}
        self._signs: list[set[str]] = [set() for _ in target.labels]
        self._sample = Sample()
        self._held: list[tuple[np.ndarray, np.ndarray]] = []  # labels and weights, not yet summed
        self._readers = [targets.column_reader(rule) for _, rule in targets.rules(target)]
        singles = [f.name for f in features if f.role in ("number", "category")]
        self.copies = [(name, place) for name in singles for place in range(len(target.labels))]

    def add(self, values: list[np.ndarray], rows: Rows) -> None:
        labels, given, _ = targets.assemble(self.target, values, len(rows))
        weights = np.ones(len(rows)) if given is None else given.astype(np.float64)
        self.rows, self._file = self.rows + len(rows), rows.part.name
        self._sample.add(labels)
        self.copies = [(n, i) for n, i in self.copies if self._is_copy(rows, n, i, values[i])]
        for place, task in enumerate(self.target.tasks):
            if task == "binary":
                self._check_signs(values[place], place, rows)
        self._held.append((labels, weights))
        if self.rows % _SUMMED_ROWS < len(rows):  # these rows have completed a stretch
            self._add_up(is_last=False)

    def finish(self) -> None:
        self._add_up(is_last=True)

    def _add_up(self, is_last: bool) -> None:
        """In stretches of one size, so that no rounding depends on the columns read beside."""
        labels, weights = map(np.concatenate, zip(*self._held))
        end = len(weights) if is_last else len(weights) // _SUMMED_ROWS * _SUMMED_ROWS
        for start in range(0, end, _SUMMED_ROWS):
            rows = slice(start, start + _SUMMED_ROWS)
            self._add_stretch(labels[rows], weights[rows])
        self._held = [(labels[end:], weights[end:])]

    def _add_stretch(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self._weight += weights.sum()
        for place, name in enumerate(self.target.labels):
            y = labels[:, place].astype(np.float64)
            known = y >= 0 if name in self._classes else ~np.isnan(y)
            y, w = (y, weights) if known.all() else (y[known], weights[known])
            self.missing[place] += len(weights) - len(y)
            if len(y) and np.isnan(self._origin[place]):
                self._origin[place] = y[0]
            shifted = y - self._origin[place]
            self._sums[:, place] += w.sum(), (w * shifted).sum(), (w * shifted**2).sum()
            if name in self._classes:
                self._classes[name] += np.bincount(y.astype(int), w, len(self._classes[name]))

    def _check_signs(self, column: np.ndarray, place: int, rows: Rows) -> None:
        found = {"-1": column == -1, "0": (column >= 0) & (column < 1)}
        self._signs[place].update(sign for sign, where in found.items() if where.any())
        if len(self._signs[place]) == 2:
            raise DataError(
                "the label is not binary: it holds both 0 and -1",
                where=f"{rows.part.name}, column {self.target.labels[place]!r}",
                fix="use 0/1 or -1/1, or pass --task regression or --task multiclass",
            )

    def _is_copy(self, rows: Rows, name: str, place: int, label: np.ndarray) -> bool:
        read = self._readers[place]
        floor = 0 if self.target.tasks[place] == "binary" else -np.inf
        try:
            for count in (8, len(label)):
                values = read(rows.columns[name][:count], rows.notation(name))
                if not np.array_equal(values.clip(floor), label[:count].clip(floor), True):
                    return False
        except BadValue:
            return False
        return True

    def facts(self) -> dict[str, Any]:
        """The encoder's fields about labels."""
        if not self._weight:
            raise targets.no_weight(self.target, self._file)
        total = self._sums[0]
        if len(total) and not total.any():
            where = f"{self._file}, column {listed(self.target.labels)}"
            raise DataError("no row has a label", where=where)
        shift, squares = self._sums[1:] / np.where(total, total, 1)
        means = shift + np.nan_to_num(self._origin)
        scales = np.sqrt(np.maximum(squares - shift**2, 0))
        sample = self._sample.values()
        sample = np.where(np.isnan(sample), means, sample)
        stretches = [part.mean(axis=0) for part in np.array_split(sample, min(16, len(sample)))]
        return {
            "rows": self.rows,
            "label_means": tuple(means.tolist()),
            "label_scales": tuple(scales.tolist()),
            "label_shares": tuple((total / self._weight).tolist()),
            "class_shares": {n: (x / (x.sum() or 1)).tolist() for n, x in self._classes.items()},
            "mean_weight": float(self._weight / self.rows),
            "sorted_by_label": bool((np.ptp(stretches, axis=0) > scales / 2).any()),
        }

    def content(self, name: str) -> tuple[float, str]:
        """The share of rows that lack the label, and a few words about the others."""
        place = self.target.labels.index(name)
        missing, mean = float(self.missing[place] / self.rows), self.facts()["label_means"][place]
        if name in self._classes:
            return missing, f"{len(self._classes[name]):,} classes"
        if (task := self.target.tasks[place]) == "binary":
            return missing, f"{percent(mean)} positive"
        return missing, f"{'grades to rank; ' * (task == 'ranking')}mean {mean:.6g}"

    def notices(self) -> list[str]:
        return [
            f"The label {name!r} is missing{' or a new class' * (name in self._classes)} in "
            f"{count:,} of {self.rows:,} rows, which its loss leaves out."
            for name, count in zip(self.target.labels, self.missing.tolist())
            if count
        ]
