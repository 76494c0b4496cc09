"""The default family, which finds out for itself what a table needs.

It blends two parts that learn apart. In one tower they would do worse: an embedding can memorize
the sum of a rare id's labels, and that less the sum of the other rows' is the row's own label.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxnet import schema
from jaxnet.data.features import Encoder
from jaxnet.layers.layer_model_helper import LayerModelHelper
from jaxnet.layers.optimizer import AdagradOptimizer, AdamOptimizer, Optimizer
from jaxnet.models import counting, keys, tallies
from jaxnet.models.columns import Columns, uniform
from jaxnet.models.defaults import Defaults, Parts
from jaxnet.models.heads import own_prefix
from jaxnet.models.relevance import Volumes
from jaxnet.models.settings import Settings
from jaxnet.nn.ensembles import tower_shapes

_NUMBER_WIDTH, _KEY_WIDTH = 6, 8
_MANY_COLUMNS = 48
# As shares of the learning rate. A tower's weights start near 1, so they take larger steps.
_EMBEDDING_RATE, _TOWER_RATE = 0.06, 0.4  # Adam's
_DEEP_NUMBER_RATE, _DEEP_TOWER_RATE, _PAIR_RATE = 2.0, 9.0, 1.2  # Adagrad's


def _is_small(encoder: Encoder) -> bool:
    return encoder.rows <= tallies.most_rows(encoder)


def _narrowed(width: int, columns: int) -> int:
    """Past a point, more columns share the towers' input and do not widen it."""
    return int(np.clip(width * _MANY_COLUMNS // max(columns, 1), 2, width))


def _options(encoder: Encoder, given: Mapping[str, Any]) -> dict[str, Any]:
    if _is_small(encoder):
        # A small table's epochs are few steps: they cost little, and one says little.
        batch = max(32, min(256, 2 ** int(math.log2(encoder.rows / 30 + 1))))
        return {
            "hidden": (64, 64),
            "batch_size": max(batch, Settings().for_rows(encoder.rows).batch_size),
            "epochs": int(np.clip(1e6 / encoder.rows, 20, 100)),
            "patience": int(np.clip(200 * batch / encoder.rows, 2, 8)),
        }
    # Many ids make a wide input and carry much themselves. Without them, the tower has the time.
    inputs = encoder.width * _NUMBER_WIDTH + 16 * (len(encoder.categories) + len(encoder.lists))
    first = 2 ** int(np.clip(math.log2(40_000 / inputs), 6, 8))
    return {"hidden": (first, first // 2)}


@Defaults(options=_options, whole_columns=True)
def auto(model: LayerModelHelper, features: Columns) -> Parts:
    """Towers over counts and target rates, blended with a DeepFM over embeddings."""
    encoder = features.encoder
    has_towers = _is_small(encoder) and bool(encoder.width or encoder.categories)
    members = 8 if encoder.rows <= 100_000 else 4
    kind = f"blends {members} towers and a DeepFM" if has_towers else "is one DeepFM here"
    features.say(f"auto {kind}, with numbers embedded by quantile.")
    is_wide = len(encoder.features) > _MANY_COLUMNS
    volumes = Volumes(features, counting.targets_of(features), has_towers or is_wide)
    # Only a column's value has been judged, and not its being missing or its time of day.
    owners = [name for f in encoder.dense for name in [f.name, *[""] * (f.width - 1)]]
    known: list[Any] = [feature for feature in encoder.dense if getattr(feature, "quantiles", ())]
    inputs = _Inputs(
        numbers=[volumes.applied("numbers", x, owners) for x in features.numbers],
        ranked=[],
        edges=[np.array(feature.quantiles, np.float32) for feature in known],
        names=[feature.name for feature in known],
        volumes=volumes,
    )
    if known:
        chosen = {"ranked/columns": np.array(tallies.ranked_places(encoder), np.int32)}
        inputs.ranked.append(features.block("BatchGather", features.numbers[0], chosen))

    if not has_towers:
        halved = [np.union1d(column[::2], column[-1]) for column in inputs.edges]  # for speed
        deep = _deep_fm(features, inputs._replace(edges=halved), 2, "", features.labels)
        return Parts([deep], [1.0])
    towers = _ensemble(features, inputs, members)
    if _has_parts_for_each_head(features):
        each = [_deep_fm(features, inputs, 4, own_prefix(h), h.width) for h in features.heads]
        deep = model.Concat(schema.Tuple(*map(model.Flatten, each)))
    else:
        deep = _deep_fm(features, inputs, 4, "", features.labels)
    return Parts([towers, deep], [0.7, 0.3])


class _Inputs(NamedTuple):
    """What both parts start from. `edges` and `names` are of the columns in `ranked`."""

    numbers: list[schema.Scalar]
    ranked: list[schema.Scalar]
    edges: list[np.ndarray]
    names: list[str]
    volumes: Volumes


def _has_parts_for_each_head(features: Columns) -> bool:
    """Labels differ in what they need and how long they take to learn, so a few share nothing."""
    return 1 < len(features.heads) <= counting.MOST_LABELS


def _ensemble(features: Columns, inputs: _Inputs, members: int) -> schema.Scalar:
    model, encoder, rate = features.model, features.encoder, features.settings.learning_rate
    numbers, ranked, edges, names, volumes = inputs
    adam = AdamOptimizer(rate * _EMBEDDING_RATE, beta2=0.99)
    amounts, more_edges = keys.numeric_categories(encoder)
    if amounts:
        both = [encoder.categories[at].name for at in amounts]
        features.say(f"It takes these both as ids and as amounts: {', '.join(both[:24])}.")
        ranked = [*ranked, features.values_of_keys("amounts", amounts)]
        edges, names = [*edges, *more_edges], [*names, *both]
    values, slots = _joined(model, ranked), keys.frequent_slots(encoder)
    frequent = [features.values_of_keys("frequent", slots)] if slots else []
    rates = counting.rates(features, values, edges, names)
    rates = [volumes.applied("rates", x, counting.owners(features, names)) for x in rates]
    optimizer = AdamOptimizer(rate * _TOWER_RATE, beta2=0.99)

    def towers(own: str, width: int, rates: list[schema.Scalar]) -> schema.Scalar:
        learned = []
        for x in values:
            how = edges, _narrowed(_NUMBER_WIDTH, len(edges)), adam
            x = features.embed_by_quantile(f"{own}ranks", x, *how)
            learned.append(volumes.applied(f"{own}ranks", x, names))
        for x in frequent:
            rows = 1 + max(int(part.max()) for part in slots.values())
            table = {"table": ([rows, _narrowed(_KEY_WIDTH, len(slots))], uniform(0.1), adam)}
            x = model.Block(x, "SmallEmbeddings", table, name=f"{own}keys")
            owners = [encoder.categories[at].name for at in slots]
            learned.append(volumes.applied(f"{own}keys", x, owners))
        given = [*_joined(model, [*numbers, *rates]), *_joined(model, learned)]
        return _towers(features, f"{own}towers", given, members, width, optimizer)

    if not _has_parts_for_each_head(features):
        return towers("", features.labels, rates)
    each = [
        towers(own_prefix(head), head.width, [counting.of_head(features, x, head) for x in rates])
        for head in features.heads
    ]
    return model.Concat(schema.Tuple(*each), axis=2)


def _deep_fm(
    features: Columns, inputs: _Inputs, number_width: int, own: str, width: int
) -> schema.Scalar:
    model, volumes = features.model, inputs.volumes

    def adagrad(share: float) -> Optimizer:
        return AdagradOptimizer(features.settings.learning_rate * share)

    embeddings, owners = features.joint_embeddings(own)
    # With more at full volume, each step of the pairs' sum would overshoot.
    vectors = _joined(model, embeddings)
    vectors = [volumes.applied(f"{own}vectors", x, owners, _MANY_COLUMNS) for x in vectors]
    how = inputs.edges, number_width, adagrad(_DEEP_NUMBER_RATE)
    ranks = [features.embed_by_quantile(f"{own}deep_ranks", x, *how) for x in inputs.ranked]
    ranks = [volumes.applied(f"{own}deep_ranks", x, inputs.names) for x in ranks]
    given = [*_joined(model, [*inputs.numbers, *ranks]), *vectors]
    tower = features, f"{own}deep", given, 1, width, adagrad(_DEEP_TOWER_RATE)
    if not vectors:
        return _towers(*tower)
    logits, pairs = _towers(*tower, paired=features.width, outputs=2).all_scalars()
    ones = ("ConstantFill", {"value": 1.0})
    paired = model.FCWithoutBias(pairs, width, ones, adagrad(_PAIR_RATE), name=f"{own}pairs")
    return model.Add([model.Flatten(logits), paired])


def _towers(
    features: Columns,
    name: str,
    inputs: list[schema.Scalar],
    members: int,
    logits: int,
    optimizer: Optimizer,
    **more: int,
) -> Any:
    sizes = [*features.hidden, logits]
    width = sum(x.field_type().shape[0] for x in inputs)
    size = sum(map(math.prod, tower_shapes(width, members, sizes)))
    weights = {"weights": ([size], uniform(1.0), optimizer)}
    return features.model.Block(
        schema.Tuple(*inputs), "Towers", weights, name=name, members=members, sizes=sizes, **more
    )


def _joined(model: LayerModelHelper, parts: list[schema.Scalar]) -> list[schema.Scalar]:
    """As one matrix, or none."""
    return [model.Concat(schema.Tuple(*parts))] if len(parts) > 1 else parts
