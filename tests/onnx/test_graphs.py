"""Control flow, and corners of operators that ONNX's own cases leave out, beside onnxruntime."""

import jax
import numpy as np
import onnx
import onnxruntime
import pytest

from jaxnet.errors import OperatorError
from jaxnet.onnx import backend

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_agree(model, *feeds):
    ours = backend.prepare(model)
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for inputs in feeds:
        named = dict(zip(ours.inputs, map(np.asarray, inputs)))
        for got, expected in zip(ours.run(named), theirs.run(None, named), strict=True):
            np.testing.assert_allclose(got, expected, 1e-4, 1e-5, strict=True)
    return ours


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {graph}')


BRANCH = """g (float[N] x, bool c) => (float[M] y) <float[1] w = {3}> {
    y = If (c) <then_branch = t () => (float[M] u) { u = Mul (x, w) },
                else_branch = e () => (float[M] v) { v = %s }>
}"""
COUNTED = """g (float[N] x) => (float[N] y, float[3, N] steps) <float[1] w = {2}, int64 n = {3}> {
    size = Shape (x)
    y, steps = Loop (n, "", x) <body = b (int64 i, bool c, float[N] a) =>
                                          (bool d, float[N] z, float[N] seen) {
        d = Identity (c)
        same = Reshape (a, size)
        z = Mul (same, w)
        seen = Identity (a)
    }>
}"""
UNTIL = """g (float[1] x, bool go, float[4] table) => (float[M] y%s) <float limit = {20}> {
    y%s = Loop ("", go, x) <body = b (int64 i, bool c, float[N] a) => (bool d, float[M] z%s) {
        step = Gather (table, i)
        z = %s
        total = ReduceSum <keepdims = 0> (z)
        d = Less (total, limit)
    }>
}"""
SIMPLE_WHILE = UNTIL % ("", "", "", "Mul (a, step)")
TABLE = np.float32([2, 3, 4, 5])


def test_if_on_a_value_is_traced_and_differentiable():
    x = normal(3)
    model = assert_agree(parse(BRANCH % "Neg (x)"), (x, True), (x, False))
    gradient = jax.jit(jax.grad(lambda params, c: model.apply(params, [x, c])["y"].sum()))
    assert gradient(model.params, True)["w"] == pytest.approx(x.sum())
    assert gradient(model.params, False)["w"] == 0


def test_branches_of_different_shapes_run_but_are_no_function():
    x = normal(3)
    model = assert_agree(parse(BRANCH % "Concat <axis = 0> (x, x)"), (x, True), (x, False))
    with pytest.raises(OperatorError, match="onnx::If"):
        jax.jit(model.apply)(model.params, [x, True])


def test_if_on_a_shape_traces_only_its_branch():
    graph = """g (float[N, M] x) => (float[] y) <int64[1] one = {1}> {
        columns = Shape <start = 1> (x)
        thin = Equal (columns, one)
        y = If (thin) <then_branch = t () => (float[] u) { u = Squeeze (x, one) },
                       else_branch = e () => (float[] v) { v = Identity (x) }>
    }"""
    model = assert_agree(parse(graph), [normal(2, 1)], [normal(2, 3)])
    assert jax.jit(model.apply)({}, [normal(2, 1)])["y"].shape == (2,)


def test_a_counted_loop_is_a_scan():
    x = normal(2)
    model = assert_agree(parse(COUNTED), [x])
    loss = lambda params: model.apply(params, [x])["y"].sum()  # noqa: E731
    assert "scan" in str(jax.make_jaxpr(loss)(model.params))
    assert jax.jit(jax.grad(loss))(model.params)["w"] == pytest.approx(12 * x.sum())


def test_a_loop_on_a_condition_is_traced():
    feeds = [(np.float32([start]), go, TABLE) for start, go in ((1, True), (9, True), (1, False))]
    model = assert_agree(parse(SIMPLE_WHILE), *feeds)
    assert jax.jit(model.apply)({}, feeds[0])["y"] == 24


def test_a_failed_check_ends_a_loop():
    with pytest.raises(OperatorError, match="index is out of range"):
        backend.run_model(parse(SIMPLE_WHILE), [np.float32([0]), True, TABLE])


@pytest.mark.parametrize(
    "parts",
    [
        ("", "", "", "Concat <axis = 0> (a, a)"),
        (", float[K] totals", ", totals", ", float total", "Mul (a, step)"),
    ],
    ids=["growing state", "outputs of unknown number"],
)
def test_loops_that_the_host_runs(parts):
    assert_agree(parse(UNTIL % parts), *[(np.float32([3]), go, TABLE) for go in (True, False)])


def test_scan_along_other_axes_and_backwards():
    graph = """g (float[2] start, float[2, 5] x) => (float[2] last, float[2, 5] y) {
        last, y = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] a, float[2] item) => (float[2] z, float[2] out) {
                z = Add (a, item)
                out = Mul (z, item)
            }>
    }"""
    assert_agree(parse(graph), (normal(2), normal(2, 5)))


