"""`train`: from a file to a saved model in one call."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Unpack

from jaxnet.data.features import FeatureOptions, Target
from jaxnet.data.features.recording import recorded
from jaxnet.data.files import ReadOptions
from jaxnet.keywords import naming_keywords
from jaxnet.mesh import cluster
from jaxnet.mesh.placement import Shard, mesh_of
from jaxnet.mesh.team import ALONE, Team
from jaxnet.models import own_forms
from jaxnet.models.event_settings import EVENT_FAMILIES, LogOptions
from jaxnet.models.families import Family
from jaxnet.models.own_loss import Loss
from jaxnet.models.settings import Holdout, Schedule, Settings
from jaxnet.ranker.ranker import Ranker
from jaxnet.runtime.forks import refuse_if_forked
from jaxnet.runtime.mesh_programs import programs_on
from jaxnet.runtime.model import Model
from jaxnet.store import claims, folder, storage
from jaxnet.store.folder import PathLike
from jaxnet.store.storage import Blueprint
from jaxnet.training import checkpoints, preparing, tables
from jaxnet.training.options import TrainKeywords, sorted_options
from jaxnet.training.progress import Reporter
from jaxnet.training.retracing import retraced
from jaxnet.training.splitting import opened

__all__ = ["train"]


@naming_keywords()
def train(
    data: Any,
    label: str | Sequence[str] | None = None,
    *,
    valid: Any = None,
    out: PathLike | None = None,
    model: str | Family | Any = None,
    loss: Loss | None = None,
    init_from: PathLike | Ranker | None = None,
    dense_optimizer: Any = None,
    mesh: Any = None,
    shard: Shard | None = None,
    **options: Unpack[TrainKeywords],
) -> Any:
    """Builds a model for the data and trains it: a `Ranker`, or for a log a `Recommender`.

    The data is a log of events if `user` and `item` name its columns. The options are then those
    of `LogOptions`, `SequenceSettings`, `Schedule` and `ReadOptions`.

    Args:
        data: A path, a pattern or a list of them, an Arrow table or a DataFrame.
        label: The column to predict, or several.
        valid: The validation rows. Without them some of `data` is held out.
        out: A folder to save the model in. Checkpoints then go beside it, until it is saved.
        model: A family's name, a function like those in `families`, or a model in JAX or Flax.
        loss: A function of logits (for regression, predictions) and labels: each row's cost.
        init_from: A model to go on training. Its vocabularies grow by the new ids.
        dense_optimizer: An optax optimizer for everything but the tables.
        mesh: The devices to train on: a `Mesh`, a list of them, or how many.
        shard: Which tables to shard over them: "auto" (the large ones), "all" or "none".
        **options: The fields of `Settings`, `Schedule`, `Holdout`, `Target`, `FeatureOptions`
            and `ReadOptions`. Every flag of `jaxnet train` is a keyword.
    """
    refuse_if_forked()
    keywords = preparing.labels_of(label) | dict(options)
    mesh = _mesh_for(keywords, mesh, shard)
    if _is_of_events(keywords, model, init_from):
        from jaxnet.recommender.train import train_recommender  # tables need none of its imports

        more = {"valid": valid, "out": out, "model": model, "init_from": init_from}
        return train_recommender(
            data, keywords, dense_optimizer=dense_optimizer, mesh=mesh, shard=shard, **more
        )
    kinds = Settings, Schedule, Holdout, Target, FeatureOptions, ReadOptions
    settings, timing, holdout, target, features, read = sorted_options(keywords, *kinds)
    team = ALONE if mesh is None else Team.of(mesh)
    with contextlib.ExitStack() as stack:
        timing["checkpoint"] = stack.enter_context(
            claims.output(out, timing.get("checkpoint"), team)
        )
        schedule, helper, start = Schedule(**timing), None, None
        reporter = Reporter(schedule.progress and team.leads)
        # Today's guesses and families would make another model than such a run began with.
        is_older = checkpoints.is_of_format_1(schedule)
        if origin := timing["checkpoint"] if is_older else init_from:
            start = _model_at(origin, lazily=mesh is not None or is_older)
            preparing.check_unchanged(start.blueprint, model, settings, target, is_older)
        seed = settings.get("seed", start.blueprint.settings.seed if start else 0)
        seed = Settings(seed=seed).seed
        both = opened(data, read), None if valid is None else opened(valid, read)
        aim = start.blueprint.encoder.target if start else preparing.target_of(both[0], target)
        held_out, weights = Holdout(**holdout), None
        sources = tables.sources_for(aim, both, held_out, seed, schedule)
        if team.size == 1:  # several processes each encode only their own share
            stack.enter_context(recorded(sources[0]))
        else:  # they are about to pool what they find in the training rows
            team.check_same({"seed": seed, "rows to hold out": vars(held_out)})
        if start is None:
            later = sources[1] if valid is not None or held_out.split_by_time else None
            helper, blueprint = preparing.designed(
                sources, aim, model, settings, features, reporter, later, loss, team
            )
        elif is_older:
            blueprint = start.blueprint
        else:
            blueprint = start.blueprint
            if loss is not None or own_forms.is_own(model):
                blueprint = retraced(blueprint, start.weights, model, loss)
            blueprint = preparing.grown(blueprint, sources[0], settings, features, reporter, team)
            blueprint = preparing.recounted(blueprint, sources, afresh=False)
            weights = preparing.without_old_keys(start.weights, start.blueprint, blueprint)
            # A mesh lengthens the tables shard by shard.
            weights = preparing.lengthened(weights, blueprint) if mesh is None else weights
        trained = Model(blueprint, weights, dense_optimizer=dense_optimizer)
        del start, weights
        tables.fit(trained, programs_on(trained.programs, mesh, shard), sources, timing, held_out)
        if out is not None:
            trained.save(out)
            reporter.say(f"Saved the model in '{out}'.")
    ranker = Ranker(trained)
    ranker.layer_model = helper
    return ranker


def _is_of_events(keywords: dict[str, Any], model: Any, init_from: Any) -> bool:
    if isinstance(init_from, str | os.PathLike):
        return folder.read(init_from, storage.kind_in) != Blueprint.kind or _names_a_log(keywords)
    is_family = isinstance(model, str) and model in EVENT_FAMILIES
    return is_family or _names_a_log(keywords) or hasattr(init_from, "recommend")


def _names_a_log(keywords: dict[str, Any]) -> bool:
    own = [field.name for field in dataclasses.fields(LogOptions) if field.metadata]
    return any(keywords.get(name) is not None for name in own)


def _mesh_for(keywords: dict[str, Any], mesh: Any, shard: Shard | None) -> Any:
    """Takes the keywords for several devices and processes out of `keywords`."""
    names = "coordinator", "processes", "process_id", "devices"
    given = [keywords.pop(name, None) for name in names]
    if any(x is not None for x in given):
        return cluster.connect(*given)
    return None if mesh is None and shard is None else mesh_of(mesh)


def _model_at(origin: PathLike | Ranker, lazily: bool) -> Model[Blueprint]:
    if isinstance(origin, Ranker):
        return origin._model
    return Model(*storage.load(origin, Blueprint, lazily))
