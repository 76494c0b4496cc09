"""`Ranker`: a ranking model with its encoder, to train, save, score with, or take apart."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import jax
import numpy as np
import pyarrow as pa

from jaxnet.data.features import Encoded, FeatureOptions, Target, Unseen, encode_batches
from jaxnet.data.features.requests import as_request
from jaxnet.data.features.targets import with_weight
from jaxnet.data.files import ReadOptions, Source
from jaxnet.data.files.names import listed
from jaxnet.errors import BuildError, DataError
from jaxnet.functional import Batch, State
from jaxnet.keywords import for_caller, naming_keywords
from jaxnet.layers.layer_model_helper import LayerModelHelper
from jaxnet.mesh.placement import Shard
from jaxnet.models.families import Family
from jaxnet.models.features import id_features
from jaxnet.models.heads import heads_of
from jaxnet.models.nets import Nets
from jaxnet.models.own_loss import Loss
from jaxnet.models.settings import Holdout, Schedule, Settings, whole
from jaxnet.nn import calls
from jaxnet.runtime.candidates import as_table, in_context, taken
from jaxnet.runtime.forks import refuse_if_forked
from jaxnet.runtime.mesh_programs import programs_on
from jaxnet.runtime.model import Model
from jaxnet.runtime.scoring import score_stream
from jaxnet.runtime.serving import RequestScorer
from jaxnet.store import folder, storage
from jaxnet.store.folder import PathLike
from jaxnet.store.history import History
from jaxnet.store.storage import Blueprint, Weights
from jaxnet.store.tensors import Arrays
from jaxnet.training import evaluation, preparing, tables
from jaxnet.training.options import FitKeywords, RankerKeywords, ReadKeywords, sorted_options
from jaxnet.training.progress import Reporter
from jaxnet.training.retracing import retraced
from jaxnet.training.splitting import opened

if TYPE_CHECKING:  # they bring the views with them
    from jaxnet.ranker.explaining import Explainer
    from jaxnet.ranker.explanation import Explanation

__all__ = ["Ranker", "load"]


class Ranker:
    """A model built for some data. `jaxnet.train` builds one and trains it.

    Methods that take `data` take what `train` does, and the fields of `ReadOptions`.

    Args:
        data: A path, a pattern or a list of them, an Arrow table or a DataFrame. It decides the
            columns' roles, the vocabularies and the scaling of numbers.
        label: The column to predict, or several.
        model: A family's name, a function like those in `families`, or a model in JAX or Flax.
        loss: A function of logits (for regression, predictions) and labels: each row's cost.
        dense_optimizer: An optax optimizer for everything but the tables.
        **options: The fields of `Settings`, `Target`, `FeatureOptions` and `ReadOptions`.

    Attributes:
        family: The name of the function that built the model.
        settings: Its `Settings`.
        encoder: Turns rows into arrays.
        labels: The columns that it predicts.
        score_names: What `jaxnet predict` calls each score.
        layer_model: The `LayerModelHelper` behind the nets. A loaded model has none.
    """

    @naming_keywords()
    def __init__(
        self,
        data: Any,
        label: str | Sequence[str] | None = None,
        *,
        model: str | Family | Any = None,
        loss: Loss | None = None,
        dense_optimizer: Any = None,
        progress: bool = True,
        **options: Unpack[RankerKeywords],
    ) -> None:
        self.layer_model: LayerModelHelper | None = None
        if not isinstance(data, Model):
            refuse_if_forked()
            kinds = Settings, Target, FeatureOptions, ReadOptions
            settings, target, features, read = sorted_options(
                preparing.labels_of(label) | dict(options), *kinds
            )
            source = opened(data, read)
            aim = preparing.target_of(source, target)
            self.layer_model, blueprint = preparing.designed(
                (with_weight(aim, source), None),
                aim,
                model,
                settings,
                features,
                Reporter(progress),
                loss=loss,
            )
            data = Model(blueprint, dense_optimizer=dense_optimizer)
        self._adopt(data)

    def _adopt(self, model: Model[Blueprint]) -> None:
        self._model, blueprint = model, model.blueprint
        self.family, self.settings = blueprint.family, blueprint.settings
        self.encoder, self._nets = blueprint.encoder, blueprint.nets
        vars(self).pop("nets", None)
        self.labels, self._heads = list(self.encoder.target.labels), heads_of(self.encoder)
        self.score_names = [name for head in self._heads for name in head.score_names]
        self._scorer = RequestScorer(model, self.encoder)

    @functools.cached_property
    def nets(self) -> Nets:
        """Its nets, as a workspace can run them."""
        return self._nets.self_contained()

    @property
    def history(self) -> History:
        """That of the latest `fit`."""
        return self._model.history

    @history.setter
    def history(self, history: History) -> None:
        self._model.history = history

    @property
    def params(self) -> Arrays:
        """The arrays that the predict net reads, by blob."""
        return self._model.params

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    def __repr__(self) -> str:
        shapes = jax.eval_shape(self.init, np.uint32(0)).params
        updated = {blob for op in self._nets.train.op for blob in op.output}
        size = sum(shape.size for blob, shape in shapes.items() if blob in updated)
        trained = f"; {len(self.history.epochs)} epochs" if self.history.epochs else ""
        return (
            f"Ranker({self.family}: {len(self.encoder.features)} features -> "
            f"{', '.join(self.labels)}; {size:,} parameters{trained})"
        )

    def _repr_html_(self) -> str:
        from jaxnet.ranker.view import ranker_view

        return ranker_view(self)

    @naming_keywords()
    def fit(
        self,
        data: Any,
        valid: Any = None,
        *,
        mesh: Any = None,
        shard: Shard | None = None,
        **options: Unpack[FitKeywords],
    ) -> History:
        """Trains on from the present parameters, and keeps the epoch that validates best.

        If it is interrupted or fails, the model holds the best epoch so far.

        Args:
            data: The training rows. Ids that the model has no row for count as unknown.
            valid: The validation rows. Without them some of `data` is held out.
            mesh: The devices to train on: a `Mesh`, a list of them, or how many.
            shard: Which tables to shard over them: "auto" (the large ones), "all" or "none".
            **options: The fields of `Schedule`, `Holdout` and `ReadOptions`.
        """
        timing, holdout, read = sorted_options(options, Schedule, Holdout, ReadOptions)
        both = opened(data, read), None if valid is None else opened(valid, read)
        target, held_out = self.encoder.target, Holdout(**holdout)
        sources = tables.sources_for(target, both, held_out, self.settings.seed, Schedule(**timing))
        # A new model has counted the rows that it was built for, which may now be held out.
        old = self._model
        blueprint = preparing.recounted(old.blueprint, sources, afresh=not old.history.epochs)
        if blueprint is not old.blueprint:
            self._adopt(Model(blueprint, old.held, old.history, old.programs.dense_optimizer))
        del old
        programs = programs_on(self._model.programs, mesh, shard)
        tables.fit(self._model, programs, sources, timing, held_out)
        return self.history

    def save(self, path: PathLike) -> None:
        """Writes the model folder. It replaces an earlier model at once, and nothing else.

        After a `fit` in several processes, all of them call it, and each writes its own shards.
        """
        self._model.save(path)

    def export(self, path: PathLike, format: str = "onnx", quantize: int | None = None) -> Any:
        """Writes the model as ONNX or StableHLO; see `jaxnet.export`."""
        from jaxnet.export import export_model  # onnx is an extra, and slow to import

        return export_model(self, path, format=format, quantize=quantize)

    @naming_keywords()
    def predict(self, data: Any, **read_options: Unpack[ReadKeywords]) -> np.ndarray:
        """A score for each row: [rows], or [rows, scores] for several labels or classes."""
        scores = [scores for _, _, scores in self._scored(data, read_options)]
        return self._shaped(
            np.concatenate([np.zeros((0, len(self.score_names)), np.float32), *scores])
        )

    def predict_batches(
        self,
        data: Any,
        keep: Sequence[str] = (),
        unseen: Unseen | None = None,
        **read_options: Unpack[ReadKeywords],
    ) -> Iterator[tuple[pa.Table, dict[str, np.ndarray]]]:
        """`predict` in bounded memory. Yields the columns `keep`, and the scores by their names.

        `unseen` counts the ids that the vocabularies lack.
        """
        for _, kept, scores in self._scored(data, read_options, keep=keep, unseen=unseen):
            yield kept, dict(zip(self.score_names, scores.T))

    @naming_keywords()
    def evaluate(
        self,
        data: Any,
        *,
        group: str | None = None,
        k: int = 10,
        **read_options: Unpack[ReadKeywords],
    ) -> dict[str, Any]:
        """Metrics over all rows, and for each column the share of its ids that are `unseen`.

        With a `group` column, or one from training, they include AUC and NDCG@k within groups.
        """
        unseen, k = Unseen(), whole("k", k, 1)
        keep = [group] if group else []
        scored = self._scored(data, read_options, labels=True, keep=keep, unseen=unseen)
        outcomes = evaluation.Outcomes.of(scored)
        found = evaluation.metrics_of(outcomes, self._heads, k)
        return {"rows": len(outcomes.labels), **found, "unseen": unseen.rates()}

    @naming_keywords()
    def evaluate_groups(
        self, data: Any, group: str, *, k: int = 10, **read_options: Unpack[ReadKeywords]
    ) -> pa.Table:
        """The rows, AUC and NDCG@k of each value of the column `group`."""
        scored = self._scored(data, read_options, labels=True, keep=[group])
        return evaluation.table_by_group(
            evaluation.Outcomes.of(scored), self._heads, group, whole("k", k, 1)
        )

    @naming_keywords()
    def importance(
        self, data: Any, *, repeats: int = 1, seed: int = 0, **read_options: Unpack[ReadKeywords]
    ) -> dict[str, float]:
        """The rise in log loss (or RMSE) when each column is shuffled, the greatest first.

        It holds the encoded rows in memory, and scores them `repeats` times for each column.
        """
        source = opened(data, read_options)
        parts = [rows for rows, _ in encode_batches(self.encoder, source, labels=True)]
        if not parts:
            raise DataError("there are no rows to evaluate")

        def score(rows: Encoded) -> np.ndarray:
            return next(score_stream(self._model.programs, self.params, [(rows, None)]))[2]

        rows = Encoded.concatenate(parts)
        return evaluation.importance(self.encoder, rows, score, whole("repeats", repeats, 1), seed)

    @naming_keywords()
    def explain(
        self,
        rows: Any,
        *,
        score: str | None = None,
        background: Any = None,
        samples: int = 32,
        **read_options: Unpack[ReadKeywords],
    ) -> Explanation:
        """Each column's part in each row's score. The parts add up to it, less a baseline.

        Args:
            rows: A dict, or what `predict` takes. Each costs 2 * samples * columns scorings.
            score: One of `score_names`; by default the first.
            background: The rows to compare with, whose mean score is the baseline. By default
                they are made up to be typical of training.
            samples: How many of those to use. The parts are Shapley values, sampled that often.
        """
        from jaxnet.ranker.explanation import joined

        if background is not None:
            background = opened(background, read_options)
        source = opened([rows] if isinstance(rows, Mapping) else rows, read_options)
        pieces = [x for _, x in self._explainer(score, background, samples).batches(source, [])]
        if not pieces:
            raise DataError("there are no rows to explain")
        return joined(pieces)

    def _explainer(self, name: str | None, background: Source | None, samples: int) -> Explainer:
        from jaxnet.ranker.explaining import Explainer

        if (name := name or self.score_names[0]) not in self.score_names:
            fix = f"use one of {', '.join(self.score_names)}"
            raise DataError(f"there is no score '{name}'", fix=fix)

        def score(rows: Encoded) -> np.ndarray:
            return self._scorer.scores(rows)[:, self.score_names.index(name)]

        return Explainer(self.encoder, name, score, background, whole("samples", samples, 1))

    def plot_roc(self, data: Any, *, ax: Any = None, **read_options: Unpack[ReadKeywords]) -> Any:
        """The ROC curve of each label, as a Matplotlib figure: a new one, or that of `ax`."""
        from jaxnet.ranker import plots  # Matplotlib is an extra

        return plots.roc_plot(self, self._scored(data, read_options, labels=True), ax)

    def plot_calibration(
        self, data: Any, *, bins: int = 10, ax: Any = None, **read_options: Unpack[ReadKeywords]
    ) -> Any:
        """Like `plot_roc`: the rate of positives against the score, in bins of equal weight."""
        from jaxnet.ranker import plots

        scored = self._scored(data, read_options, labels=True)
        return plots.calibration_plot(self, scored, whole("bins", bins, 1), ax)

    def score(self, rows: Any, *, unseen: Unseen | None = None) -> Any:
        """Scores a request. Any number of threads may call it at once.

        A list of dicts, an Arrow table or batch or a DataFrame gives an array, as `predict` does.
        A dict is one row, and gives a float, or an array if there are several scores.
        `unseen` counts the ids that the vocabularies lack.
        """
        rows = as_request(rows)
        encoded = self.encoder.encode(rows, unseen=unseen)
        scores = self._shaped(self._scorer.scores(encoded))
        if isinstance(rows, Mapping):
            return float(scores[0]) if scores.ndim == 1 else scores[0]
        return scores

    def warm_up(self, rows: int = 1024, longest_list: int = 1024) -> None:
        """Compiles all that `score` and `rank` need, so that no request waits for it.

        Larger requests are then scored in pieces of `rows`. Only a single row with more than
        `longest_list` ids in one list can still cause a compilation.
        """
        self.encoder.warm_up()
        limits = whole("rows", rows, 1), whole("longest_list", longest_list, 1)
        self._scorer.warm_up(*limits)

    def rank(
        self,
        context: Mapping[str, Any],
        candidates: Any,
        k: int = 10,
        *,
        by: str | None = None,
        unseen: Unseen | None = None,
    ) -> pa.Table:
        """The best `k` candidates for one context, best first, with their scores added.

        Args:
            context: The columns that all rows share, such as the user's.
            candidates: The other columns: a table, DataFrame, dict of columns or list of dicts.
            by: The label whose score decides, by default the first, or one of `score_names`.
            unseen: Counts the ids that the vocabularies lack.
        """
        table = as_table(candidates := as_request(candidates))
        best, scores = self._best(context, candidates if len(table) else None, k, by, unseen)
        ranked = taken(table, best).select(
            [n for n in table.schema.names if n not in self.score_names]
        )
        for name, column in zip(self.score_names, scores.T):
            ranked = ranked.append_column(name, pa.array(column))
        return ranked

    def _best(
        self, context: Any, candidates: Any, k: int, by: str | None, unseen: Unseen | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places and scores of the best candidates, or of none for None."""
        places = {name: at for at, name in enumerate(self.score_names)}
        places |= {head.label: head.start for head in self._heads if head.width == 1}
        if (by := by or self.labels[0]) not in places:
            what = (
                f"'{by}' has a score for each class"
                if by in self.labels
                else f"there is no label '{by}'"
            )
            raise DataError(what, fix=f"pass by= one of {listed(list(places))}")
        k, scores = whole("k", k, 1), np.zeros((0, len(self.score_names)), np.float32)
        if candidates is not None:
            rows = in_context(self.encoder, context, candidates, unseen)
            scores = self._scorer.scores(rows)
        best = np.argsort(-scores[:, places[by]], kind="stable")[:k]
        return best, scores[best]

    def _scored(
        self, data: Any, read_options: Mapping[str, Any], **encoding: Any
    ) -> Iterator[tuple[Encoded, pa.Table, np.ndarray]]:
        source = opened(data, read_options)
        pieces = encode_batches(self.encoder, source, **encoding)

        def scored() -> Iterator[tuple[Encoded, pa.Table, np.ndarray]]:
            yield from score_stream(self._model.programs, self.params, pieces)
            if source is not data:  # Whoever has the source can ask it.
                for notice in source.notices():
                    warnings.warn(for_caller(notice), stacklevel=2)

        return scored()

    def _shaped(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if len(self.score_names) == 1 else scores

    # The functional door. These are pure and not jitted, and `fit` runs the same ones.

    def init(self, key: jax.Array) -> State:
        """Fresh parameters and optimizer state. `fit` starts from `jax.random.key(seed)`."""
        return self._model.programs.with_constants(self._model.programs.functions.init(key))

    def apply(self, params: Mapping[str, jax.Array], batch: Batch) -> jax.Array:
        """[rows, scores], in the order of `score_names`."""
        return self._model.programs.functions.apply(params, batch)["scores"]

    def train_step(self, state: State, batch: Batch) -> tuple[State, jax.Array]:
        """The next state and the batch's mean loss. Donate the state, or tables are copied."""
        state, outputs = self._model.programs.functions.train_step(state, batch)
        return state, outputs["loss"]

    def check(self, state: State) -> None:
        """Raises if a step has failed. Call it outside `jit`."""
        self._model.programs.functions.check(state)

    def batch(self, rows: Any, *, train: bool = True, pad_to: int | None = None) -> Batch:
        """Encodes a table, DataFrame or list of dicts on the host, as a pytree of arrays.

        With `train=False` it needs no labels and suits only `apply`. With `pad_to`, the batch
        and the scores have that many rows, of which the real ones come first.
        """
        return self._model.programs.batch(
            self.encoder.encode(rows, labels=train), pad_to, train=train
        )

    def batches(
        self, data: Any, epochs: int = 1, **read_options: Unpack[ReadKeywords]
    ) -> Iterator[Batch]:
        """The shuffled batches on which `fit` would train, if it held no rows out.

        An epoch's last batch is filled up with rows of weight 0.
        """
        size, source = (
            self.settings.batch_size,
            with_weight(self.encoder.target, opened(data, read_options)),
        )
        with tables.stream_of(self._model.blueprint, source, epochs) as stream:
            for epoch in range(epochs):
                for rows in stream.epoch(epoch):
                    yield self._model.programs.full_batch(rows, size, train=True)

    @property
    def state(self) -> State:
        """A copy of the model's state, for a loop of your own. Assign to it to keep the result."""
        return self._model.state()

    @state.setter
    def state(self, state: State) -> None:
        self.check(state)
        self._model.hold(Weights(*self._model.programs.fetch((state.params, state.slots))))

    def embeddings(self, column: str) -> pa.Table:
        """The table of a category or list, with its vocabulary: `id`, `count` and `vector`.

        `count` is how often training saw the id. The first row, whose id is null, stands for
        unknown and rare ids. The ids of a hashed column are all null.
        """
        found = [table for table in self._nets.tables(column) if table in self.params]
        if not found:
            embedded = [name for name in self._nets.ids if self._nets.tables(name)]
            raise DataError(
                f"'{column}' has no embeddings", fix=f"use one of {', '.join(embedded)}"
            )
        vectors, rows = np.asarray(self.params[found[0]]), self._nets.table_rows(column)
        vectors = vectors if rows is None else vectors[rows]
        features = id_features(self.encoder)
        vocabulary = self.encoder.vocabularies[next(f.table for f in features if f.name == column)]
        unnamed = pa.nulls(len(vectors) - len(vocabulary.keys), vocabulary.keys.type)
        return pa.table(
            {
                "id": pa.concat_arrays([unnamed, vocabulary.keys]),
                "count": vocabulary.counts,
                "vector": pa.FixedSizeListArray.from_arrays(vectors.flatten(), vectors.shape[1]),
            }
        )


def load(
    path: PathLike, *, dense_optimizer: Any = None, model: Any = None, loss: Loss | None = None
) -> Any:
    """Opens a model folder or a checkpoint, of either kind. No code is read from it.

    A `model` or `loss` of your own is traced anew, in place of the trace that was saved.
    """
    if folder.read(path, storage.kind_in) != Blueprint.kind:
        from jaxnet.recommender.recommender import load_recommender

        if not (dense_optimizer is model is loss is None):
            raise BuildError("a recommender is loaded by its path alone", where=f"'{path}'")
        return load_recommender(path)
    return load_ranker(path, dense_optimizer, model, loss)


def load_ranker(
    path: PathLike, dense_optimizer: Any = None, model: Any = None, loss: Loss | None = None
) -> Ranker:
    blueprint, weights, history = storage.load(path, Blueprint)
    if model is not None or loss is not None:
        blueprint = retraced(blueprint, weights, model, loss)
    calls.check_bodies(blueprint.nets.predict)
    return Ranker(Model(blueprint, weights, history, dense_optimizer))
