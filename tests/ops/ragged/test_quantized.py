"""Quantized tables: their bytes, and pooling from them."""

import jax
import numpy as np
import pytest

from jaxnet import core, ops, workspace

TABLE = np.random.default_rng(0).normal(size=(6, 32)).astype(np.float32)
IDS, LENGTHS = np.array([5, 0, 5, 2]), np.array([3, 0, 1])
WEIGHTS = np.float32([1, -2, 3, 0.5])


def read_by_loop(data, bits):
    factor = np.dtype(np.float32 if bits == 8 else np.float16)
    rows = []
    for row in data:
        body, tail = np.split(row, [-2 * factor.itemsize])
        scale, bias = np.frombuffer(tail.tobytes(), factor).astype(np.float32)
        codes = [int(byte) >> shift & 2**bits - 1 for byte in body for shift in range(0, 8, bits)]
        rows.append(np.float32(codes) * scale + bias)
    return np.array(rows)


def pool_by_loop(rows):
    return np.stack([rows[:3].sum(0), 0 * rows[0], rows[3]])


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_fused_rows_have_caffe2s_layout_and_pool_as_their_floats_do(run, bits):
    data = run(getattr(ops, f"float_to_fused_{bits}bit_rowwise_quantized"), TABLE)
    floats = read_by_loop(data, bits)
    half_step = np.ptp(TABLE, axis=1, keepdims=True) / (2**bits - 1) / 2
    assert np.all(np.abs(floats - TABLE) <= 1.01 * half_step)
    restored = run(getattr(ops, f"fused_{bits}bit_rowwise_quantized_to_float"), data)
    np.testing.assert_allclose(restored, floats, atol=1e-6)
    pool = getattr(ops, f"sparse_lengths_weighted_sum_fused_{bits}bit_rowwise")
    expected = pool_by_loop(floats[IDS] * WEIGHTS[:, None])
    np.testing.assert_allclose(run(pool, data, WEIGHTS, IDS, LENGTHS), expected, atol=1e-5)


def test_the_greedy_search_lowers_the_error(run):
    def error(engine):
        data = run(ops.float_to_fused_2bit_rowwise_quantized, TABLE, engine=engine)
        return np.square(read_by_loop(data, 2) - TABLE).sum()

    assert error("GREEDY") < error("")


def test_scale_and_bias_kept_apart(run):
    codes, factors = run(ops.float_to_rowwise_quantized_8bits, TABLE)
    floats = codes * factors[:, :1] + factors[:, 1:]
    np.testing.assert_allclose(floats, TABLE, atol=0.011)
    means = run(ops.sparse_lengths_mean_8bits_rowwise, codes, IDS, LENGTHS, factors)
    np.testing.assert_allclose(means, pool_by_loop(floats[IDS]) / [[3], [1], [1]], atol=1e-5)


def test_a_saved_net_pools_from_bytes_in_its_init_net_with_inputs_that_it_never_declared():
    table = np.float32([[1.0, 1.2], [2.3, 3.4], [4.5, 5.7]])
    data = np.array(jax.jit(ops.float_to_fused_8bit_rowwise_quantized)(table))
    init, predict = core.Net("init"), core.Net("predict")
    init.GivenTensorByteStringToUInt8Fill([], "data", shape=data.shape, values=[data.tobytes()])
    inputs = ["data", "indices", "lengths"]
    predict.Proto().op.append(core.CreateOperator("SparseLengthsSumFused8BitRowwise", inputs, "y"))
    workspace.RunNetOnce(init)
    workspace.FeedBlob("indices", np.array([2, 0, 1, 2, 0, 0, 0, 0]))
    workspace.FeedBlob("lengths", np.int32([2, 0, 2, 1, 3]))
    workspace.RunNetOnce(predict)
    expected = [[5.5, 6.9], [0, 0], [6.8, 9.1], [1, 1.2], [3, 3.6]]
    np.testing.assert_allclose(workspace.FetchBlob("y"), expected, atol=0.02)
