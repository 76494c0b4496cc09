import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxnet import core, schema, workspace
from jaxnet.errors import OperatorError
from jaxnet.session import Dataset

NESTED = schema.Struct(("visits", schema.List(schema.List(np.int64))))


def run(op_type, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(op_type, inputs, outputs, **arguments))
    return [workspace.FetchBlob(name) for name in outputs]


def feed(**blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name, np.array(value))


def batches(make_reader):
    init, net = core.Net("init"), core.Net("read")
    ended, record = make_reader(init).read_record(net)
    workspace.RunNetOnce(init)
    workspace.CreateNet(net)
    while workspace.RunNet(net) and not workspace.FetchBlob(ended):
        yield record


def flattened(records):
    visits = [visit for record in records for visit in record]
    return [[*map(len, records)], [*map(len, visits)], [i for visit in visits for i in visit]]


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.lists(st.lists(st.integers(0, 2**62), max_size=3), max_size=3), max_size=7),
    st.integers(1, 4),
)
def test_nested_lists_are_cut_at_whole_records(records, size):
    blobs = schema.NewRecord(core.Net("names"), NESTED)
    schema.FeedRecord(blobs, flattened(records))
    workspace.FeedBlob("order", np.arange(len(records))[::-1])

    def backwards(init):
        reader = Dataset(blobs).random_reader(init, "order", batch_size=size)
        reader.computeoffset(init)
        return reader

    def forwards(init):
        return Dataset(blobs).reader(init, batch_size=size)

    for make, order in [(forwards, records), (backwards, records[::-1])]:
        got = [[c.tolist() for c in schema.FetchRecord(b).field_blobs()] for b in batches(make)]
        assert got == [flattened(order[at : at + size]) for at in range(0, len(order), size)]


def test_a_short_last_batch_can_be_dropped_or_trimmed(data):
    dataset, net = data.of(range(7)), core.Net("trim")
    full = batches(lambda init: dataset.reader(init, batch_size=3, enforce_batch_size=True))
    assert [data.uids(batch) for batch in full] == [[0, 1, 2], [3, 4, 5]]
    dataset.trim(net, 5)
    workspace.RunNetOnce(net)
    assert data.uids(dataset) == [0, 1, 2, 3, 4]


def test_sorting_puts_lists_of_like_length_in_a_batch(data):
    def sorting(init):
        reader = data.of(range(40)).random_reader(init, batch_size=5)
        reader.sort_and_shuffle(init, "ids:lengths", batch_size=5)
        reader.computeoffset(init)
        return reader

    groups = np.array([data.uids(batch) for batch in batches(sorting)])
    assert sorted(groups.flat) == list(range(40))
    assert (groups % 4 == groups[:, :1] % 4).all()
    assert (np.diff(groups[:, 0] % 4) < 0).any()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([[1, 2], [1, 1], [5, 6, 7]], "does not add up"),
        ([[1, 2], [2, 2], [5, 6, 7]], "does not add up"),
        ([[1, 2], [-1, 2], [5]], "vector of counts"),
        ([[1], [1, 0], [5]], "as many rows"),
    ],
)
def test_broken_records_are_neither_read_nor_appended(data, columns, message):
    broken, target, net = data.of([]), data.of([3]), core.Net("append")
    schema.FeedRecord(broken.content(), columns)
    with pytest.raises(OperatorError, match=message):
        list(batches(lambda init: broken.reader(init, batch_size=2)))
    target.writer().write_record(net, broken.content())
    with pytest.raises(OperatorError, match=message):
        workspace.RunNetOnce(net)
    assert data.uids(target) == [3]


def test_blobs_that_share_rows_grow_apart(ws):
    feed(a=[1], two=[2], three=[3], real=[0.5])
    run("Append", ["a", "two"], ["a"])
    ws.store.put("b", ws.store.get("a"))
    assert run("Append", ["a", "two"], ["a"])[0].tolist() == [1, 2, 2]
    assert run("Append", ["b", "three"], ["b"])[0].tolist() == [1, 2, 3]
    with pytest.raises(OperatorError, match=r"int64.* and float64"):
        run("Append", ["a", "real"], ["a"])
    assert workspace.FetchBlob("a").tolist() == [1, 2, 2]


def test_appending_seldom_moves_the_rows(ws):
    feed(rows=[0], more=[1])
    moves = 0
    for _ in range(500):
        before = ws.store.get("rows")
        run("Append", ["rows", "more"], ["rows"])
        moves += not np.shares_memory(before, ws.store.get("rows"))
    assert moves < 10 and workspace.FetchBlob("rows").sum() == 500


