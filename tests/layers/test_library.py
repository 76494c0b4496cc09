"""The built-in layers against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxnet import schema, workspace

rng = np.random.default_rng(0)
TABLE = rng.standard_normal((5, 2), np.float32)
LENGTHS, IDS = np.int32([2, 0, 3, 0]), np.int64([4, 1, 0, 0, 2])
SCORES = rng.random(5, np.float32)
LOGIT, WEIGHT = rng.standard_normal((6, 1), np.float32), rng.random(6, np.float32)
LABEL = np.float32([0, 1, 1, 0, 1, 0])


def close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


POOLS = {
    "Sum": lambda rows, _: rows.sum(0),
    "Mean": lambda rows, _: rows.mean(0),
    "Sqrt": lambda rows, _: rows.sum(0) / np.sqrt(len(rows)),
    "Max": lambda rows, _: rows.max(0),
    "WeightedSum": lambda rows, scores: scores @ rows,
}


@pytest.mark.parametrize("reducer", POOLS)
def test_sparse_lookup(make, reducer):
    model, x = make.model(ids=schema.Map(make.id_list(5).items, np.float32))
    pooled = model.SparseLookup(x.ids, [2], reducer, weight_init=TABLE)
    parts = np.split(np.arange(5), LENGTHS.cumsum()[:-1])
    expected = [POOLS[reducer](TABLE[IDS[p]], SCORES[p]) if len(p) else [0, 0] for p in parts]
    close(make.forward(model, pooled, LENGTHS, IDS, SCORES), expected)


def test_fc_in_parts_along_an_axis(make):
    model, x = make.model(a=(2, 3))
    output = model.FC(x.a, 3, axis=2, transposed=True, max_fc_size=6, clip_param=(-0.1, None))
    data = rng.standard_normal((4, 2, 3), np.float32)
    found = make.forward(model, output, data)
    w0, b0, w1, b1 = (workspace.FetchBlob(p).clip(-0.1) for p in model.params)
    close(found, data @ np.hstack([w0, w1]) + np.hstack([b0, b1]))


def test_cosine_similarity_is_between_embeddings(make):
    model, x = make.model(all_embeddings=(2, 3))
    data = rng.standard_normal((4, 2, 3), np.float32)
    unit = data / np.linalg.norm(data, axis=2, keepdims=True)
    found = make.forward(model, model.PairwiseSimilarity(x, 4, "cosine_similarity"), data)
    close(found, (unit @ unit.transpose(0, 2, 1)).reshape(4, 4))


def test_split_undoes_concat(make):
    model, x = make.model(a=(1,), b=(2,))
    parts = model.Split(model.Concat(x), split=[1, 2])
    first, second = make.forward(model, parts, LOGIT[:5], TABLE)
    close(first, LOGIT[:5])
    close(second, TABLE)


def test_layer_normalization(make):
    model, x = make.model(a=(4,))
    data = rng.standard_normal((3, 4), np.float32)
    found = make.forward(model, model.LayerNormalization(x.a, scale_init_value=2), data)
    close(found, 2 * (data - data.mean(1)[:, None]) / np.sqrt(data.var(1)[:, None] + 1e-4))


def logistic(logit, label):
    return np.logaddexp(0, logit) - label * logit


def huber(error):
    return np.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5)


LOSSES = {
    "BatchLRLoss": ("logit", logistic),
    "BatchSigmoidCrossEntropyLoss": ("prediction", logistic),
    "BatchMSELoss": ("prediction", lambda score, label: (score - label) ** 2 / 2),
    "BatchHuberLoss": ("prediction", lambda score, label: huber(score - label)),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("label_shape", "score_shape"), [((), (1,)), ((1,), (1,)), ((1,), ())])
def test_losses_take_scalars_and_columns_alike(make, name, label_shape, score_shape):
    field, formula = LOSSES[name]
    model, x = make.model(label=label_shape, weight=label_shape, **{field: score_shape})
    label, weight = LABEL.reshape(6, *label_shape), WEIGHT.reshape(6, *label_shape)
    found = make.forward(
        model, getattr(model, name)(x), label, weight, LOGIT.reshape(6, *score_shape)
    )
    close(found, np.mean(WEIGHT * formula(LOGIT[:, 0], LABEL)))


def test_logistic_loss_with_its_options(make):
    model, x = make.model(label=(), logit=(1,), prediction=(1,), log_variance=())
    loss = model.BatchLRLoss(
        x, average_loss=False, pos_label_target=0.9, focal_gamma=2.0, task_gamma=0.5
    )
    p, y = 1 / (1 + np.exp(-LOGIT[:, 0])), 0.9 * LABEL
    each = 0.5 * logistic(LOGIT[:, 0], y) * (p + y - 2 * p * y) ** 2
    found = make.forward(model, loss, LABEL, LOGIT, p[:, None], WEIGHT)
    close(found, np.sum(each * np.exp(-WEIGHT) + WEIGHT) / 2)


def test_softmax_loss_with_smoothed_labels(make):
    model, x = make.model(label=(), prediction=(2,))
    smoothing = np.float32([[0.9, 0.1], [0.2, 0.8]])
    output = model.BatchSoftmaxLoss(x, label_smoothing_matrix=smoothing)
    softmax, loss = make.forward(model, output, LABEL[:5], TABLE)
    close(softmax, np.exp(TABLE) / np.exp(TABLE).sum(1, keepdims=True))
    close(loss, -(smoothing[LABEL[:5].astype(int)] * np.log(softmax)).sum() / 5)


@pytest.mark.parametrize(
    ("name", "formula"),
    [("BPRLoss", lambda x: np.logaddexp(0, x)), ("MarginRankLoss", lambda x: (x + 0.1).clip(0))],
)
def test_pair_losses(make, name, formula):
    model, x = make.model(pos_prediction=(1,), neg_prediction=schema.List(np.float32))
    found = make.forward(model, getattr(model, name)(x), LOGIT[:4], LENGTHS, SCORES)
    close(found, formula(SCORES - LOGIT[:4, 0].repeat(LENGTHS)).sum())


def test_hashing_by_remainder_keeps_ids_whole(make):
    model, x = make.model(ids=schema.List(np.int64))
    hashed = model.SparseFeatureHash(x.ids, modulo=10, use_hashing=False)
    lengths, ids = make.forward(model, hashed, np.int32([2]), [2**32 + 1, -3])
    assert (lengths.tolist(), ids.tolist()) == ([2], [7, 7])
    assert hashed.items.metadata.categorical_limit == 10


def test_features_are_picked_by_id(make):
    model, x = make.model(
        f=schema.Map(np.int32, np.float32), ids=schema.Map(np.int32, schema.List(np.int64))
    )
    specs = [
        (column, schema.FeatureSpec(feature_type=kind, feature_ids=[7, 9]))
        for column, kind in [("f", "FLOAT"), ("ids", "ID_LIST")]
    ]
    counts, keys = np.int32([2, 1]), np.int32([9, 8, 7])
    arrays = [counts, keys, np.float32([1, 2, 3]), counts, keys, np.int32([1, 2, 2]), IDS]
    dense, ranges, values = make.forward(model, model.FeatureSparseToDense(x, specs), *arrays)
    assert dense.tolist() == [[0, 1], [3, 0]]
    assert ranges.tolist() == [[[0, 0], [0, 1]], [[3, 2], [0, 0]]]
    assert values.tolist() == IDS.tolist()
