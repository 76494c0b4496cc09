"""Small batches of a pipeline share XLA calls, and get what each would get alone."""

import numpy as np
import pytest

from jaxnet import core, schema, workspace
from jaxnet.engine import Runner, Store, devices, merging, to_host
from jaxnet.errors import OperatorError
from jaxnet.session import Dataset, TaskGroup, ops, pipe

on_one_cpu = pytest.mark.skipif(devices.has_choice(), reason="batches merge on a lone CPU")


@pytest.fixture
def calls(monkeypatch):
    """The rows of each merged call."""
    rows, make_call = [], merging._Merger._make_call

    def counted(merger):
        rows.append(merger._call.rows)
        return make_call(merger)

    monkeypatch.setattr(merging._Merger, "_make_call", counted)
    return rows


def unread_results(net, batches):
    """Blob `y` after each batch, as a queue would hold it."""
    runner, store, results = Runner(net.Proto()), Store(), []
    for batch in batches:
        store.write(batch.items())
        runner.run(store)
        results += store.read(["y"])
    return results


def net_of(build):
    net = core.Net("stage")
    build(net)
    return net


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def three_numbers(net, name="three"):
    return net.GivenTensorFill([], name, shape=[3], values=[1.0, 2.0, 3.0])


NETS = {
    "two inputs": lambda net: net.Mul([net.Relu("a"), "b"], "y"),
    "no change": lambda net: net.Cast("a", "y", to=core.DataType.FLOAT),
    "another type": lambda net: net.Cast(net.GT(["a", "b"]), "y", to=core.DataType.INT64),
    "a constant": lambda net: net.Add(["a", three_numbers(net)], "y", broadcast=1),
    "narrower rows": lambda net: net.Split("a", ["first", "y"], split=[1, 2], axis=1),
    "no rows": lambda net: net.Mul(["a", three_numbers(net, "y")], "scaled", broadcast=1),
}
MIXING_NETS = {
    "a sum over rows": lambda net: net.ReduceFrontSum("a", "y"),
    "more rows": lambda net: net.Concat(["a", "b"], ["y", "sizes"], axis=0),
    "the shape": lambda net: net.Shape("a", "y"),
    "the old shape": lambda net: net.Reshape("a", ["flat", "y"], shape=[-1, 3, 1]),
    "rows with rows": lambda net: net.MatMul(["a", "b"], "y", trans_b=1),
    "a new first axis": lambda net: net.ExpandDims("a", "y", dims=[0]),
    "turned": lambda net: net.Transpose("a", "y"),
}


@pytest.mark.parametrize("name", [*NETS, *MIXING_NETS])
def test_batches_get_what_they_would_alone(name, calls, monkeypatch):
    monkeypatch.setattr(merging, "_BYTES", 1 << 13)
    net = net_of((NETS | MIXING_NETS)[name])
    sizes = [5, 1, 0, 20, 300, 5] + [20] * 40
    batches = [{"a": floats(n, 3) + at, "b": floats(n + 1, 3)[1:]} for at, n in enumerate(sizes)]
    with devices.as_stage():
        results = unread_results(net, batches)
    for result, alone in zip(map(to_host, results), map(to_host, unread_results(net, batches))):
        assert (result.shape, result.dtype) == (alone.shape, alone.dtype)
        np.testing.assert_allclose(result, alone, rtol=1e-6)
    if name in NETS and not devices.has_choice():
        assert 2 < len(calls) < 15
    else:
        assert not calls


@pytest.mark.parametrize("size", [4, 64])
def test_a_vector_as_long_as_the_batch_is_not_taken_for_rows(size):
    net = net_of(lambda net: net.Add(["a", "b"], "y", broadcast=1))
    batches = [{"a": floats(size, size) + at, "b": floats(size) * at} for at in range(3)]
    with devices.as_stage():
        for batch, result in zip(batches, unread_results(net, batches)):
            np.testing.assert_allclose(to_host(result), batch["a"] + batch["b"], rtol=1e-6)


def test_a_bad_value_fails_with_its_own_batch():
    net = net_of(lambda net: net.LabelCrossEntropy(["a", "labels"], "y"))
    batches = [{"a": abs(floats(2, 3)), "labels": np.int32([0, last])} for last in (2, 3)]
    with devices.as_stage():
        unread_results(net, batches[:1])
        with pytest.raises(OperatorError, match="LabelCrossEntropy"):
            unread_results(net, batches)


@on_one_cpu
def test_a_stage_that_reads_its_own_results_stops_merging_and_keeps_no_spare_rows(calls):
    runner, store = Runner(net_of(NETS["no change"]).Proto()), Store()
    with devices.as_stage():
        for at in range(4):
            store.put("a", floats(2, 3) + at)
            runner.run(store)
            result = to_host(store.get("y"))
            np.testing.assert_array_equal(result, floats(2, 3) + at)
            assert getattr(result.base, "nbytes", 0) < 1000
    assert calls == [2]


@pytest.mark.parametrize("threads", [1, 3])
def test_stages_on_threads_deliver_each_row_once(session, calls, threads):
    names, count = core.Net("names"), 20_000
    source = schema.NewRecord(names, schema.Scalar(np.int64))
    target = schema.NewRecord(names, schema.Scalar(np.int64))
    values = np.arange(count) + 2**40
    workspace.FeedBlob(source(), values)
    workspace.FeedBlob(target(), values[:0])

    def double(record):
        return schema.from_blob_list(record, [ops.Add([record(), record()])])

    with TaskGroup() as stages:
        read = pipe(Dataset(source).reader(batch_size=70), processor=double, num_threads=threads)
        pipe(pipe(read, processor=double, num_threads=threads), Dataset(target).writer())
    session.run(stages)
    arrived = workspace.FetchBlob(target())
    np.testing.assert_array_equal(np.sort(arrived) if threads > 1 else arrived, 4 * values)
    assert devices.has_choice() or sum(calls) == 2 * count
