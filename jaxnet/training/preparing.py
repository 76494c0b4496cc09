"""From a user's data and keyword arguments to a model's blueprint, new or grown."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxnet.data.features import FeatureOptions, Target, fit_encoder, grow_encoder, targets
from jaxnet.data.features.growing import reused_rows
from jaxnet.data.files import Source
from jaxnet.errors import BuildError
from jaxnet.layers.layer_model_helper import LayerModelHelper
from jaxnet.mesh.split_table import SplitTable
from jaxnet.mesh.team import ALONE, Team
from jaxnet.models import building, keys, tallies
from jaxnet.models.columns import Sources
from jaxnet.models.defaults import Family, defaults_of
from jaxnet.models.features import id_features
from jaxnet.models.heads import HEADS
from jaxnet.models.settings import DEFAULT_FAMILY, Schedule, Settings
from jaxnet.nn.losses import with_unit_weights
from jaxnet.runtime.programs import Programs
from jaxnet.store.storage import Blueprint, Design, Weights
from jaxnet.store.tensors import begun_with
from jaxnet.training.options import sorted_options
from jaxnet.training.progress import Reporter


def labels_of(label: str | Sequence[str] | None) -> dict[str, Any]:
    """As a field of `Target`."""
    return {"labels": ((label,) if isinstance(label, str) else tuple(label)) if label else None}


def target_of(source: Source, given: Mapping[str, Any]) -> Target:
    """Takes the fields that the user has given."""
    if not (target := targets.chosen(source, given)).labels:
        raise BuildError("training needs a label", fix="name its column with --label")
    return target


def designed(
    sources: Sources,
    target: Target,
    model: str | Family | None,
    given: Mapping[str, Any],
    feature_options: Mapping[str, Any],
    reporter: Reporter,
    later: Source | None = None,
    loss: Any = None,
    team: Team = ALONE,
) -> tuple[LayerModelHelper, Blueprint]:
    """Reads the rows once to decide the features, and builds the model on them.

    Takes those fields of `Settings` and `FeatureOptions` that the user has given.
    """
    family = building.family_of(model or DEFAULT_FAMILY)
    given = {n: x for task in target.tasks for n, x in HEADS[task].settings.items()} | dict(given)
    if (Settings(**given).is_grouped or "ranking" in target.tasks) and target.group is None:
        raise BuildError("ranking needs groups", fix="name their column with --group")
    if Settings(**given).is_grouped and set(target.tasks) == {"multiclass"}:
        raise BuildError("classes have no order to rank by", fix="pass --task ranking for grades")
    defaults = defaults_of(family)
    options = FeatureOptions(**{**defaults.features, **feature_options})
    with reporter.task("Reading") as advance:
        encoder = fit_encoder(sources[0], target, options, advance, later, team)
    reporter.say(encoder.describe(), *encoder.notices)
    usual, schedule = sorted_options(defaults.options(encoder, given), Settings, Schedule)
    settings = Settings(**{**usual, **given}).for_rows(encoder.rows)
    helper, nets = building.build(family, encoder, settings, sources, loss)
    reporter.say(*nets.notes)
    name = building.name_of(family)
    return helper, Blueprint(name, settings, encoder, nets, schedule)


def check_unchanged(
    blueprint: Blueprint,
    model: str | Family | None,
    settings: Mapping[str, Any],
    target: Mapping[str, Any],
    resumes: bool,
) -> None:
    """Training that goes on from a model may repeat its options, but change only a few."""
    old = blueprint.encoder.target
    changeable = () if resumes else ("learning_rate", "batch_size", "seed")
    fixed = {"model": blueprint.family, **vars(blueprint.settings), **vars(old)}
    checked = vars(Settings(**settings)) | vars(Target(**{"labels": old.labels, **target}))
    wanted = {name: checked[name] for name in (*settings, *target) if name not in changeable}
    for name, value in {"model": model and building.name_of(model), **wanted}.items():
        if value is not None and value != fixed[name]:
            raise BuildError(
                f"{name} cannot change when training goes on from a model",
                got=f"{value!r}, and the model has {fixed[name]!r}",
                fix="leave the option out, or train a new model",
            )


def grown(
    blueprint: Blueprint,
    source: Source,
    settings: Mapping[str, Any],
    feature_options: Mapping[str, Any],
    reporter: Reporter,
    team: Team = ALONE,
) -> Blueprint:
    """The model with a table row for each new id of `source`."""
    old = blueprint.encoder
    with reporter.task("Reading") as advance:
        encoder = grow_encoder(old, source, FeatureOptions(**feature_options), advance, team)
    reporter.say(*encoder.notices)
    sizes = {table: len(vocabulary) for table, vocabulary in encoder.vocabularies.items()}
    changed = dataclasses.replace(blueprint.settings, **settings)
    nets = blueprint.nets.with_learning_rates_times(
        changed.learning_rate / blueprint.settings.learning_rate
    ).with_rows({f.name: sizes[f.table] for f in id_features(encoder)})
    nets = dataclasses.replace(
        nets, train=with_unit_weights(nets.train), mean_weight=encoder.mean_weight
    )
    nets = nets.with_constants(keys.regrown(nets.constants, old, encoder))
    changed = changed.for_rows(old.rows)
    return dataclasses.replace(blueprint, settings=changed, encoder=encoder, nets=nets)


def recounted(blueprint: Blueprint, sources: Sources, afresh: bool) -> Blueprint:
    """The model with the training rows in its tallies, and `afresh` with no others there."""
    encoder, constants = blueprint.encoder, blueprint.nets.constants
    most = tallies.most_rows(encoder)
    if not tallies.are_kept(constants) or not (
        rows := tallies.first_rows(encoder, sources[0], most)
    ):
        return blueprint
    if afresh:
        constants = tallies.without_strangers(tallies.emptied(constants), encoder, rows, sources[1])
    nets = blueprint.nets.with_constants(tallies.counted(constants, rows, most))
    return dataclasses.replace(blueprint, nets=nets)


def without_old_keys(weights: Weights, old: Blueprint, new: Blueprint) -> Weights:
    """Zeros in the rows that have gone to other keys, and in the optimizer's state of those."""
    params, slots = dict(weights.params), dict(weights.slots)
    for feature in id_features(new.encoder):
        rows = reused_rows(*(x.encoder.vocabularies[feature.table] for x in (old, new)))
        rows = rows if (joint := new.nets.table_rows(feature.name)) is None else joint[rows]
        for table in new.nets.tables(feature.name) if len(rows) else ():
            for blob in (table, *new.nets.slots.get(table, ())):
                arrays = params if blob in params else slots
                arrays[blob] = SplitTable.of(arrays[blob]).zeroed(rows)
    return Weights(params, slots)


def lengthened(weights: Weights, blueprint: Design) -> Weights:
    """The weights for a grown model. Old rows keep their values."""
    programs = Programs(blueprint.nets)
    fresh = programs.state_from(None, blueprint.settings.seed)
    longer = Weights(*programs.fetch((fresh.params, fresh.slots)))
    for new, old in ((longer.params, weights.params), (longer.slots, weights.slots)):
        for blob in new.keys() & old.keys() - blueprint.nets.constants.keys():
            begun_with(old[blob], new[blob])
    return longer
