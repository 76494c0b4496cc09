import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from jaxnet import core, workspace
from jaxnet.errors import DataError, RunError
from jaxnet.workspace.eager import Functional

X = np.array([[-1, 2]], np.float32)


def relu_net():
    net = core.Net("relu")
    net.Relu("x", "y")
    return net


@pytest.mark.parametrize("dtype", "? i1 u1 i2 u2 i4 i8 f2 f4 f8".split())  # noqa: SIM905
@pytest.mark.parametrize("shape", [(), (2, 0), (2, 3)])
def test_feed_fetch_and_serialize_are_exact(dtype, shape):
    value = np.asarray(np.random.default_rng(0).integers(-(2**62), 2**62, shape))
    value = np.asarray(value / 2**50 if dtype[0] == "f" else value).astype(dtype)
    workspace.FeedBlob("x", value)
    workspace.DeserializeBlob("y", workspace.SerializeBlob("x"))
    np.testing.assert_array_equal(workspace.FetchBlob("y"), value, strict=True)


def test_blobs_share_no_memory_with_the_caller():
    value = np.zeros(3)
    workspace.blobs["x"] = value
    value[0] = workspace.blobs["x"][1] = 1
    assert not workspace.blobs["x"].any()


def test_a_created_net_ignores_later_edits_until_it_is_created_again():
    net = relu_net()
    workspace.CreateNet(net, input_blobs=["x"])
    workspace.FeedBlob("x", X)
    net.Proto().op[0].type = "Negative"
    workspace.RunNet(net)
    assert workspace.FetchBlob("y").tolist() == [[0, 2]]
    with pytest.raises(RunError, match="overwrite=True"):
        workspace.CreateNet(net)
    workspace.CreateNet(net, overwrite=True)
    workspace.RunNet(net.Proto().name)
    assert workspace.FetchBlob("y").tolist() == [[1, -2]]


def test_mistakes_are_explained():
    net = relu_net()
    with pytest.raises(RunError, match="CreateNet"):
        workspace.RunNet(net)
    with pytest.raises(RunError, match=r"(?s)no blob 'x'.*test_workspace\.py:\d+"):
        workspace.CreateNet(net)
    with pytest.raises(RunError, match="create_if_missing"):
        workspace.SwitchWorkspace("nowhere")


def test_switching_away_and_back():
    workspace.FeedBlob("x", X)
    name = workspace.CurrentWorkspace()
    with workspace.WorkspaceGuard("elsewhere"):
        assert not workspace.HasBlob("x")
        workspace.SwitchWorkspace(name)
        assert workspace.HasBlob("x")


def test_a_nested_workspace_writes_its_parents_blobs_and_keeps_its_own():
    parent = workspace.Workspace(device=jax.devices()[0])
    parent.feed_blob("x", X)
    child = workspace.Workspace(parent)
    child.run(relu_net())
    child.run(core.CreateOperator("Negative", "x", "x"))
    assert parent.fetch_blob("x").tolist() == [[1, -2]]
    assert (list(parent.blobs), sorted(child.blobs)) == (["x"], ["x", "y"])
    assert not workspace.Blobs()


def test_a_net_for_an_accelerator_runs_anywhere():
    net = relu_net()
    net.RunAllOnGPU()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        workspace.FeedBlob("x", X, core.DeviceOption(workspace.GpuDeviceType))
        workspace.RunNetOnce(net)
    assert workspace.FetchBlob("y").tolist() == [[0, 2]]


def test_immediate_mode_runs_operators_as_they_are_added():
    workspace.StartImmediate(i_know=True)
    try:
        workspace.FeedImmediate("x", X)
        relu_net()
        assert workspace.FetchImmediate("y").tolist() == [[0, 2]]
    finally:
        workspace.StopImmediate()
    assert not workspace.Blobs()


def test_shapes_are_inferred_from_the_workspace_or_from_dimensions():
    net = core.Net("n")
    net.FC(["x", "w", "b"], "y").Cast([], "z", to=core.DataType.INT64)
    given = {"x": [5, 30], "w": [2, 30], "b": [2]}
    shapes, types = workspace.InferShapesAndTypes([net], given)
    assert (shapes["z"], types["z"]) == ([5, 2], core.DataType.INT64)
    for name, shape in given.items():
        workspace.FeedBlob(name, np.zeros(shape, np.float32))
    assert workspace.InferShapesAndTypes([net]) == (shapes, types)


def test_benchmark_runs_the_net_as_often_as_asked(capsys):
    net = core.Net("count")
    net.CountUp(net.CreateCounter([], "fresh"))
    net.CountUp("total")
    workspace.RunOperatorOnce(core.CreateOperator("CreateCounter", [], "total"))
    workspace.CreateNet(net)
    assert len(workspace.BenchmarkNet(net, 2, 3, True)) == 1
    assert workspace.FetchBlob("total").count == 5
    assert "ms per run" in capsys.readouterr().out


def test_operators_as_calls():
    joined, widths = Functional.Concat(X, X, axis=1)
    assert (joined.shape, widths.tolist()) == ((1, 4), [2, 2])
    assert Functional.Split(X, axis=1, num_output=2)["output_1"].tolist() == [[2]]


def test_threads_share_a_predictor():
    init, net = core.Net("init"), core.Net("predict")
    net.AddExternalInput("x")
    weight = init.Const(np.float32(3), "w")
    # The net overwrites its parameter, which no other run may see.
    net.AddExternalOutput(net.Mul(["x", net.Add([weight, weight], weight)], "y"))
    predictor = workspace.Predictor(init, str(net.Proto()).encode())
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: predictor.run([np.float32(n)])[0], range(200)))
    assert results == [6 * n for n in range(200)]
    assert not workspace.Blobs()
    with pytest.raises(DataError, match="no input 'xx'"):
        predictor.run({"xx": X})
