"""Whatever the padding holds, a net gives the outputs and gradients that exact rows give."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnet import core, ops
from jaxnet.functional import net_function
from jaxnet.ops.padding import buffer_of, masked, with_rows_of
from jaxnet.ops.registry import OPERATORS

ROWS = "rows"
V, M, CUBE, IMAGE = (ROWS,), (ROWS, 4), (ROWS, 4, 2), (ROWS, 4, 3, 3)
C, ONE = (4,), (1,)
LABELS, FLAGS = (V, np.int32), (V, np.bool_)

# Name, inputs (a shape of floats, or a shape and a type), number of outputs, arguments.
CASES = [
    ("Log", [M], 1, {}),
    ("Div", [M, M], 1, {}),
    ("Mul", [M, C], 1, {}),
    ("Mul", [M, V], 1, {"broadcast": 1, "axis": 0}),
    ("Pow", [M, ONE], 1, {"broadcast": 1}),
    ("Div", [LABELS, LABELS], 1, {}),
    *[(name, [M, M], 1, {}) for name in ["Sum", "Mean", "Max", "Min"]],
    ("WeightedSum", [M, ONE, M, ONE], 1, {"grad_on_w": 1}),
    ("Where", [FLAGS, V, V], 1, {}),
    ("Conditional", [FLAGS, M, M], 1, {}),
    ("PRelu", [M, C], 1, {}),
    ("Glu", [M], 1, {}),
    ("Softmax", [M], 1, {}),
    ("Softmax", [V], 1, {"axis": 0}),
    ("LogSoftmax", [M], 1, {"axis": 0}),
    ("Dropout", [M], 2, {"is_test": 1}),
    ("FC", [CUBE, (4, 8), C], 1, {}),
    ("FCTransposed", [CUBE, (2, 4), C], 1, {"axis": 2}),
    ("MatMul", [M, (4, 2)], 1, {}),
    ("MatMul", [M, M], 1, {"trans_a": 1}),
    ("BatchMatMul", [CUBE, CUBE], 1, {"trans_b": 1}),
    ("BatchMatMul", [CUBE, (2, 3)], 1, {"broadcast": 1}),
    ("ElementwiseLinear", [M, C, C], 1, {}),
    *[(name, [M], 1, {}) for name in ["Shape", "Size", "IsEmpty", "HasElements", "FlattenToVec"]],
    ("Reshape", [CUBE], 2, {"shape": [0, -1]}),
    ("Reshape", [M], 2, {"shape": [-1, 2]}),
    ("Reshape", [M], 1, {"shape": [-1, 3, 4]}),
    ("Flatten", [CUBE], 1, {}),
    ("Flatten", [CUBE], 1, {"axis": 2}),
    *[(name, [CUBE], 1, {}) for name in ["MergeDim", "NCHW2NHWC", "NHWC2NCHW", "MakeTwoClass"]],
    ("ExpandDims", [M], 1, {"dims": [1]}),
    ("Squeeze", [(ROWS, 1)], 1, {"dims": [1]}),
    ("Transpose", [CUBE], 1, {"axes": [0, 2, 1]}),
    ("Concat", [M, (ROWS, 1)], 2, {"axis": 1}),
    ("Concat", [M, M], 2, {"axis": 1, "add_axis": 1}),
    ("Concat", [M, (2, 4), M], 2, {"axis": 0}),
    ("Split", [M], 2, {"axis": 1}),
    ("Slice", [M], 1, {"starts": [1, 1], "ends": [5, -2]}),
    ("Tile", [M], 1, {"tiles": 3}),
    ("Tile", [M], 1, {"tiles": 2, "axis": 1}),
    *[(name, [M], 1, {}) for name in ["Copy", "StopGradient", "NanCheck", "ConstantFill"]],
    ("RangeFill", [M], 1, {"extra_shape": [2]}),
    *[(f"Reduce{n}", [M], 1, {"axes": [0]}) for n in ["Sum", "Mean", "Max", "Min", "L1", "L2"]],
    ("ReduceMean", [CUBE], 1, {"axes": [1], "keepdims": 0}),
    *[(f"ReduceFront{name}", [M], 1, {}) for name in ["Sum", "Mean", "Max"]],
    *[(f"ReduceBack{name}", [M], 1, {}) for name in ["Sum", "Mean", "Max"]],
    ("ReduceBackMean", [M, LABELS], 1, {}),
    *[(name, [CUBE], 1, {}) for name in ["ReduceTailSum", "RowwiseMax", "ColwiseMax"]],
    *[(name, [M], 1, {}) for name in ["SumElements", "AveragedLoss", "Summarize", "Perplexity"]],
    *[(name, [M], 1, {"average": 1}) for name in ["SumSqrElements", "LpNorm"]],
    ("Moments", [M], 2, {"axes": [0]}),
    ("AccumulateHistogram", [M, ((5,), np.int32)], 2, {"num_buckets": 3}),
    ("ArgMax", [M], 1, {}),
    ("ArgMin", [(ROWS, 2)], 1, {}),
    ("TopK", [M], 3, {"k": 2}),
    ("TopK", [V], 3, {"k": 7}),
    *[(name, [M, M], 1, {}) for name in [
        "DotProduct", "DotProductWithPadding", "SquaredL2Distance", "L1Distance", "CrossEntropy",
        "CosineSimilarity", "SigmoidCrossEntropyWithLogits", "BernoulliJSD",
    ]],
    ("WeightedSigmoidCrossEntropyWithLogits", [M, M, M], 1, {}),
    ("CosineEmbeddingCriterion", [V, LABELS], 1, {}),
    *[(name, [M, LABELS], 1, {}) for name in ["LabelCrossEntropy", "Accuracy", "SquareRootDivide"]],
    *[(name, [M, LABELS], 2, {}) for name in ["SoftmaxWithLoss", "MultiClassAccuracy"]],
    ("SoftmaxWithLoss", [M, LABELS, V], 2, {"average_by_batch_size": 1}),
    ("RowMul", [M, V], 1, {}),
    ("ScaleBlobs", [M, V], 2, {"scale": 2.0}),
    ("ClipTensorByScaling", [M, ONE], 1, {"threshold": 0.01}),
    ("SinusoidPositionEncoding", [LABELS], 1, {"embedding_size": 4}),
    *[(name, [CUBE], 2, {}) for name in ["ChannelStats", "BatchMoments"]],
    ("SpatialBN", [CUBE, C, C, C, C], 5, {}),
    ("SpatialBN", [M, C, C, C, C], 1, {"is_test": 1}),
    ("LayerNorm", [M, C, C], 3, {"elementwise_affine": 1}),
    *[(name, [M, C, C], 1, {}) for name in ["AffineChannel", "RMSNorm"]],
    ("GroupNorm", [IMAGE, C, C], 3, {"group": 2}),
    ("InstanceNorm", [IMAGE, C, C], 3, {}),
    ("LRN", [IMAGE], 2, {"size": 3, "alpha": 1.0, "beta": 0.5}),
    *[(name, [M], 1, {"axis": 0}) for name in ["Normalize", "NormalizeL1"]],
    *[(name, [IMAGE, (4, 4, 2, 2), C], 1, {}) for name in ["Conv", "ConvTranspose"]],
    *[(name, [IMAGE], 1, {"kernel": 2}) for name in ["MaxPool", "AveragePool", "LpPool"]],
    ("PadImage", [IMAGE], 1, {"pad": 1}),
    ("ChannelShuffle", [IMAGE], 1, {"group": 2}),
    *[(name, [IMAGE], 1, {"width_scale": 2.0}) for name in ["ResizeNearest", "UpsampleBilinear"]],
]  # fmt: skip


def exact_and_padded(spec, rows, capacity, random):
    shape, dtype = spec if isinstance(spec[0], tuple) else (spec, np.float32)
    sizes = [rows if size == ROWS else size for size in shape]
    is_float = dtype is np.float32
    exact = random.uniform(0.1, 0.9, sizes) if is_float else random.integers(1, 4, sizes)
    exact = exact == 1 if dtype is np.bool_ else exact.astype(dtype)
    if shape[0] != ROWS:
        return exact, exact
    padded = ops.Padded.of(exact, capacity)
    padded.buffer[rows:] = np.nan if is_float else -(2**31)
    return exact, padded


def outputs_and_gradients(function, blobs):
    def is_float(x):
        return jnp.issubdtype(x.dtype, jnp.floating)

    def loss(floats):
        padded = {name: with_rows_of(blobs[name], x) for name, x in floats.items()}
        outputs = function(blobs | padded)
        values = [masked(y).ravel() for y in outputs.values() if is_float(y)]
        return sum((y @ jnp.cos(jnp.arange(y.size)) for y in values), 0.0), outputs

    floats = {name: buffer_of(x) for name, x in blobs.items() if is_float(x)}
    gradients, outputs = jax.grad(loss, has_aux=True)(floats)
    return outputs, gradients


def compare_with_exact_rows(name, specs, count, arguments, rows):
    random, net = np.random.default_rng(0), core.Net("padding")
    pairs = {f"x{at}": exact_and_padded(s, rows, 8 + at, random) for at, s in enumerate(specs)}
    outputs = [f"y{at}" for at in range(count)]
    getattr(net, name)(list(pairs), outputs, **arguments)
    function = net_function(net, outputs)

    @jax.jit
    def both(*feeds):
        _, verdict = ops.checked(function)(feeds[1])
        return [outputs_and_gradients(function, blobs) for blobs in feeds], verdict

    feeds = [{blob: pair[side] for blob, pair in pairs.items()} for side in (0, 1)]
    ((wanted, wanted_gradients), (results, gradients)), verdict = both(*feeds)
    ops.raise_if_failed(verdict)
    for blob, y in results.items():
        y = y.exact() if isinstance(y, ops.Padded) else np.asarray(y)
        assert np.isfinite(y).all()
        np.testing.assert_allclose(y, wanted[blob], rtol=1e-4, atol=1e-5, strict=True)
    for blob, exact in wanted_gradients.items():
        gradient = np.asarray(gradients[blob])
        np.testing.assert_allclose(gradient[: len(exact)], exact, 1e-3, 1e-4, equal_nan=False)
        assert not gradient[len(exact) :].any()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_padding_changes_nothing(case):
    compare_with_exact_rows(*case, rows=6)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_padding_changes_nothing_in_an_empty_batch(case):
    compare_with_exact_rows(*case, rows=0)


def test_one_padded_row_adds_to_one_exact_row():
    compare_with_exact_rows("Sum", [M, (1, 4)], 1, {}, rows=1)


def test_every_rule_has_a_case():
    """Elementwise operators share two rules, and random values differ with the capacity."""
    covered = [OPERATORS[name] for name, *_ in CASES]
    shared = {ops.ELEMENTWISE, OPERATORS["Add"].padding}
    missing = [
        name
        for name, op in OPERATORS.items()
        if op.function.__module__.startswith("jaxnet.ops.dense")
        and op.padding not in {None, *shared}
        and not op.is_random
        and not any(op.function is other.function for other in covered)
    ]
    assert missing == ["EnforceFinite"]  # it has no output, and NanCheck calls it
