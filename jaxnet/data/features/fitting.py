"""Builds an encoder from training rows, or grows one with new rows."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow.compute as pc

from jaxnet.data.features import groups, growing, hints, tables, targets
from jaxnet.data.features.background import Crew, cores
from jaxnet.data.features.counting import KeyCounts
from jaxnet.data.features.dense import Number, Time, Vector
from jaxnet.data.features.description import Profile
from jaxnet.data.features.encoder import Encoder
from jaxnet.data.features.findings import Finding, Findings, pooled
from jaxnet.data.features.guessing import EMPTY, Feature, Ignored
from jaxnet.data.features.options import FeatureOptions, Target
from jaxnet.data.features.sparse import Category, IdList
from jaxnet.data.features.summaries import CategorySummary, Summary
from jaxnet.data.features.survey import Progress, Survey
from jaxnet.data.features.vocabulary import Vocabulary
from jaxnet.data.files import Source, open_source
from jaxnet.data.files.names import listed
from jaxnet.data.files.shares import Readers
from jaxnet.errors import DataError, printable

# In fewer rows than these, a useful column can be unique, or equal the label, by chance.
_ROWS_FOR_NOTICES = 20
_ROWS_TO_DROP_UNIQUE = 1000
_UNIQUE = "unique in every row"


def fit_encoder(
    data: Any,
    target: Target,
    options: FeatureOptions | None = None,
    progress: Progress = None,
    later: Source | None = None,
    readers: Readers | None = None,
) -> Encoder:
    """Decides each column's role, then fits scaling and vocabularies in one pass over the rows.

    Args:
        data: The training rows: anything that `open_source` takes.
        target: The labels, and the columns that weigh and group the rows.
        options: Overrides of the guesses.
        progress: Called now and then with the number of rows read.
        later: Rows like those that will be scored, which show whether the groups recur.
        readers: Processes that each read some of the columns, and all get what one would.
    """
    source = open_source(data)
    target = dataclasses.replace(target, group=target.group or source.group)
    target, options = _respelled(source, target, options or FeatureOptions())
    target = targets.with_classes(target, source)
    reserved = {*target.labels, target.weight}
    if clash := [n for n, role in options.roles.items() if n in reserved and role != "ignore"]:
        raise DataError(f"a label or weight cannot also be a feature: {listed(clash)}")
    wanted = [n for n in source.columns if n not in reserved and options.roles.get(n) != "ignore"]
    survey = Survey(source, target, options)
    keyed = {*options.hashed, *options.share, *options.share.values()}
    survey.guess(wanted, options.roles)
    numeric = [name for name in keyed if isinstance(survey.features.get(name), Number | Time)]
    for name in set(numeric) - set(options.roles):
        survey.features[name] = Category(name, name)
    if target.group in set(wanted) - keyed - set(options.roles) and len(wanted) > 1:
        survey.features |= groups.ignored_if_met_once(source, target.group, later)
    chosen = {*options.roles, *keyed}
    found = pooled(survey, lambda: _fitted(survey, chosen, progress), readers)
    features = {name: finding.feature for name, finding in found.items()}
    if target.labels and all(isinstance(feature, Ignored) for feature in features.values()):
        raise DataError(
            "no column is left to learn from",
            where=source.name,
            got="; ".join(f"{f.name!r}: {f.reason}" for f in list(features.values())[:12]),
        )
    pairs, vocabularies = _build_tables(features, found, options)
    found = {name: finding._replace(feature=features[name]) for name, finding in found.items()}
    facts = survey.labels.facts()
    encoder = Encoder(
        target,
        tuple(f for f in features.values() if isinstance(f, Number | Time | Vector)),
        tuple(f for f in features.values() if isinstance(f, Category)),
        tuple(f for f in features.values() if isinstance(f, IdList)),
        vocabularies,
        pairs,
        **facts,
    )
    encoder.profiles = tuple(_profile(n, found, survey, encoder) for n in source.columns)
    rowless = {table: v.counts[0] / max(v.counts.sum(), 1) for table, v in vocabularies.items()}
    encoder.notices = [
        *survey.notices,
        *survey.labels.notices(),
        *_notices(found, survey, encoder),
        *growing.rowless_notices(rowless, vocabularies, options.max_vocabulary),
    ]
    encoder.notices = list(map(printable, encoder.notices))
    return encoder


def _fitted(survey: Survey, chosen: set[str], progress: Progress) -> Findings:
    """Reads the rows. The user has `chosen` the roles of some columns."""
    survey.run(progress)
    guessed = [name for name in survey.summaries if name not in chosen]
    if unrepeated := [name for name in guessed if _is_unrepeated_number(name, survey)]:
        survey.features |= {name: Number(name) for name in unrepeated}
        survey.run(progress)
    found = {}
    for name, feature in survey.features.items():
        if isinstance(feature, Ignored):
            found[name] = Finding(feature)
        elif name not in chosen and _is_row_id(feature, survey.summaries[name]):
            found[name] = Finding(Ignored(name, _UNIQUE))
        else:
            found[name] = Finding.of(survey.summaries[name].fitted(feature), survey.summaries[name])
    return found


def grow_encoder(
    encoder: Encoder,
    data: Any,
    options: FeatureOptions | None = None,
    progress: Progress = None,
    readers: Readers | None = None,
) -> Encoder:
    """An encoder with the same features and scaling, whose vocabularies also hold new keys.

    Old keys keep their rows, unless a full vocabulary gives those of unused ones to new keys.
    Of `options`, only `min_count` and `max_vocabulary` apply.
    """
    options = options or FeatureOptions()
    source = open_source(data)
    survey = Survey(source, encoder.target, options)
    survey.features = {feature.name: feature for feature in encoder.features}

    def read() -> Findings:
        survey.run(progress)
        return {name: Finding.of(f, survey.summaries[name]) for name, f in survey.features.items()}

    found = pooled(survey, read, readers)
    features = {name: finding.feature for name, finding in found.items()}
    vocabularies, rowless = dict(encoder.vocabularies), {}
    for table, counts in _counts_by_table(features, found).items():
        if not (before := vocabularies[table]).buckets:
            vocabularies[table] = after = counts.vocabulary(options, before)
            rowless[table] = (after.counts[0] - before.counts[0]) / max(counts.total, 1)
    grown = dataclasses.replace(encoder, vocabularies=vocabularies, **survey.labels.facts())
    grown.profiles = tuple(
        old if old.role == "ignore" else _profile(old.name, found, survey, grown)
        for old in encoder.profiles
    )
    grown.notices = [
        *growing.column_notices([profile.name for profile in encoder.profiles], source.columns),
        *growing.key_notices(encoder.vocabularies, vocabularies, options.max_vocabulary),
        *growing.rowless_notices(rowless, vocabularies, options.max_vocabulary),
        *survey.labels.notices(),
    ]
    return grown


def _respelled(
    source: Source, target: Target, options: FeatureOptions
) -> tuple[Target, FeatureOptions]:
    """The same settings, with every column named as the file names it."""
    share = options.share
    names = [*target.columns, *options.roles, *options.hashed, *share, *share.values()]
    source.resolve(target.columns)
    real = {name: source.resolve([name])[0] for name in dict.fromkeys(names)}
    return target.respelled(real), dataclasses.replace(
        options,
        roles={real[name]: role for name, role in options.roles.items()},
        hashed={real[name]: buckets for name, buckets in options.hashed.items()},
        share={real[name]: real[other] for name, other in share.items()},
    )


def _is_row_id(feature: Feature, summary: Summary) -> bool:
    enough = _ROWS_FOR_NOTICES if hints.is_row_id(feature.name) else _ROWS_TO_DROP_UNIQUE
    return isinstance(feature, Category) and summary.rows >= enough and summary.is_unique()


def _is_unrepeated_number(name: str, survey: Survey) -> bool:
    """Whether a column of plain whole numbers, taken for ids by its values alone, seldom repeats.

    Most new rows would hold an unknown key. As a number, it keeps both its order and its counts.
    """
    summary = survey.summaries[name]
    if type(summary) is not CategorySummary or summary.rows < _ROWS_TO_DROP_UNIQUE:
        return False
    if hints.id_or_amount(name) or hints.is_row_id(name):
        return False
    keys, counts = summary.counts.result()
    if 2 * (counts == 1).sum() <= summary.rows - summary.missing:
        return False
    return bool(pc.all(pc.match_substring_regex(keys, "^(-?[1-9][0-9]{0,7}|0|)$")).as_py())


def _counts(found: Findings, kind: Any) -> dict[str, KeyCounts]:
    return {n: x.counts for n, x in found.items() if x.counts and isinstance(x.feature, kind)}


def _counts_by_table(features: Mapping[str, Any], found: Findings) -> dict[str, KeyCounts]:
    parts: dict[str, list[KeyCounts]] = {}
    for name, counts in _counts(found, Category | IdList).items():
        parts.setdefault(features[name].table, []).append(counts)
    return {table: KeyCounts.union(shared) for table, shared in parts.items()}


def _build_tables(
    features: dict[str, Any], found: Findings, options: FeatureOptions
) -> tuple[dict[str, str], dict[str, Vocabulary]]:
    """Sets the table of each of `features`. Returns the pairs and the vocabularies."""
    lists, categories = _counts(found, IdList), _counts(found, Category)
    pairs = tables.guess_pairs(lists, categories)
    for one, other in options.share.items():
        pairs.update(
            {a: b for a, b in [(one, other), (other, one)] if a in lists and b in categories}
        )
    share = dict(options.share)
    if options.share_guessed:
        share = {a: b for a, b in pairs.items() if share.get(b) != a} | share
    # A hashed column that has no table is reported just as a shared one is.
    assigned = tables.assign_tables([*categories, *lists], {n: n for n in options.hashed} | share)
    for name, table in assigned.items():
        features[name] = dataclasses.replace(features[name], table=table)
    buckets = {assigned[name]: count for name, count in options.hashed.items()}
    counts = _counts_by_table(features, found)

    def vocabulary(table: str) -> Vocabulary:
        if table in buckets:
            return Vocabulary.hashed(int(buckets[table]))
        return counts[table].vocabulary(options)

    with Crew(cores()) as crew:
        return pairs, dict(zip(counts, crew.each(vocabulary, counts)))


def _profile(name: str, found: Findings, survey: Survey, encoder: Encoder) -> Profile:
    target = encoder.target
    if name in target.labels:
        return Profile(name, "label", *survey.labels.content(name))
    if name not in found:
        return Profile(name, "weight" if name == target.weight else "ignore", 0.0, "")
    feature, missing, content, *_ = found[name]
    if isinstance(feature, Ignored):
        return Profile(name, "ignore", float(feature.reason == EMPTY), feature.reason)
    if isinstance(feature, Category | IdList) and encoder.vocabularies[feature.table].buckets:
        content += "; hashed"
    return Profile(name, feature.role, missing, content)


def _notices(found: Findings, survey: Survey, encoder: Encoder) -> Iterator[str]:
    ignored = [x.feature for x in found.values() if isinstance(x.feature, Ignored)]
    for reason in dict.fromkeys(feature.reason for feature in ignored):
        yield f"Ignored {listed([f.name for f in ignored if f.reason == reason])}: {reason}."
    used = {feature.name: found[feature.name] for feature in encoder.features}
    if encoder.rows >= _ROWS_FOR_NOTICES:
        if constant := [name for name, finding in used.items() if finding.is_constant]:
            yield f"Constant, so there is nothing to learn from: {listed(constant)}."
        if unique := [name for name, finding in used.items() if finding.is_unique]:
            yield f"Unique in every row, so unlikely to help with new rows: {listed(unique)}."
        for name, place in survey.labels.copies:
            if encoder.label_scales[place]:
                label = encoder.target.labels[place]
                yield (
                    f"{name!r} is a copy of the label {label!r}, so scores will look perfect. "
                    f"Pass --ignore {name}."
                )
    for label, scale in zip(encoder.target.labels, encoder.label_scales):
        if not scale:
            yield f"The label {label!r} has the same value in every row."
