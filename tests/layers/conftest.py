from types import SimpleNamespace

import numpy as np
import pytest

from jaxnet import schema, workspace
from jaxnet.layers import LayerModelHelper, optimizer
from jaxnet.layers import layer_model_instantiator as nets

ITEMS = 12


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


def id_list(limit=ITEMS):
    return schema.List(schema.Scalar(np.int64, metadata=schema.Metadata(categorical_limit=limit)))


def model_of(**fields):
    """A model whose inputs are fields, or shapes of float32 fields."""
    pairs = [(n, (np.float32, f) if isinstance(f, tuple) else f) for n, f in fields.items()]
    model = LayerModelHelper("test", schema.Struct(*pairs))
    return model, model.input_feature_schema


def ranker(normalize=False, label=np.float32):
    features = schema.Struct(("dense", (np.float32, (3,))), ("clicks", id_list()))
    model = LayerModelHelper("ranker", features, schema.Struct(("label", label)))
    model.default_optimizer = optimizer.AdagradOptimizer(alpha=0.1)
    by_row = optimizer.AdagradOptimizer(alpha=0.1, rowWise=True)
    record = model.input_feature_schema
    bag = model.SparseLookup(record.clicks, [4], "Sum", weight_optim=by_row)
    hidden = model.Concat(schema.Tuple(record.dense, bag))
    if normalize:
        hidden = model.BatchNormalization(hidden)
    logit = model.FC(model.Tanh(hidden), 1)
    model.output_schema = schema.Struct(("logit", logit))
    model.loss = model.BatchLRLoss(model.trainer_extra_schema + model.output_schema)
    return model


def rows(seed, count=8):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 4, count, dtype=np.int32)
    dense = rng.standard_normal((count, 3), np.float32)
    clicks = (lengths, rng.integers(0, ITEMS, lengths.sum()))
    return {"dense": dense, "clicks": clicks, "label": (dense[:, 0] > 0).astype(np.float32)}


def feed(model, data):
    schema.FeedRecord(model.input_feature_schema, [data["dense"], *data["clicks"]])
    schema.FeedRecord(model.trainer_extra_schema, [data["label"]])


def forward(model, output, *arrays):
    """Runs the forward pass of training on the arrays, and returns the output's blobs."""
    model.output_schema = schema.Struct()
    schema.FeedRecord(model.input_feature_schema, [np.asarray(a) for a in arrays])
    for net in nets.generate_training_nets_forward_only(model):
        workspace.RunNetOnce(net)
    results = [workspace.FetchBlob(blob) for blob in output.field_blobs()]
    return results[0] if len(results) == 1 else results


@pytest.fixture
def make():
    return SimpleNamespace(
        id_list=id_list, model=model_of, ranker=ranker, rows=rows, feed=feed, forward=forward
    )
