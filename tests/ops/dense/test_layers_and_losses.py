import jax
import numpy as np
import pytest

from jaxnet import core, ops
from jaxnet.errors import OperatorError
from jaxnet.functional import net_function

random = np.random.default_rng(0)
X, Y, W = random.normal(size=(3, 3, 4)).astype(np.float32)
CUBE = random.normal(size=(2, 4, 3)).astype(np.float32)
B, G = X[0], Y[0]
PROBS = np.exp(X) / np.exp(X).sum(1, keepdims=True)
LABELS = np.array([2, 0, 3], np.int64)
SHARES = np.float32([1, 0, 3])
PICKED = np.array([-np.log(row[label]) for row, label in zip(PROBS, LABELS)])
T = (Y > 0).astype(np.float32)
S = 1 / (1 + np.exp(-X))
LOG_LOSS = -T * np.log(S) - (1 - T) * np.log(1 - S)


def standardized(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def entropy(p):
    return -p * np.log(p) - (1 - p) * np.log(1 - p)


def norms(x):
    return np.linalg.norm(x, axis=1)


CASES = [
    (ops.fc, [X, W, SHARES], {}, X @ W.T + SHARES),
    (ops.fc, [CUBE, W.T, B], {"axis": 2}, CUBE @ W + B),
    (ops.fc_transposed, [X, W.T, SHARES], {}, X @ W.T + SHARES),
    (ops.mat_mul, [X, Y], {"trans_a": True}, X.T @ Y),
    (ops.batch_mat_mul, [CUBE, CUBE], {"trans_b": True}, [m @ m.T for m in CUBE]),
    (ops.batch_mat_mul, [CUBE, X], {"broadcast": True}, [m @ X for m in CUBE]),
    (ops.dot_product, [X, Y], {}, [x @ y for x, y in zip(X, Y)]),
    (ops.dot_product_with_padding, [X[:, :2], Y], {"replicate": True},
     (X[:, [0, 1] * 2] * Y).sum(1)),
    (ops.squared_l2_distance, [X, Y], {}, norms(X - Y) ** 2 / 2),
    (ops.cosine_similarity, [X, Y], {}, (X * Y).sum(1) / norms(X) / norms(Y)),
    (ops.sigmoid_cross_entropy_with_logits, [X, T], {}, LOG_LOSS.mean(1)),
    (ops.sigmoid_cross_entropy_with_logits, [np.float32([[-200]]), np.int32([[1]])], {}, [200.0]),
    (ops.weighted_sigmoid_cross_entropy_with_logits, [X, T, W], {}, (W * LOG_LOSS).mean(1)),
    (ops.bernoulli_jsd, [S, PROBS], {},
     entropy((S + PROBS) / 2) - (entropy(S) + entropy(PROBS)) / 2),
    (ops.label_cross_entropy, [PROBS, LABELS], {}, PICKED),
    (ops.cross_entropy, [PROBS, np.eye(4)[LABELS]], {}, PICKED),
    (ops.softmax_with_loss, [X, LABELS], {"scale": 2.0}, (PROBS, 2 * PICKED.mean())),
    (ops.softmax_with_loss, [X, LABELS, SHARES], {}, (PROBS, PICKED @ SHARES / 4)),
    (ops.softmax_with_loss, [X, np.eye(4)[LABELS]], {"label_prob": True}, (PROBS, PICKED.mean())),
    (ops.accuracy, [np.ones((3, 4), np.float32), LABELS], {"top_k": 3}, 2 / 3),
    (ops.perplexity, [np.float32([0.5, 0.125])], {}, 4.0),
    (ops.layer_norm, [X, G, B], {"elementwise_affine": True}, standardized(X, 1) * G + B),
    (ops.rms_norm, [X, G, B], {}, X / norms(X)[:, None] * 2 * G + B),
    (ops.instance_norm, [CUBE, G, B], {}, standardized(CUBE, 2) * G[:, None] + B[:, None]),
    (ops.normalize, [X], {}, X / norms(X)[:, None]),
    (ops.spatial_bn, [X, G, B, W[0], S[0]], {"is_test": True},
     (X - W[0]) / np.sqrt(S[0] + 1e-5) * G + B),
    (
        ops.spatial_bn,
        [X, G, B, W[0], S[0]],
        {"momentum": 0.5},
        (standardized(X, 0) * G + B, (W[0] + X.mean(0)) / 2, (S[0] + X.var(0, ddof=1)) / 2),
    ),
    (ops.spatial_bn, [X[:1], G, B, W[0], S[0]], {}, ([B], 0.9 * W[0] + X[0] / 10, 0.9 * S[0])),
]  # fmt: skip


@pytest.mark.parametrize(
    ("function", "inputs", "arguments", "expected"), CASES, ids=lambda v: getattr(v, "__name__", "")
)
def test_matches_numpy(check, function, inputs, arguments, expected):
    check(function, inputs, expected, **arguments)


def test_per_example_gradients_under_vmap():
    def loss(w, x, label):
        return ops.softmax_with_loss(ops.fc(x[None], w, np.zeros(4, np.float32)), label[None])[1]

    gradients = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))(np.eye(4, dtype="f"), X, LABELS)
    expected = [np.outer(p - np.eye(4)[label], x) for p, label, x in zip(PROBS, LABELS, X)]
    np.testing.assert_allclose(gradients, expected, atol=1e-6)


def test_int64_labels_are_checked_at_full_width():
    with jax.enable_x64(True):
        np.testing.assert_allclose(ops.label_cross_entropy(PROBS, LABELS), PICKED, rtol=1e-5)
        with pytest.raises(OperatorError, match="is 4294967298"):
            ops.label_cross_entropy(PROBS, LABELS + 2**32)


def test_a_bad_label_gives_nan_where_nothing_can_raise():
    losses = jax.jit(ops.label_cross_entropy)(PROBS, np.int32([-1, 0, 4]))
    assert np.isnan(losses).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("MulGradient", [W, X, B], [W * B, (W * X).sum(0)]),
        ("FCGradient", [X, W, Y[:, :3]], [Y[:, :3].T @ X, Y[:, :3].sum(0), Y[:, :3] @ W]),
        ("SigmoidGradient", [S, W], [W * np.exp(-X) * S**2]),
        ("SoftmaxGradient", [PROBS, W],
         [[(np.diag(p) - np.outer(p, p)) @ w for p, w in zip(PROBS, W)]]),
    ],
)  # fmt: skip
def test_gradient_operators_can_be_called_by_name(name, inputs, expected):
    net, blobs = core.Net("named"), {f"in{at}": x for at, x in enumerate(inputs)}
    outputs = [f"out{at}" for at in range(len(expected))]
    getattr(net, name)(list(blobs), outputs)
    results = jax.jit(net_function(net, outputs))(blobs)
    for output, wanted in zip(outputs, expected):
        np.testing.assert_allclose(results[output], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.fc(X, W.T, B), "inner sizes"),
        (lambda: ops.fc(X, W, B), "b must have 3 elements"),
        (lambda: ops.sigmoid_cross_entropy_with_logits(X[:, :1], T[:, 0]), "must have shape"),
        (lambda: ops.label_cross_entropy(PROBS, SHARES), "must hold integers"),
        (lambda: ops.softmax_with_loss(X, T + 1, label_prob=True), "a distribution"),
        (lambda: ops.layer_norm(X, G, B), "go together"),
        (lambda: ops.spatial_bn(X, G, B, SHARES, SHARES), "for each channel"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(OperatorError, match=message):
        call()