def recurrent(gates):
    weights = [normal(2, gates * 4, 3), normal(2, gates * 4, 4), normal(2, gates * 8)]
    return [normal(5, 3, 3), *weights, np.int32([5, 2, 1]), normal(2, 3, 4)]


IMAGE, BOTH = normal(2, 4, 7, 6), {"hidden_size": 4, "direction": "bidirectional"}
CORNERS = [
    ("LSTM", 14, [*recurrent(4), normal(2, 3, 4), normal(2, 12)], 3, BOTH),
    ("GRU", 14, recurrent(3), 2, {"linear_before_reset": 1, "clip": 0.7, **BOTH}),
    ("RNN", 14, recurrent(1), 2,
     {"activations": ["Elu", "Relu"], "activation_alpha": [0.3], **BOTH}),
    ("ConvTranspose", 11, [IMAGE, normal(4, 3, 3, 2)], 1,
     {"group": 2, "strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 1]}),
    ("ConvTranspose", 11, [IMAGE, normal(4, 3, 3, 3)], 1,
     {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ("MaxPool", 12, [IMAGE], 2,
     {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1}),
    ("AveragePool", 19, [IMAGE], 1,
     {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1],
      "ceil_mode": 1, "count_include_pad": 1}),
    ("Resize", 10, [IMAGE, np.float32([1, 1, 1.5, 2])], 1, {"mode": "linear"}),
    ("Resize", 10, [IMAGE, np.float32([1, 1, 0.6, 0.6])], 1, {}),
    ("Resize", 13, [IMAGE, np.float32([]), np.float32([1, 1, 0.7, 1.7])], 1, {"mode": "cubic"}),
    ("Upsample", 7, [IMAGE], 1, {"scales": [1.0, 1.0, 2.0, 3.0]}),
    ("Slice", 13, [IMAGE, [-99, 2**62], [-(2**63), 0], [2, 3], [-1, -2]], 1, {}),
    ("Slice", 9, [IMAGE], 1, {"starts": [1], "ends": [-1], "axes": [2]}),
    ("Pad", 10, [IMAGE], 1, {"pads": [0, 0, 1, -2, 0, 0, -1, 3], "value": 2.0}),
    ("Clip", 10, [IMAGE], 1, {"min": -0.5}),
    ("TopK", 11, [np.array([3, -(2**63), 3, 1]), [3]], 2, {"largest": 0}),
    ("Split", 11, [IMAGE], 2, {"axis": 1, "split": [1, 3]}),
    ("Div", 14, [np.array([-7, 7, 2**60 + 1]), np.array([2, -2, 1])], 1, {}),
    ("Pow", 15, [np.array([2, -1, 3]), np.array([10, 3, 0])], 1, {}),
    ("ReduceMean", 13, [np.int32([[-7, 0], [7, 0]])], 1, {"axes": [1]}),
    ("LayerNormalization", 17, [normal(2, 8) + 10, normal(8)], 1, {}),
    ("Gather", 13, [np.zeros((0, 3), np.float32), np.zeros(0, np.int64)], 1, {}),
    ("NonZero", 13, [np.zeros((2, 2), bool)], 1, {}),
]  # fmt: skip


@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "outputs", "attributes"),
    CORNERS,
    ids=[f"{op_type}-{opset}" for op_type, opset, *_ in CORNERS],
)
def test_corners(op_type, opset, inputs, outputs, attributes):
    arrays = {f"x{at}": np.asarray(x) for at, x in enumerate(inputs)}
    node = onnx.helper.make_node(op_type, arrays, [f"y{at}" for at in range(outputs)], **attributes)
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), None
        )
        for name, x in arrays.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output]
    graph = onnx.helper.make_graph([node], op_type, declared, results)
    imports = [onnx.helper.make_opsetid("", opset)]
    assert_agree(onnx.helper.make_model(graph, opset_imports=imports, ir_version=8), inputs)


def test_dropout_drops_its_ratio_only_in_training():
    node = onnx.helper.make_node("Dropout", ["x", "ratio", "training"], ["y", "mask"], seed=1)
    ones = np.ones(4000, np.float32)
    y, mask = backend.run_node(node, [ones, np.float32(0.75), True])
    assert mask.mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_array_equal(y, 4 * mask)
    np.testing.assert_array_equal(backend.run_node(node, [ones, np.float32(0.75), False]).y, ones)


def test_bernoulli_follows_its_probabilities():
    node = onnx.helper.make_node("Bernoulli", ["p"], ["y"], seed=1.0)
    chances = np.float32([0, 0.2, 0.9, 1])
    (y,) = backend.run_node(node, [np.tile(chances, (4000, 1))])
    np.testing.assert_allclose(y.mean(0), chances, atol=0.03)
