import copy
import pickle
import threading

import numpy as np
import pytest

from jaxnet import core, origins, schema, utils, visualize, workspace
from jaxnet.core import context, scope
from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2


def wiring(net):
    return [(op.type, list(op.input), list(op.output)) for op in net.Proto().op]


def test_strings_take_the_name_scope_and_references_do_not():
    with core.NameScope("a"), core.NameScope("b"):
        op = core.CreateOperator("Add", ["x", core.BlobReference("y")], "z")
        with core.NameScope("c", reset=True):
            assert core.ScopedName("x") == "c/x"
    assert (op.input, op.output) == (["a/b/x", "y"], ["a/b/z"])


def test_scopes_and_contexts_belong_to_one_thread():
    class Setting(context.Managed):
        pass

    seen = []

    def look():
        seen.extend(
            [scope.CurrentNameScope(), scope.CurrentDeviceScope(), Setting.current(None, False)]
        )

    with core.NameScope("a"), core.DeviceScope(core.DeviceOption(0)), Setting() as setting:
        assert Setting.current() is setting
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    assert seen == ["", None, None]
    with pytest.raises(BuildError, match="no Setting is active"):
        Setting.current()


def test_device_scopes_inherit_node_and_tags():
    outer = core.DeviceOption(caffe2_pb2.CUDA, 1, node_name="trainer", extra_info=["a"])
    with core.DeviceScope(outer), core.DeviceScope(core.DeviceOption(0, extra_info=["b"])):
        option = core.CreateOperator("Relu", "x", "y", random_seed=3).device_option
    assert option == core.DeviceOption(0, 0, 3, "trainer", extra_info=["a", "b"])


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (True, 1),
        (np.int64(2**40), 2**40),
        (np.float32(0.5), 0.5),
        ("é", "é".encode()),
        ([1, 2.5], [1.0, 2.5]),
        (np.eye(2, dtype=bool), [1, 0, 0, 1]),
        (np.array(["a", "b"]), [b"a", b"b"]),
        (range(2), [0, 1]),
        ([], []),
    ],
)
def test_arguments(given, stored):
    assert utils.ArgsToDict([core.MakeArgument("a", given)]) == {"a": stored}


@pytest.mark.parametrize("given", [[[1], [2]], [1, "a"], object(), {"a": 1}])
def test_an_argument_that_cannot_be_stored_is_named(given):
    with pytest.raises(BuildError, match="argument 'a'"):
        core.MakeArgument("a", given)


def test_an_unknown_operator_gets_the_nearest_names():
    net = core.Net("n")
    with pytest.raises(AttributeError, match=r"Sigmod is not a registered operator.*Sigmoid"):
        net.Sigmod("x")
    assert "SparseLengthsSum" in dir(net)


def test_names_never_clash():
    first, second = core.Net("twin"), core.Net("twin")
    names = [first.Relu("x"), first.Relu("x"), second.Relu("x"), *first.Split("x", 2)]
    names += [first.NextBlob("x"), first.NextBlob("x")]
    assert len({"x", *names}) == len(names) + 1
    assert [first.NextBlob("y") for _ in range(2)] == ["y", "y_auto_0"]


def test_automatic_names_are_caffe2s():
    net = core.Net("n")
    names = [net.Relu("x"), net.Relu("x"), net.Relu("x", 1), net.Relu("x", 1), net.Relu("x")]
    assert names == [f"{net}/Relu{tail}" for tail in ("", "_2", ":0", "_2:0", "_3")]


def test_edits_to_the_message_are_seen():
    net = core.Net("n")
    net.Relu("x", "y")
    net.Proto().op.append(core.CreateOperator("Relu", "y", "z"))
    net.Relu("z", "out")
    assert net.external_inputs == ["x"]


def test_nets_can_be_copied_and_pickled():
    net = core.Net("n")
    y = net.Relu("x", "y")
    for twin in (copy.deepcopy(y), pickle.loads(pickle.dumps(y))):
        twin.Relu([], twin.Net().NextBlob("y"))
        assert len(twin.Net().Proto().op) == 2
    assert len(net.Proto().op) == 1


