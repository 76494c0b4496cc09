"""Optimizers, regularizers and modifiers, against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxnet import core, workspace
from jaxnet.errors import BuildError
from jaxnet.layers import ModelHelper, brew, optimizer, regularizer
from jaxnet.layers.contexts import UseOptimizer
from jaxnet.layers.model_helper import ExtractPredictorNet
from jaxnet.layers.modeling.gradient_clipping import GradientClipping
from jaxnet.layers.modeling.net_modifier import ComputeNormForBlobs

W = np.float32([[1, -2], [3, 4], [-5, 6]])
G = np.float32([[1, 2], [-3, 1], [0.5, 2]])
RATE = 0.1


def two_steps(chosen, sparse):
    net, init_net = core.Net("steps"), core.Net("steps_init")
    w = init_net.GivenTensorFill([], "w", shape=W.shape, values=W)
    grad = net.GivenTensorFill([], "g", shape=G.shape, values=G)
    if sparse:
        grad = core.GradientSlice(net.Const(np.arange(3), "rows"), grad)
    chosen(net, init_net, w, grad)
    workspace.RunNetOnce(init_net)
    workspace.CreateNet(net)
    workspace.RunNet(net, 2)
    return workspace.FetchBlob(w)


ADAGRAD = 1 + 0.5**0.5
STEPS = {
    "sgd": (lambda: optimizer.SgdOptimizer(RATE), 2 * G),
    "schedule": (lambda: optimizer.SgdOptimizer(RATE, "step", stepsize=1, gamma=0.5), 0.75 * G),
    "momentum": (lambda: optimizer.SgdOptimizer(RATE, momentum=0.5, nesterov=False), 2.5 * G),
    "adagrad": (lambda: optimizer.AdagradOptimizer(RATE, epsilon=0), ADAGRAD * np.sign(G)),
}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_two_steps(name, sparse):
    make_optimizer, distance = STEPS[name]
    assert_allclose(two_steps(make_optimizer(), sparse), W - RATE * distance, rtol=1e-5)


def test_row_wise_adagrad():
    chosen = optimizer.AdagradOptimizer(RATE, epsilon=0, rowWise=True)
    expected = W - RATE * ADAGRAD * G / np.sqrt((G**2).mean(1, keepdims=True))
    assert_allclose(two_steps(chosen, sparse=True), expected, rtol=1e-5)
    with pytest.raises(BuildError, match="needs a sparse gradient"):
        two_steps(chosen, sparse=False)


@pytest.mark.parametrize("sparse", [False, True])
def test_adam(sparse):
    expected, first, second = W, 0, 0
    for count in (2, 3):  # the counter has advanced, and the operator adds one
        first, second = 0.9 * first + 0.1 * G, 0.999 * second + 0.001 * G**2
        correction = np.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        expected = expected - RATE * correction * first / np.sqrt(second)
    assert_allclose(two_steps(optimizer.AdamOptimizer(RATE), sparse), expected, rtol=1e-4)


COLUMNS = np.linalg.norm(W, axis=0)
PENALTIES = {
    "l1": (regularizer.L1Norm(0.5), 0.5 * abs(W).sum()),
    "elastic": (regularizer.ElasticNet(0.5, 2), 0.5 * abs(W).sum() + 2 * (W**2).sum()),
    "trimmed": (regularizer.L1NormTrimmed(1, k=1), 9),
    "lp": (regularizer.LpNorm(1, 0.5), np.sqrt(COLUMNS).sum() ** 2),
    "l0": (regularizer.L0ApproxNorm(3, budget=1), 3),
    "groups": (regularizer.GroupL1Norm(1, [2]), np.sqrt(2) * np.linalg.norm(W)),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_penalties(name):
    chosen, expected = PENALTIES[name]
    net = core.Net("penalty")
    workspace.FeedBlob("w", W)
    penalty = chosen(net, core.Net("unused"), "w", by="on_loss")
    workspace.RunNetOnce(net)
    assert_allclose(workspace.FetchBlob(penalty), expected, rtol=1e-5)


def linear_model():
    """Its loss is the sum of the outputs, so the gradients are [3, 4] and [1]."""
    model, ones = ModelHelper("linear"), ("ConstantFill", {"value": 1.0})
    with UseOptimizer({"BIAS": optimizer.SgdOptimizer(0.5)}):
        y = brew.fc(model, "x", "y", 2, 1, ones, ones)
    workspace.FeedBlob("x", np.float32([[3, 4]]))
    return model, model.AddGradientOperators([model.SumElements(y, "loss")])


def step(model):
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    return np.hstack([workspace.FetchBlob(param).ravel() for param in model.params])


def test_weight_decay_spares_biases():
    model, _ = linear_model()
    optimizer.add_weight_decay(model, 2.0)
    optimizer.build_sgd(model, RATE)
    assert_allclose(step(model), [0.5, 0.4, 0.5], rtol=1e-5)


def test_a_long_gradient_slows_every_optimizer():
    model, _ = linear_model()
    optimizer.build_sgd(model, RATE, max_gradient_norm=26**0.5 / 2, allow_lr_injection=True)
    assert_allclose(step(model), [0.85, 0.8, 0.75], rtol=1e-5)


def test_modifiers_clip_and_measure():
    model, gradients = linear_model()
    clipping = GradientClipping("by_norm", clip_threshold=1, blobs_to_include=["y_w"])
    clipping(model.net, grad_map=gradients)
    optimizer.build_sgd(model, 1.0)
    ComputeNormForBlobs(["y_w"], -1, p=1)(model.net, modify_output_record=True)
    assert_allclose(step(model), [0.4, 0.2, 0.5], rtol=1e-5)
    assert_allclose(workspace.FetchBlob(model.net.output_record()[0]()), [0.6], rtol=1e-5)


def test_the_predictor_is_cut_from_the_training_net():
    model = ModelHelper("images", arg_scope={"order": "NHWC"})
    data = model.StopGradient(model.ConstantFill([], "data", shape=[1, 4, 4, 2]), "data")
    with brew.arg_scope([brew.conv, brew.max_pool], kernel=2):
        pooled = brew.max_pool(model, brew.conv(model, data, "conv", 2, 3), "pool")
    scores = brew.fc(model, brew.relu(model, pooled, pooled), "scores", 12, 5)
    model.AddGradientOperators([model.SumElements(scores, "loss")])
    optimizer.build_adam(model, RATE)
    net, params = ExtractPredictorNet(model.Proto(), [data], [scores], renames={"data": "image"})
    assert [op.type for op in net.Proto().op] == ["Conv", "MaxPool", "Relu", "FC"]
    assert params == model.params
    workspace.FeedBlob("image", np.ones((7, 4, 4, 2), np.float32))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(scores).shape == (7, 5)
