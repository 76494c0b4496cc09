import numpy as np
import pytest

from jaxnet import core, engine
from jaxnet.errors import BuildError, RunError
from jaxnet.proto import caffe2_pb2

T = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
X = np.array([[-1.0, 0.5, 2.0]], np.float32)


def run_ops(store, ops):
    for op in ops:
        engine.Runner(caffe2_pb2.NetDef(op=[op])).run(store)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_sparse_and_dense_uses_add_up(run):
    net = core.Net("both")
    rows = net.Gather(["T", "ids"], "rows")
    loss = net.Add([net.SumElements(rows, "a"), net.SumElements("T", "b")], "loss")
    gradient = net.AddGradientOperators([loss])["T"]
    store = run(net, T=T, ids=np.array([0, 0]))
    assert store.fetch(str(gradient)).tolist() == [[3, 3], [1, 1], [1, 1]]


def test_two_lookups_give_one_slice(run):
    net = core.Net("shared")
    pooled = net.SparseLengthsSum(["T", "history", "lengths"], "pooled")
    loss = net.SumElements(net.Mul([pooled, net.Gather(["T", "item"], "row")], "both"), "loss")
    ids, values = net.AddGradientOperators([loss])["T"]
    store = run(net, T=T, history=np.array([0, 1]), lengths=np.array([2]), item=np.array([2]))
    pairs = zip(store.fetch(str(ids)).tolist(), store.fetch(str(values)).tolist())
    assert dict(pairs) == {0: [5, 6], 1: [5, 6], 2: [4, 6]}


def test_an_input_used_twice_by_one_operator(run):
    net = core.Net("square")
    net.AddGradientOperators([net.Mul(["X", "X"], "Y")])
    np.testing.assert_allclose(run(net, X=X).fetch("X_grad"), 2 * X)


def test_a_chain_of_operators_in_place(run):
    net = core.Net("chain")
    net.Copy("X", "Y")
    net.Sigmoid("Y", "Y")
    net.AddGradientOperators([net.Sigmoid("Y", "Y")])
    inner, outer = sigmoid(X), sigmoid(sigmoid(X))
    expected = outer * (1 - outer) * inner * (1 - inner)
    np.testing.assert_allclose(run(net, X=X).fetch("X_grad"), expected, rtol=1e-5)


@pytest.mark.parametrize("output", ["X", "Y"])
def test_the_gradient_operator_runs_alone(output):
    op, store = core.CreateOperator("Sigmoid", "X", output), engine.Store()
    ops, (name,) = core.GradientRegistry.GetGradientForOp(op, [f"{output}_grad"])
    assert [gradient.is_gradient_op for gradient in ops] == [True]
    store.feed("X", X)
    run_ops(store, [op])
    store.feed(f"{output}_grad", np.full_like(X, 2))
    run_ops(store, ops)
    np.testing.assert_allclose(store.fetch(name), 2 * sigmoid(X) * (1 - sigmoid(X)), rtol=1e-5)
    assert set(store.names()) == {"X", output, "X_grad", f"{output}_grad"}


def test_a_random_operator_run_alone_keeps_its_key():
    op, store = core.CreateOperator("Dropout", "X", ["Y", "mask"], is_test=0), engine.Store()
    ops, _ = core.GradientRegistry.GetGradientForOp(op, ["Y_grad", "mask_grad"])
    store.feed("X", np.ones(64, np.float32))
    store.feed("Y_grad", np.ones(64, np.float32))
    with pytest.raises(RunError, match="run the forward operators first"):
        run_ops(store, ops)
    run_ops(store, [op, *ops])
    np.testing.assert_array_equal(store.fetch("X_grad"), store.fetch("Y"))


def test_a_host_operator_without_a_gradient_is_refused():
    engine.host_operator("Opaque")(lambda x: x)
    ops = [core.CreateOperator("Opaque", "X", "Y")]
    with pytest.raises(BuildError, match="Opaque has no gradient"):
        core.GradientRegistry.GetBackwardPass(ops, ["Y"])