def test_a_cursor_is_saved_with_its_position():
    feed(x=[4, 5, 6])
    run("CreateTreeCursor", [], ["cursor"], fields=["a name"])
    run("ReadNextBatch", ["cursor", "x"], ["y"], batch_size=2)
    workspace.DeserializeBlob("twin", workspace.SerializeBlob("cursor"))
    assert run("ReadNextBatch", ["twin", "x"], ["y"])[0].tolist() == [6]


def test_packed_records_move_as_rows(data):
    source, fields = data.of(range(6)).content(), data.fields.field_names()
    feed(rows=[3, 0, 5])
    run("PackRecords", source.field_blobs(), ["packed"], fields=fields)
    run("Gather", ["packed", "rows"], ["chosen"])
    run("UnPackRecords", ["chosen"], source.field_blobs(), fields=fields)
    assert data.uids(source) == [3, 0, 5]


@pytest.mark.parametrize("sizes", [[2, 1], [3, 3, 3], [1, 9], [0, 5, 5, 1]])
def test_a_window_holds_the_latest_rows(sizes):
    feed(window=[], position=0, visited=0)
    run("CreateMutex", [], ["mutex"])
    for batch in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]):
        feed(batch=batch)
        inputs = ["window", "position", "batch", "mutex", "visited"]
        window, position, visited = run(
            "LastNWindowCollector", inputs, inputs[:2] + inputs[4:], num_to_collect=5
        )
    assert np.roll(window, -position).tolist() == list(range(sum(sizes)))[-5:]
    assert visited == sum(sizes)


def test_a_reservoir_samples_early_and_late_rows_alike():
    feed(sample=[], visited=0)
    run("CreateMutex", [], ["mutex"])
    for seed, batch in enumerate(np.arange(20_000).reshape(10, -1)):
        feed(batch=batch)
        option = core.DeviceOption(0, random_seed=seed)
        inputs = ["sample", "visited", "batch", "mutex"]
        sample, _ = run(
            "ReservoirSampling", inputs, inputs[:2], num_to_collect=2000, device_option=option
        )
    assert len(set(sample)) == 2000
    np.testing.assert_allclose(np.bincount(sample // 5000), 500, rtol=0.15)


def test_a_reservoir_holds_each_id_once():
    feed(sample=[], visited=0, owners=np.zeros(0, np.int64), ids=[7, 8, 7, 9])
    run("CreateMutex", [], ["mutex"])
    run("CreateMap", [], ["slots"], key_dtype=core.DataType.INT64)
    state = ["sample", "visited", "slots", "owners"]
    for _ in range(2):
        inputs = [*state[:2], "ids", "mutex", "ids", *state[2:]]
        sample, visited, slots, owners = run("ReservoirSampling", inputs, state, num_to_collect=5)
    assert sample.tolist() == owners.tolist() == [7, 8, 9]
    assert visited == 3 and slots == {7: 0, 8: 1, 9: 2}


def test_a_closed_queue_gives_what_it_holds_and_takes_no_more():
    feed(x=[1])
    run("CreateBlobsQueue", [], ["queue"], capacity=5)
    with pytest.raises(OperatorError, match="stayed empty"):
        run("DequeueBlobs", ["queue"], ["y"], timeout_secs=0.01)
    assert run("SafeEnqueueBlobs", ["queue", "x"], ["x", "closed"]) == [[1], False]
    run("CloseBlobsQueue", ["queue"], [])
    assert run("SafeEnqueueBlobs", ["queue", "x"], ["x", "closed"]) == [[1], True]
    assert run("SafeDequeueBlobs", ["queue"], ["y", "closed"]) == [[1], False]
    assert run("SafeDequeueBlobs", ["queue"], ["y", "closed"]) == [[1], True]


def test_a_rebatching_queue_regroups_rows():
    feed(row=9, rows=[1, 2, 3])
    run("CreateRebatchingQueue", [], ["queue"], capacity=5)
    run("EnqueueRebatchingQueue", ["queue", "row"], [])
    run("EnqueueRebatchingQueue", ["queue", "rows"], [], enqueue_batch=True)
    run("CloseRebatchingQueue", ["queue"], [])
    for expected in ([9, 1, 2], [3]):
        assert (
            run("DequeueRebatchingQueue", ["queue"], ["y"], num_elements=3)[0].tolist() == expected
        )
