"""One pass over the training rows, which notices when a column is not what its first rows said."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jaxnet.data.features import columns, targets
from jaxnet.data.features.background import Crew, cores, in_background
from jaxnet.data.features.cells import MISSING_NUMBERS
from jaxnet.data.features.counting import Sighting
from jaxnet.data.features.dense import Number
from jaxnet.data.features.guessing import EMPTY, Evidence, Feature, Ignored, doubts, guess
from jaxnet.data.features.labels import Labels
from jaxnet.data.features.options import FeatureOptions, Target
from jaxnet.data.features.recording import Recording
from jaxnet.data.features.sentences import Sentence
from jaxnet.data.features.sparse import Category, IdList
from jaxnet.data.features.summaries import CategorySummary, Summary
from jaxnet.data.features.text import Text, is_free_text
from jaxnet.data.features.text_summaries import summary_of
from jaxnet.data.files import Source
from jaxnet.data.files.names import quoted
from jaxnet.data.files.rows import BadValue, Rows, Unreadable
from jaxnet.data.files.shares import extent_of
from jaxnet.data.files.values import as_text
from jaxnet.errors import DataError

Progress = Callable[[int], None] | None
_EVIDENCE_ROWS = 10_000
_EMPTY_CELLS = MISSING_NUMBERS | {"[]", "{}"}
# A role only ever gives way to a later one, so the passes come to an end.
_GENERALITY = ("ignore", "number", "time", "category", "vector", "list", "weighted", "text")


class _Changed(Exception):
    """Some column has a new role, so the pass must start again."""


class Survey:
    """Reads the rows, and summarises each feature and the labels."""

    def __init__(self, source: Source, target: Target, options: FeatureOptions) -> None:
        self._source, self._target, self._options = source, target, options
        self.features: dict[str, Feature | Ignored] = {}
        self.summaries: dict[str, Summary] = {}
        self.notices: list[str] = []
        self._evidence: dict[str, Evidence] = {}
        self._roles: Mapping[str, str] = {}
        self.skips_bad_rows = source.skips_bad_rows

    def premises(self) -> dict[str, Any]:
        """What processes that share the pass must agree on."""
        given = vars(self._target) | vars(self._options)
        return {
            **extent_of(self._source),
            "columns": list(self.features),
            **{
                name: str(sorted(x.items()) if isinstance(x, Mapping) else x)
                for name, x in given.items()
            },
            **{f"role of {name!r}": feature.role for name, feature in self.features.items()},
        }

    def guess(self, names: list[str], roles: Mapping[str, str]) -> None:
        """Decides the roles of `names` from the first rows."""
        self._evidence = {name: Evidence(name) for name in names}
        self._roles = roles
        left = _EVIDENCE_ROWS
        for rows in self._source.batches([*self._target.columns, *names]):
            for name, evidence in self._evidence.items():
                evidence.add(rows.columns[name][:left], rows.notation(name))
            left -= len(rows)
            if left <= 0:
                break
        self.features = {name: self._guess(name) for name in names}

    def _guess(self, name: str) -> Feature | Ignored:
        evidence, role, options = self._evidence[name], self._roles.get(name), self._options
        keyed = (*options.hashed, *options.share, *options.share.values())
        is_open = not (role or evidence.notation.role or name in keyed)
        if role == "text" or (is_open and is_free_text(name, evidence.filled())):
            model = options.text_encoder
            return Sentence.like(name, model, evidence.filled()) if model else Text(name, name)
        feature = guess(evidence, role, self._source.skips_bad_rows)
        if isinstance(feature, IdList):
            return dataclasses.replace(feature, max_length=self._options.max_length)
        return feature

    def run(self, progress: Progress) -> None:
        while True:
            try:
                self._read_all(progress)
                break
            except _Changed:
                continue
        for name in filter(self.features.__contains__, self._evidence):
            self.notices += doubts(self._evidence[name], self.features[name])

    def _read_all(self, progress: Progress) -> None:
        used = {name: f for name, f in self.features.items() if not isinstance(f, Ignored)}
        empty = [name for name, f in self.features.items() if f == Ignored(name, EMPTY)]
        capacity = max(2 * self._options.max_vocabulary, 100_000)
        self.summaries = {name: summary_of(feature, capacity) for name, feature in used.items()}
        self.labels = Labels(self._target, used.values())
        keyed = {*self._options.hashed, *self._options.share, *self._options.share.values()}
        # Columns of single keys that have so far shown no sign of being lists, or amounts.
        self._watched = {
            name: evidence.unexpected_marks().rstrip("." * (name in keyed))
            for name, evidence in self._evidence.items()
            if isinstance(used.get(name), Category) and name not in self._roles
        }
        self._suspects: set[str] = set()
        parsers = {name: self.summaries[name].parser(feature) for name, feature in used.items()}

        def parse(rows: Rows) -> tuple[list[np.ndarray], dict[str, Any]]:
            labels = targets.read_columns(self._target, rows)
            try:
                raws = dict(zip(used, crew.each(lambda n: rows.convert(n, parsers[n]), used)))
            except BadValue as problem:
                self._explain(rows, problem)
                raise
            for name in [name for name in raws if self._watched.get(name)]:
                self._watch(rows, name, raws[name])
            return labels, raws

        def record(rows: Rows, raws: dict[str, Any]) -> None:
            cells = {name: rows.columns[name] for name in used if name not in counts}
            cells |= {name: raws[name] for name, f in used.items() if type(f) is Number}
            cells |= {name: rows.columns[name] for name in self._target.columns}
            recording.add(rows, cells, counts)

        counts = {n: s.counts for n, s in self.summaries.items() if type(s) is CategorySummary}
        recording = Recording.begun_for(self._source)
        names = [*self._target.columns, *used, *empty]
        with in_background(self._source.batches(names), 2) as batches, Crew(cores()) as crew:
            for batch in batches:
                self._reconsider(batch, {name: _first_filled(batch, name) for name in empty})
                (labels, raws), rows = batch.without_bad(parse)
                if len(rows):
                    self.labels.add(labels, rows)
                    crew.each(lambda pair: self.summaries[pair[0]].add(pair[1]), raws.items())
                    record(rows, raws)
                if progress is not None:
                    progress(self.labels.rows)
        recording.finish(counts)
        if not self.labels.rows:
            skipped = self._source.notices()[-1] if self._source.skipped else ""
            raise DataError("there are no rows to learn from", where=self._source.name, got=skipped)
        self.labels.finish()

    def _explain(self, rows: Rows, problem: BadValue) -> None:
        """A bad value may show that the column's role was guessed wrong."""
        name = problem.column
        if name in self._evidence and not isinstance(problem, Unreadable):
            if name not in self._roles:
                self._reconsider(rows, {name: int(problem.rows[0])})
            other = "--ignore" if self.features[name].role == "category" else "--category"
            problem.fix = ", ".join(filter(None, [problem.fix, f"pass {other} {name}"]))

    def _watch(self, rows: Rows, name: str, sighting: Sighting) -> None:
        # A key may come in a dictionary some batches before a row has it.
        new, marks = columns.text_bytes(sighting.keys)[1], self._watched[name]
        if name in self._suspects or any(mark in new for mark in marks.encode()):
            self._suspects.add(name)
            keys = rows.convert(name, columns.keys)
            marked = columns.as_mask(pc.match_substring_regex(keys, f"[{marks}]"))
            if marked.any():
                self._reconsider(rows, {name: int(marked.argmax())})
                still = self._evidence[name].unexpected_marks()
                self._watched[name] = "".join(mark for mark in marks if mark in still)
                self._suspects.remove(name)

    def _reconsider(self, rows: Rows, surprises: Mapping[str, int | None]) -> None:
        """Guesses again, with the rows from each column's surprising one on as more evidence."""
        changed = False
        for name, row in surprises.items():
            if row is None:
                continue
            old, cells = self.features[name], rows.columns[name][row : row + _EVIDENCE_ROWS]
            self._evidence[name].add(cells, rows.notation(name))
            new = self._guess(name)
            # Whole numbers that were taken for ids meet their first fraction only once.
            has_fractions = new.role == "number" and "." in self._watched.get(name, "")
            if has_fractions or _GENERALITY.index(new.role) > _GENERALITY.index(old.role):
                self.features[name], changed = new, True
                self.notices.append(
                    f"{name!r} changes at {rows.part.place(rows.positions[row])}, which holds "
                    f"{quoted(cells[0].as_py())}: its role is {new.role}, not {old.role}."
                )
        if changed:
            raise _Changed


def _first_filled(rows: Rows, name: str) -> int | None:
    array = rows.columns[name]
    if array.null_count == len(array):
        return None
    filled, places = columns.by_value(columns.plain(array), _is_filled, rows.notation(name))
    return int(np.array(filled)[places].argmax()) if any(filled) else None


def _is_filled(value: Any, notation: Any) -> bool:
    return (as_text(value) or "").strip() not in _EMPTY_CELLS
