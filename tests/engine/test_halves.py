"""Tables of float16, whose small steps must add up."""

import jax
import numpy as np
import pytest

import jaxnet
from jaxnet import ops
from jaxnet.ops.bags import batched, portable
from jaxnet.ops.bags.layout import ROW_WISE_ADAGRAD, Bags, Read

ROWS, WIDTH = 500, 27
IDS = np.arange(ROWS, dtype=np.int32)
BAGS = Bags.pack([IDS], np.ones((1, ROWS), np.int32), np.int32)


def fused(module, **options):
    def step(table, moments, g, rate):
        given = BAGS, g, jax.numpy.array([[rate, 0, 0]]), jax.numpy.array(True)
        fixed = {"reads": (Read(0),), "rule": ROW_WISE_ADAGRAD, "decays": False}
        given = jax.tree.map(jax.numpy.asarray, given)
        (table,), (moments,) = module.update([table], [moments], *given, **fixed, **options)
        return table, moments

    return step


def by_definition(table, moments, g, rate):
    return ops.row_wise_sparse_adagrad(
        table, moments, IDS, g, rate[None], epsilon=0.0, stochastic_rounding=True
    )


@pytest.mark.parametrize("step", [fused(batched), fused(portable, in_chunks=False), by_definition])
def test_steps_far_below_the_precision_add_up(step):
    step = jax.jit(step)
    for start, change in (1.0, 2e-5), (-2e-6, 5e-9):  # a normal number, and one that is not
        table, moments = np.full((ROWS, WIDTH), start, np.float16), np.ones(ROWS, np.float32)
        expected = float(table[0, 0])
        for turn in range(50):
            g = np.full((ROWS, WIDTH), 0.01, np.float32)
            table, moments = step(table, moments, g, np.float32(100 * change))
            expected += change / (1 + (turn + 1) * 1e-4) ** 0.5
        assert table.dtype == np.float16
        assert np.asarray(table, float).mean() == pytest.approx(expected, abs=2 * change)


def test_every_float16_is_read_as_it_is():
    table = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 32)
    rows, _ = batched.take(table, np.arange(len(table), dtype=np.int32))
    np.testing.assert_array_equal(rows, table.astype(np.float32))


@pytest.mark.parametrize(
    "family", ["din", *(pytest.param(name, marks=pytest.mark.slow) for name in ("auto", "deepfm"))]
)
def test_a_model_learns_the_same_and_is_saved_and_exported(log, small, tmp_path, family):
    full, half = (
        jaxnet.train(log, "clicked", model=family, epochs=2, half_tables=is_half, **small)
        for is_half in (False, True)
    )
    assert half.params[half.nets.tables("item")[0]].dtype == np.float16
    scores = half.predict(log[:200])
    np.testing.assert_allclose(scores, full.predict(log[:200]), atol=0.02)
    half.save(tmp_path / "model")
    np.testing.assert_array_equal(jaxnet.load(tmp_path / "model").predict(log[:200]), scores)
    half.export(tmp_path / "model.onnx")
