"""What a pass over the rows has found, and how processes that share its columns pool that."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from jaxnet.data.features import saving
from jaxnet.data.features.counting import KeyCounts
from jaxnet.data.features.guessing import Ignored
from jaxnet.data.features.summaries import CategorySummary, Summary
from jaxnet.data.features.survey import Survey
from jaxnet.data.files.shares import Readers


class Finding(NamedTuple):
    """Of one column. `missing` is a share of the rows."""

    feature: Any
    missing: float = 0.0
    content: str = ""
    is_constant: bool = False
    is_unique: bool = False
    counts: KeyCounts | None = None

    @classmethod
    def of(cls, feature: Any, summary: Summary) -> Finding:
        counts = summary.counts if isinstance(summary, CategorySummary) else None
        missing, content = float(summary.missing / summary.rows), summary.content(feature)
        facts = bool(summary.is_constant()), bool(summary.is_unique())
        return cls(feature, missing, content, *facts, counts)


Findings = dict[str, Finding]


def pooled(survey: Survey, read: Callable[[], Findings], readers: Readers | None) -> Findings:
    """What `read` finds of the survey's columns. Several `readers` each take some of them.

    A column's findings need no other column, so they are those of one reader. Shares of the rows
    would make samples, and roles that change on the way, depend on the number of processes.
    """
    if readers is None or readers.size == 1 or survey.skips_bad_rows:
        return read()
    readers.check_same(survey.premises())
    features = survey.features
    # By role, since keys take far longer than numbers.
    by_role = sorted(features, key=lambda name: features[name].role)
    dealt = set(by_role[readers.index :: readers.size])
    survey.features = {name: features[name] for name in features if name in dealt}
    own: Findings = {}

    def report() -> Any:
        own.update(read())
        described = {name: _described(finding) for name, finding in own.items()}
        return described, survey.notices, survey.labels.copies

    reports = readers.each(report)
    readers.check_same({"labels": str(survey.labels.facts())})
    survey.notices = [notice for _, notices, _ in reports for notice in notices]
    copies = [(name, place) for *_, theirs in reports for name, place in theirs]
    survey.labels.copies = sorted(copies, key=lambda copy: list(features).index(copy[0]))
    found: Findings = {}
    for (described, *_), data in zip(reports, readers.buffers(_counts_of(own))):
        batches = pa.ipc.open_stream(pa.py_buffer(data))
        found |= {name: _finding(batches, *fields) for name, fields in described.items()}
    return {name: found[name] for name in features}


def _described(finding: Finding) -> list[Any]:
    feature, *facts, counts = finding
    is_ignored = isinstance(feature, Ignored)
    fields = feature._asdict() if is_ignored else dataclasses.asdict(feature)
    return [type(feature).__name__, fields, facts, counts and counts.totals()]


def _finding(batches: Any, kind: str, fields: Any, facts: Any, totals: Any) -> Finding:
    feature = Ignored(**fields) if kind == Ignored.__name__ else saving.feature_from(kind, fields)
    if totals is None:
        return Finding(feature, *facts)
    keys, counts = batches.read_next_batch().columns
    return Finding(feature, *facts)._replace(counts=KeyCounts.of(keys, counts.to_numpy(), *totals))


def _counts_of(findings: Findings) -> bytes:
    """An Arrow stream, whose length is a multiple of eight."""
    schema, sink = pa.schema([("key", pa.string()), ("count", pa.int64())]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for counts in filter(None, (finding.counts for finding in findings.values())):
            writer.write_batch(pa.record_batch(list(counts.result()), schema))
    return bytes(sink.getvalue())