def test_a_clone_is_renamed_and_keeps_the_line_that_added_each_operator():
    net = core.Net("n")
    net.Relu("x", "y")
    clone = net.Clone("clone", {"x": "a", "y": "b"})
    assert wiring(clone) == [("Relu", ["a"], ["b"])]
    assert origins.line_of(clone.Proto().op[0]) == origins.line_of(net.Proto().op[0])
    assert origins.line_of(clone.Proto().op[0]).startswith("test_nets.py:")


def test_a_partial_clone_holds_just_the_path():
    net = core.Net("n")
    hidden = net.Relu("x", "hidden")
    out = net.Mul([hidden, "w"], "out")
    net.AddGradientOperators([out])
    part, outputs = net.ClonePartial("part", {hidden: "h"}, [out])
    assert wiring(part) == [("Mul", ["h", "w"], ["part/out"])]
    assert (part.external_inputs, part.external_outputs) == (["h", "w"], outputs)


def test_a_bound_clone_reads_the_given_record():
    fields = schema.Struct(("x", schema.Scalar(np.float32)))
    template = core.Net("template")
    y = template.Mul([template.set_input_record(fields).x(), "w"], "y")
    template.set_output_record(schema.Scalar(np.float32, y))
    bound, _ = core.clone_and_bind_net(template, "bound", "p/", inputs=fields.with_blobs([y + "2"]))
    assert wiring(bound) == [("Mul", ["y2", "w"], ["p/y"])]
    assert bound.output_record()() == "p/y"


def test_appending_joins_external_blobs():
    first, second = core.Net("first"), core.Net("second")
    first.Relu("x", "y")
    second.AddExternalOutput(second.Add(["y", "b"], "z"))
    first.AppendNet(second)
    assert (first.external_inputs, first.external_outputs) == (["x", "b"], ["z"])


@pytest.mark.parametrize(
    "value",
    [np.array([2**40 + 1]), np.ones((2, 0), np.int32), np.float32(1.5), np.array([True]), True],
)
def test_constants(value):
    net = core.Net("n")
    blob = net.Const(value)
    workspace.RunNetOnce(net)
    np.testing.assert_array_equal(workspace.FetchBlob(blob), np.asarray(value), strict=True)


def test_a_seeded_net_repeats_itself():
    def draws(seed):
        net = core.Net("n")
        blobs = [net.UniformFill([], name, shape=[3]) for name in "ab"]
        net.set_rand_seed(seed)
        workspace.RunNetOnce(net)
        return np.array(workspace.FetchBlobs(blobs))

    first = draws(1)
    assert (first == draws(1)).all() and (first != draws(9)).all() and (first[0] != first[1]).all()


def test_patches_are_tiled_in_either_order():
    patches = np.arange(3 * 2 * 2).reshape(3, 1, 2, 2)
    tiled = visualize.tiled(patches.transpose(0, 2, 3, 1), ncols=2)
    assert tiled[:, :, 0].tolist()[1:4] == [[2, 3, 5.5, 6, 7], [5.5] * 5, [8, 9, 5.5, 5.5, 5.5]]
    pytest.importorskip("matplotlib").use("Agg")
    np.testing.assert_array_equal(visualize.NCHW.ShowMultiple(patches, ncols=2), tiled[:, :, 0])


def test_drawing():
    pytest.importorskip("pydot")
    from jaxnet import net_drawer

    net = core.Net("n")
    net.Add([net.Relu("a:lengths", "y").Relu([], "z"), "y"], "y")
    graph = net_drawer.GetPydotGraph(net)
    assert (len(graph.get_nodes()), len(graph.get_edges())) == (7, 7)
    assert len(net_drawer.GetPydotGraphMinimal(net).get_edges()) == 3
    assert len(net_drawer.GetPydotGraphMinimal(net, minimal_dependency=True).get_edges()) == 2
    plan = core.Plan(core.execution_step("step", net))
    assert len(net_drawer.GetPlanGraph(plan.Proto()).get_edges()) == 2
