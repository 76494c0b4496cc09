"""The blocks that have a twin in C++, against plain NumPy and against their definitions."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnet.errors import OperatorError
from jaxnet.nn import columns, ensembles
from jaxnet.ops.bags import native

needs_kernel = pytest.mark.skipif(not native.available(), reason="the kernel was not built")
needs_wide_vectors = pytest.mark.skipif(not native.has_wide_vectors(), reason="it needs AVX2")


@pytest.fixture(params=[256, 512])
def vectors(request):
    if native.available():
        native.choose_vectors(request.param)
    yield
    if native.available():
        native.choose_vectors()


def close(found, expected):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5 * (1 + np.abs(b).max(initial=0)))


def uniform(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


class Towers:
    def __init__(self, rows, widths, members, sizes, paired=0, bias=0.0):
        rng = np.random.default_rng(rows)
        self.form = {"members": members, "sizes": sizes, "paired": paired}
        parts = [uniform(rng, *s) for s in ensembles.tower_shapes(sum(widths), members, sizes)]
        parts[2] += bias
        flat = np.concatenate([part.ravel() for part in parts])
        self.arrays = [*(uniform(rng, rows, width) for width in widths), flat]

    def operator(self, *arrays):
        return jax.tree.leaves(ensembles.towers(*arrays, **self.form))

    def definition(self, *arrays):
        found = ensembles._towers(arrays[-1], *arrays[:-1], **self.form)
        return list(found[: 1 + bool(self.form["paired"])])

    def by_loop(self):
        *inputs, flat = (x.astype(np.float64) for x in self.arrays)
        x, (members, sizes, paired) = np.hstack(inputs), self.form.values()
        direct, first, *rest = ensembles.tower_weights(flat, x.shape[1], members, sizes)
        logits = []
        for member in range(members):
            y = x @ np.hsplit(first, members)[member] + rest[0][member]
            for weights, bias in zip(rest[1::2], rest[2::2]):
                y = np.maximum(y, 0) @ weights[member] + bias[member]
            logits.append(y + x @ direct)
        if not paired:
            return [np.stack(logits, 1)]
        pairs = itertools.combinations(np.hsplit(inputs[-1], inputs[-1].shape[1] // paired), 2)
        return [np.stack(logits, 1), sum((a * b for a, b in pairs), np.zeros((len(x), paired)))]


def loss_of(function):
    return lambda *arrays: sum(jnp.sin(y).sum() for y in function(*arrays))


def gradients(function, arrays):
    return jax.jit(jax.grad(loss_of(function), range(len(arrays))))(*arrays)


TOWERS = {
    "deep_fm": (131, [7, 48], 1, (64, 32, 1), 16),
    "ensemble": (300, [19, 5], 3, (20, 9, 2)),
    "no_hidden_layer": (17, [3], 2, (7,)),
    "thin_hidden_layers": (49, [33], 2, (3, 1, 4)),
    "one_vector": (16, [2, 5], 1, (8, 1), 5),
    "odd_vectors": (23, [3 * 77], 1, (100, 18), 77),
    "mostly_silent": (1100, [9, 13 * 16], 1, (70, 1), 16, -8.0),
    "one_row": (1, [6, 32], 2, (64, 16, 3), 8),
}


@pytest.mark.parametrize("name", TOWERS)
def test_kernel_of_towers_and_its_gradient(name, vectors):
    case = Towers(*TOWERS[name])
    close(jax.jit(case.operator)(*case.arrays), case.by_loop())
    close(gradients(case.operator, case.arrays), gradients(case.definition, case.arrays))


@needs_wide_vectors
def test_a_step_calls_each_kernel_once_and_an_export_none():
    case = Towers(*TOWERS["deep_fm"])
    step = jax.jit(jax.value_and_grad(loss_of(case.operator), (1, 2)))
    text = step.lower(*case.arrays).as_text()
    assert (text.count("@jaxnet_towers("), text.count("@jaxnet_towers_gradient(")) == (1, 1)
    assert "jaxnet_" not in jax.export.export(step)(*case.arrays).mlir_module()


def test_the_kernel_of_the_gradient_spares_an_input_that_is_still_needed():
    case = Towers(*TOWERS["deep_fm"])
    first, last, flat = map(jnp.asarray, case.arrays)

    def pulled(function):
        return jax.jit(lambda x: jax.grad(loss_of(function), 1)(first, x, flat) * x)(last)

    close(pulled(case.operator), pulled(case.definition))
    np.testing.assert_array_equal(last, case.arrays[1])


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, w: jax.jvp(f, (x, w), (x, w)),
        lambda f, x, w: jax.linearize(f, x, w)[1](x, w),
        lambda f, x, w: jax.vmap(jax.grad(f, 1), (None, 0))(x, jnp.stack([w, -w])),
        lambda f, x, w: jax.grad(lambda w: (jax.grad(f)(x, w) ** 2).sum())(w),
        lambda f, x, w: jax.jvp(lambda w: jax.grad(f, 1)(x, w), (w,), (w,)),
        lambda f, x, w: jax.jacrev(lambda x: jnp.stack([f(x, w), f(-x, w)]))(x),
        lambda f, x, w: jax.grad(jax.checkpoint(f))(x, w),
    ],
    ids=["jvp", "linearize", "vmap", "grad_of_grad", "hessian", "jacobian", "checkpoint"],
)
def test_towers_work_under_any_transformation(transform):
    case = Towers(16, [4], 1, (6, 1), 2)
    found, expected = (
        jax.jit(lambda *arrays, f=f: transform(loss_of(f), *arrays))(*case.arrays)
        for f in (case.operator, case.definition)
    )
    close(found, expected)


def test_a_nan_stays_in_its_row_of_the_towers():
    case = Towers(*TOWERS["deep_fm"])
    case.arrays[1][5, 3] = np.nan
    for result in jax.jit(case.operator)(*case.arrays):
        assert np.isnan(result).reshape(131, -1).any(1).nonzero()[0].tolist() == [5]


def test_towers_refuse_weights_of_another_size():
    case = Towers(*TOWERS["deep_fm"])
    with pytest.raises(TypeError, match="reshape"):
        case.operator(*case.arrays[:-1], jnp.asarray(case.arrays[-1][:-1]))


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (37, 3, 5, 2), (600, 14, 48, 6)], ids=str)
def test_kernel_of_quantiles_and_its_gradient(shape, vectors):
    rows, count, steps, width = shape
    rng = np.random.default_rng(rows)
    x, bins = uniform(rng, rows, count), uniform(rng, 4, count, steps)
    pieces = uniform(rng, count, steps, width)
    filled = np.clip((x[..., None] - bins[0]) * bins[1], 0, 1) - bins[2]
    expected = (filled[..., None] * (pieces + bins[3, ..., None])).sum(2).reshape(rows, -1)
    close(jax.jit(columns.quantile_embedding)(x, bins, pieces), expected)
    for wrt in (2, (0, 2)):
        found, wanted = (
            jax.jit(jax.grad(lambda *a, f=f: jnp.sin(f(*a)).sum(), wrt))(x, bins, pieces)
            for f in (columns.quantile_embedding, columns._embedded)
        )
        close(found, wanted)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.int8])
def test_kernel_of_keys(dtype):
    ids = np.array([[0, 9, 2], [1, 9, 0], [1, 9, 1]], np.int32)
    layout, values = np.array([[2, 0], [2, 0], [3, 2]], np.int32), np.arange(10, 15, dtype=dtype)
    expected = np.array([[14, 10], [12, 11], [13, 11]], dtype)
    np.testing.assert_array_equal(
        columns.values_of_keys(ids, layout, values), expected, strict=True
    )
    for bad in (2, -1, 2**31 - 1):
        ids[1:, 0] = bad, 77
        with pytest.raises(OperatorError, match=rf"(?s)out of range.* {bad}\n"):
            columns.values_of_keys(ids, layout, values)


def test_threads_that_share_the_keys_report_the_first_bad_one():
    ids = np.random.default_rng(0).integers(0, 5, (9000, 8), np.int32)
    layout = np.int32([range(8), range(0, 40, 5), [5] * 8])
    values = np.arange(100, 140, dtype=np.int32)
    np.testing.assert_array_equal(
        columns.values_of_keys(ids, layout, values), values[ids + layout[1]]
    )
    for row, bad in (8999, 77), (4000, 66):
        ids[row, 3] = bad
        with pytest.raises(OperatorError, match=rf"(?s)out of range.* {bad}\n"):
            columns.values_of_keys(ids, layout, values)


@needs_kernel
def test_a_wild_layout_keeps_the_kernel_of_keys_inside_its_buffers():
    wild = np.array(list(itertools.product([-(2**31), -1, 1, 2**31 - 1], repeat=3)), np.int32)
    found, _ = jax.jit(columns._KEYS.kernel)(wild, wild.T.copy(), np.arange(3, dtype=np.int32))
    assert math.prod(found.shape) == 64 * 64
    assert set(np.unique(found)) <= {0, 1, 2}
