"""The backend's interface, its refusals, and the model as a function."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node, make_tensor

from jaxnet import engine
from jaxnet.errors import BuildError, DataError, OperatorError
from jaxnet.onnx import backend, helper

TYPES = [
    "float32", "float64", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
]  # fmt: skip


def parse(graph, opset=18, imports=""):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}{imports}]> {graph}')


AFFINE = """
    affine (float[N, 2, 2] x) => (float[N, 2] y)
    <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {1, -1}, float two = {2},
     int64[1] rest = {-1}, int64[1] zero = {0}, int64[1] end = {9223372036854775807}> {
        rows = Shape <end = 1> (x)
        shape = Concat <axis = 0> (rows, rest)
        flat = Reshape (x, shape)
        all = Slice (flat, zero, end)
        z = Gemm (all, w, b)
        y = Pow (z, two)
    }
"""
W, B = np.arange(1, 9, dtype=np.float32).reshape(4, 2), np.float32([1, -1])


def batch(rows):
    return np.random.default_rng(rows).normal(size=(rows, 2, 2)).astype(np.float32)


@pytest.fixture(scope="module")
def affine():
    return backend.prepare(parse(AFFINE))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_a_tensor_comes_back_exactly(dtype, raw):
    if dtype == "bool":
        values = np.array([[True, False], [False, True]])
    else:
        limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
        values = np.array([[limits.min, limits.max], [getattr(limits, "tiny", 1), 0]], dtype)
    code = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = make_tensor("t", code, [2, 2], values.tobytes() if raw else values.ravel(), raw)
    op = backend.Caffe2Backend._create_tensor_filling_op(tensor)
    assert (list(op.input), list(op.output)) == ([], ["t"])
    workspace, outputs = helper.c2_native_run_op(op, inputs=[])
    np.testing.assert_array_equal(outputs[0], values, strict=True)
    np.testing.assert_array_equal(workspace.FetchBlob("t"), values, strict=True)


@pytest.mark.parametrize(("opset", "share"), [(11, 0.25), (13, 0.5)])
def test_softmax_follows_the_opset(opset, share):
    zeros = np.zeros((1, 2, 2), np.float32)
    (y,) = backend.run_node(make_node("Softmax", ["x"], ["y"]), [zeros], opset_version=opset)
    np.testing.assert_array_equal(y, zeros + share, strict=True)


def test_each_batch_size_is_one_program(affine):
    for rows in (1, 5):
        x, before = batch(rows), engine.compilations()
        np.testing.assert_allclose(affine.run([x]).y, (x.reshape(-1, 4) @ W + B) ** 2, 1e-5)
        affine.run({"x": x + 1})
        assert engine.compilations() - before <= 1


def test_threads_share_a_model(affine):
    inputs = [batch(5) + at for at in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(affine.run, inputs)):
            np.testing.assert_allclose(y, (x.reshape(-1, 4) @ W + B) ** 2, 1e-5)


def test_gradients_under_jit_with_default_settings(affine):
    x = batch(3)
    loss = lambda params, x: affine.apply(params, [x])["y"].sum()  # noqa: E731
    gradients = jax.jit(jax.grad(loss))(affine.params, x)
    outer = 2 * (x.reshape(-1, 4) @ W + B)
    assert set(gradients) == {"w", "b"}
    np.testing.assert_allclose(gradients["w"], x.reshape(-1, 4).T @ outer, 1e-5)
    np.testing.assert_allclose(gradients["b"], outer.sum(0), 1e-5)


def test_run_uses_new_parameters():
    model = backend.prepare(parse(AFFINE))
    model.params = {**model.params, "w": 0 * model.params["w"]}
    np.testing.assert_array_equal(model.run([batch(1)]).y, [[1, 1]])


def test_as_caffe2_nets(affine):
    init_net, predict_net = backend.onnx_graph_to_caffe2_net(parse(AFFINE))
    _, outputs = helper.c2_native_run_net(init_net, predict_net, [batch(1)])
    np.testing.assert_allclose(outputs["y"], affine.run([batch(1)]).y, 1e-6)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"X": batch(1)}, "no input 'X'"),
        ([batch(1), batch(1)], "number of inputs"),
        ([np.zeros((1, 4))], r"must have shape \[N, 2, 2\]"),
        ([np.full((1, 2, 2), "a")], "must hold float32"),
    ],
)
def test_wrong_inputs(affine, inputs, message):
    with pytest.raises(DataError, match=message):
        affine.run(inputs)


def test_indices_are_checked_at_full_width():
    model = backend.prepare(
        parse("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather (x, i) }")
    )
    x = np.float32([1, 2, 3])
    assert model.run([x, [-1]]).y == 3
    with pytest.raises(OperatorError, match=r"'i'\[0\] is 4294967297, outside \[-3, 3\)"):
        model.run([x, [2**32 + 1]])
    with pytest.raises(DataError, match="must hold int64"):
        model.run([x, [0.5]])


def test_all_unsupported_operators_are_listed_at_once():
    graph = """g (float[1] x, bool c) => (float[1] y) {
        a = acme.Warp (x)
        b = acme.Warp (a)
        y = If (c) <then_branch = t () => (float[1] u) { u = acme.Bend (b) },
                    else_branch = e () => (float[1] v) { v = Gelu (b) }>
    }"""
    with pytest.raises(BuildError, match=r"Gelu, acme.Bend, acme.Warp \(2 times\)"):
        backend.prepare(parse(graph, imports=', "acme": 1'))


@pytest.mark.parametrize(
    ("graph", "opset", "message"),
    [
        ("g (float[1] x) => (float[1] y) { y = Relu (z) }", 18, "'z'"),
        ("g (float[1] x) => (float[1] y) { y = Relu <slope = 2> (x) }", 18, "no attribute 'slope'"),
        ("g (float[1] x) => (float[1] y) { y = Relu (x) }", 99, "opset 99"),
    ],
)
def test_faulty_models(graph, opset, message):
    with pytest.raises(BuildError, match=message):
        backend.prepare(parse(graph, opset))


def test_local_functions_take_attributes_and_defaults():
    graph = """g (float[2] x) => (float[2] y) {
        a = local.Leak <slope = 0.5> (x)
        y = local.Leak (a)
    }
    <domain: "local", opset_import: ["": 18]>
    Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"""
    (y,) = backend.run_model(parse(graph, imports=', "local": 1'), [np.float32([-8, 3])])
    np.testing.assert_array_equal(y, [-1, 3])


def test_strings_pass_through_numeric_operators():
    graph = """g (string[N] x, int64[2] i) => (string[2] y, float[2] z) {
        y = Gather (x, i)
        z = Cast <to = 1> (y)
    }"""
    y, z = backend.run_model(parse(graph), [["é", "1.5", "-INF"], [2, 1]])
    assert (y.tolist(), z.tolist()) == (["-INF", "1.5"], [-np.inf, 1.5])


def test_a_spelled_out_log_softmax_does_not_overflow():
    graph = """g (float[2] x) => (float[2] y) {
        e = Exp (x)
        s = ReduceSum (e)
        l = Log (s)
        y = Sub (x, l)
    }"""
    (y,) = backend.run_model(parse(graph), [np.float32([200, 170])])
    np.testing.assert_allclose(y, [-np.exp(-30), -30], 1e-5)


def test_devices():
    assert backend.supports_device("CPU") and not backend.supports_device("ABACUS")
    with pytest.raises(BuildError, match="no device 'CPU:99'"):
        backend.prepare(parse(AFFINE), "CPU:99")


@pytest.fixture
def split_model(tmp_path):
    """A model whose one tensor is in a file beside it, and a copy of that file further out."""
    model = parse("g (float[2] x) => (float[2] y) { y = Add (x, b) }")
    tensor = model.graph.initializer.add(name="b", dims=[2], data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    (tmp_path / "model").mkdir()
    for file in ("outside.bin", "model/b.bin"):
        (tmp_path / file).write_bytes(numpy_helper.from_array(B).raw_data)
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "outside.bin")

    def saved(location):
        tensor.external_data.add(key="location", value=location.format(tmp_path))
        (tmp_path / "model/m.onnx").write_bytes(model.SerializeToString())
        return tmp_path / "model/m.onnx"

    return saved


def test_external_data_in_the_models_folder(split_model):
    np.testing.assert_array_equal(backend.run_model(split_model("b.bin"), [B]).y, 2 * B)


@pytest.mark.parametrize("location", ["../outside.bin", "{}/outside.bin", "link.bin", "absent.bin"])
def test_external_data_from_nowhere_else(split_model, location):
    with pytest.raises(DataError, match="stored beside the model"):
        backend.prepare(split_model(location))


def test_a_message_has_no_folder(split_model, monkeypatch):
    path = split_model("b.bin")
    monkeypatch.chdir(path.parent)
    with pytest.raises(DataError, match="pass the model's path"):
        backend.prepare(path.read_bytes())


@pytest.mark.parametrize("content", [b"", b"id,label\n1,0\n"])
def test_a_file_that_is_no_model(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(DataError, match="not an ONNX model"):
        backend.prepare(tmp_path / "m.onnx")
