"""A layer model through both doors, and exported."""

import dataclasses

import chex
import jax
import numpy as np
import optax
import pytest

from jaxnet import schema, workspace
from jaxnet.errors import JaxnetError
from jaxnet.layers import Tags, optimizer, regularizer
from jaxnet.layers import layer_model_instantiator as nets
from jaxnet.predictor import predictor_exporter


def start(model):
    init_net, train_net = nets.generate_training_nets(model)
    workspace.RunNetOnce(init_net)
    return train_net


def fetched(names):
    return {name: workspace.FetchBlob(name) for name in names}


@pytest.mark.parametrize("padded_to", [None, 11])
def test_a_jitted_loop_reaches_the_parameters_of_run_net(make, padded_to):
    model = make.ranker(normalize=True)
    train_net = start(model)
    state = model.init(0)
    state = dataclasses.replace(state, params=fetched(state.params))
    first, step = state.params, jax.jit(model.train_step)
    for seed in range(4):
        make.feed(model, make.rows(seed))
        workspace.RunNetOnce(train_net)
        state, outputs = step(state, model.batch(make.rows(seed), rows=padded_to))
    model.check(state)
    chex.assert_trees_all_close(state.params, fetched(state.params), atol=1e-5)
    assert outputs["loss"] == pytest.approx(workspace.FetchBlob(model.loss()), abs=1e-5)
    assert all((state.params[name] != first[name]).any() for name in first)


def test_an_exported_model_serves_from_an_empty_workspace(make, tmp_path):
    model = make.ranker(normalize=True)
    train_net, predict_net = start(model), nets.generate_predict_net(model)
    for seed in range(3):
        make.feed(model, make.rows(seed))
        workspace.RunNetOnce(train_net)
    workspace.RunNetOnce(predict_net)
    output, path = model.output_schema.logit(), str(tmp_path / "model.minidb")
    expected = workspace.FetchBlob(output)
    meta = predictor_exporter.PredictorExportMeta(
        predict_net, model.get_parameter_blobs(), model.input_feature_schema.field_blobs(), [output]
    )
    predictor_exporter.save_to_db("minidb", path, meta)

    workspace.ResetWorkspace()
    served = predictor_exporter.prepare_prediction_net(path, "minidb")
    make.feed(model, make.rows(2))
    workspace.RunNetOnce(served)
    np.testing.assert_array_equal(workspace.FetchBlob(output), expected)
    assert workspace.FetchBlob("batch_normalization/running_mean").all()


def test_the_constants_that_prediction_reads_are_exported(make):
    model, x = make.model(a=(1,), b=(1,))
    model.ConstantWeight(x, [1, 2])
    assert model.get_parameter_blobs() == ["constant_weight_weight_0", "constant_weight_weight_1"]


def test_optax_trains_the_dense_parameters(make):
    model = make.ranker()
    model.param_to_optim.update({"fc/w": None, "fc/b": None})
    model.default_optimizer = optimizer.SgdOptimizer(0.5)
    theirs = model.functions(optax.sgd(0.5))
    results = [
        jax.jit(f.train_step)(f.init(0), f.batch(make.rows(0)))[0].params for f in (model, theirs)
    ]
    chex.assert_trees_all_close(*results, atol=1e-6)


def test_optax_does_not_silently_skip_a_projection(make):
    model = make.ranker()
    positive = regularizer.BoundedGradientProjection(lb=0)
    model.loss = model.AveragedLoss(model.FC(model.output_schema.logit, 1, weight_reg=positive))
    with pytest.raises(JaxnetError, match="fc_auto_0/w"):
        model.functions(optax.sgd(0.5))


def test_a_label_of_shape_one_trains_like_a_scalar(make):
    models = [make.ranker(), make.ranker(label=schema.Scalar((np.float32, (1,))))]
    results = [jax.jit(m.train_step)(m.init(0), m.batch(make.rows(0), rows=9)) for m in models]
    chex.assert_trees_all_close(*[(state.params, out["loss"]) for state, out in results], atol=1e-6)


def test_the_models_functions_follow_its_changes(make):
    model = make.ranker()
    features = {name: column for name, column in make.rows(0).items() if name != "label"}
    params = model.init(0).params
    earlier = jax.jit(model.apply)
    logit = earlier(params, model.batch(features))["logit"]
    model.add_output_schema("probability", model.Sigmoid(model.output_schema.logit))
    outputs = jax.jit(model.apply)(params, model.batch(features))
    chex.assert_trees_all_close(outputs["probability"], jax.nn.sigmoid(logit), atol=1e-6)


@pytest.mark.slow
def test_the_layers_of_ranking_models_take_a_padded_batch(make):
    model = make.ranker(normalize=True)
    x, label = model.input_feature_schema, model.trainer_extra_schema.label
    weights = model.PositionWeighted(x.clicks).position_weights
    scored = schema.Map(x.clicks.items, weights, lengths_blob=x.clicks.lengths)
    bags = [model.SparseLookup(x.clicks, 3, reducer) for reducer in ("Mean", "Sqrt", "Max")]
    bags.append(model.SparseLookup(scored, 3, "PositionWeighted"))
    stack = model.Concat(schema.Tuple(model.LayerNormalization(x.dense), *bags), add_axis=1)
    dots = model.PairwiseSimilarity(schema.Struct(("all_embeddings", stack)), 25)
    halves = model.Split(model.AddBias(model.FCWithoutBias(dots, 2)), 2)
    score = model.BlobWeightedSum(halves)
    pair = schema.Struct(("label", label), ("prediction", score), ("weight", label))
    classes = schema.Struct(("label", label), ("prediction", model.Concat(halves)))
    losses = [model.BatchMSELoss(pair), model.BatchHuberLoss(pair)]
    with Tags(Tags.EXCLUDE_FROM_PREDICTION):
        losses.append(model.BatchSoftmaxLoss(classes).loss)
        model.add_loss(model.AdaptiveWeight(schema.Tuple(*losses)))
    model.add_output_schema("score", score)
    state, step = model.init(0), jax.jit(model.train_step)
    (exact, _), (padded, outputs) = (step(state, model.batch(make.rows(0), n)) for n in (None, 11))
    assert outputs["score"].shape == (11, 1)
    chex.assert_trees_all_close(exact.slots, padded.slots, atol=1e-4)
    chex.assert_trees_all_close(exact.params, padded.params, atol=1e-3)


@pytest.mark.parametrize("bad", [12, -1, 2**32 + 1])
def test_batch_checks_ids_at_full_width(make, bad):
    with pytest.raises(JaxnetError, match=str(bad)):
        make.ranker().batch({"dense": [[0, 0, 0]], "clicks": [[bad]]})
