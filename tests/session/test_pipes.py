import numpy as np
import pytest

from jaxnet import core, engine, schema, workspace
from jaxnet.errors import BuildError, DataError
from jaxnet.session import (
    CompositeReader,
    Dataset,
    LocalSession,
    Queue,
    ReaderWithLimit,
    ReaderWithTimeLimit,
    TaskGroup,
    TextFileReader,
    WorkspaceType,
    final_output,
    ops,
    pipe,
)
from jaxnet.session.cached_reader import CachedReader
from jaxnet.session.dataio import CountUntil, ReaderWithDelay
from jaxnet.session.db_file_reader import DBFileReader
from jaxnet.session.record_queue import RecordQueue


def test_a_dataset_is_piped_through_two_processors_into_another():
    values = schema.Struct(("item", np.array([5, 2**40, 7])), ("price", np.array([1.5, 2.0, 4.0])))
    init = core.Net("init")
    source = schema.NewRecord(init, values)
    target = schema.InitEmptyRecord(init, values.clone_schema())

    def double_item(record):
        net = core.Net("double")
        return [net], schema.from_blob_list(record, [net.Add([record.item()] * 2), record.price()])

    def square_price(record):
        net = core.Net("square")
        return [net], schema.from_blob_list(record, [record.item(), net.Mul([record.price()] * 2)])

    with TaskGroup() as stages:
        doubled = pipe(Dataset(source).reader(), processor=double_item)
        pipe(pipe(doubled, processor=square_price), Dataset(target).writer())

    own = workspace.C.Workspace()
    schema.FeedRecord(source, values, own)
    with LocalSession(own) as session:
        session.run(init)
        session.run(stages)
    result = schema.FetchRecord(target, own)
    assert result.item().tolist() == [10, 2**41, 14]
    assert result.price().tolist() == [2.25, 4.0, 16.0]
    assert not workspace.Blobs()


def copy_ids(record):
    """Names its blob, so that every thread gets the same name."""
    ids = ops.Copy(record.ids.items(), "copied")
    return schema.from_blob_list(record, [record.uid(), record.ids.lengths(), ids])


@pytest.mark.parametrize("threads", [{}, {"num_threads": 3}, {"num_runtime_threads": 3}])
@pytest.mark.parametrize("count", [0, 1000])
def test_no_record_is_lost_repeated_or_torn(session, data, threads, count):
    source, target = data.of(range(count)), data.of([])
    with TaskGroup() as stages:
        read = pipe(source.reader(batch_size=8), Queue(2, num_dequeue_records=2), **threads)
        pipe(pipe(read, processor=copy_ids, capacity=1, **threads), target, **threads)
    session.run(stages)
    uids = data.uids(target)
    assert (sorted(uids) if threads else uids) == list(range(count))


def test_batches_of_many_lengths_share_a_few_programs(session, data):
    source, target = data.of(np.random.default_rng(0).integers(99, size=20_000)), data.of([])

    def add_ids(record):
        ids = ops.Max([record.ids.items(), ops.Negative(record.ids.items())])
        return schema.from_blob_list(record, [record.uid(), record.ids.lengths(), ids])

    with TaskGroup() as stages:
        pipe(source.reader(batch_size=200), target, processor=add_ids)
    before = engine.compilations()
    session.run(stages)
    assert engine.compilations() - before <= 6
    assert data.uids(target) == data.uids(source)


def test_a_queue_stays_open_until_its_last_writer_and_reader_end(session, data):
    queue, few, rest = Queue(1), data.of([]), data.of([])
    with TaskGroup() as stages:
        pipe(data.of([0]), queue)
        pipe(data.of(range(1, 200)), queue)
        pipe(ReaderWithLimit(queue.reader(), 1), few)
        pipe(queue, rest)
    session.run(stages)
    assert sorted(data.uids(few) + data.uids(rest)) == list(range(200))


def test_one_group_may_read_what_an_earlier_one_queued(session, data):
    target = data.of([])
    with TaskGroup() as filling:
        queue = pipe(data.of(range(5)))
    with TaskGroup() as draining:
        pipe(queue, target)
    session.run(filling)
    session.run(draining)
    assert data.uids(target) == list(range(5))


def test_a_group_can_run_again(session, data):
    target = data.of([])
    with TaskGroup(WorkspaceType.GLOBAL) as stages:
        pipe(pipe(data.of([1, 2])), target)
    session.run(stages)
    session.run(stages)
    assert data.uids(target) == [1, 2, 1, 2]


@pytest.mark.parametrize(("limit", "finished"), [(0, False), (3, False), (50, True), (None, True)])
def test_a_limit_ends_the_stages_before_it(session, data, limit, finished):
    target = data.of([])
    with TaskGroup(WorkspaceType.GLOBAL) as stages:
        reader = ReaderWithLimit(pipe(data.of(range(20)), capacity=1).reader(), limit)
        pipe(reader, target)
    session.run(stages)
    assert data.uids(target) == list(range(20))[:limit]
    assert workspace.FetchBlob(reader.data_finished()) == finished


def test_a_time_limit_ends_an_endless_reader(session, data):
    endless = data.of([1]).random_reader(loop_over=True)
    with TaskGroup(WorkspaceType.GLOBAL) as stages:
        reader = ReaderWithTimeLimit(ReaderWithDelay(endless, 0.01), 0.05)
        pipe(reader, data.of([]))
    session.run(stages)
    assert not workspace.FetchBlob(reader.data_finished())


def test_a_processor_is_not_run_after_the_end_of_a_wrapped_reader(session, data):
    seen = []

    def note(record):
        ops.Python(lambda inputs, _: seen.append(inputs[0].data.tolist()))([record.uid()], [])
        return record

    with TaskGroup() as stages:
        pipe(ReaderWithLimit(pipe(data.of([4, 5]), processor=note, num_threads=0), 9), data.of([]))
    session.run(stages)
    assert seen == [[4], [5]]


@pytest.mark.parametrize("by_ops", [False, True])
def test_a_processor_can_end_its_stage(session, data, by_ops):
    def until_three(record):
        reached = ops.GE([record.uid(), ops.Const(3)])
        if by_ops:
            ops.stop_if(reached)
        return record if by_ops else (record, reached)

    target = data.of([])
    with TaskGroup() as stages:
        pipe(pipe(data.of(range(500)), capacity=1), target, processor=until_three)
    session.run(stages)
    assert data.uids(target) == [0, 1, 2]


def test_a_net_with_records_is_a_processor(session, data):
    net, target = core.Net("copy"), data.of([])
    given = net.set_input_record(data.fields)
    net.set_output_record(schema.from_blob_list(given, map(net.Copy, given.field_blobs())))
    with TaskGroup() as stages:
        pipe(data.of(range(8)).reader(batch_size=4), target, num_threads=2, processor=net)
    session.run(stages)
    assert sorted(data.uids(target)) == list(range(8))


def test_a_processor_can_set_up_and_report_a_total(session):
    totals = []

    def add_up(record):
        with ops.task_init():
            total = ops.Const(0)
        ops.Add([total, record.iter()], total)
        totals.append(final_output(total))

    with TaskGroup() as stages:
        pipe(CountUntil(100), processor=add_up, num_runtime_threads=4)
    session.run(stages)
    assert totals[0].fetch() == sum(range(100))


def test_composite_batches_stay_paired_among_threads(session, data):
    init, target = core.Net("init"), Dataset(schema.Struct(("a", data.fields), ("b", data.fields)))
    target.init_empty(init)
    with TaskGroup() as stages:
        slow = ReaderWithDelay(data.of(range(70)), 1e-4)
        pipe(CompositeReader("ab", [data.of(range(60)), slow]), target, num_runtime_threads=4)
    session.run(init)
    session.run(stages)
    first, second = map(data.uids, target.content())
    assert first == second and sorted(first) == list(range(60))


def test_columns_are_written_by_name(session, data):
    target = data.of([])
    with TaskGroup() as stages:
        pipe(data.of(range(5)), target, processor=lambda record: record["ids", "uid"])
        with pytest.raises(BuildError, match="the columns to write"):
            pipe(data.of([]), target, processor=lambda record: record.ids, group=TaskGroup())
    session.run(stages)
    assert data.uids(target) == list(range(5))


def test_a_cache_is_built_once_and_read_back(session, data, tmp_path):
    path = tmp_path / "cache"
    for count in (5, 9):
        cached = CachedReader(data.of(range(count)).reader(), path, batch_size=2)
        session.run(cached.build_cache_step())
    for reader in (cached, DBFileReader(path, "minidb")):
        target = data.of([])
        with TaskGroup() as stages:
            pipe(reader, target)
        session.run(stages)
        assert data.uids(target) == list(range(5))


def test_a_record_queue_serves_a_plan_written_by_hand(data):
    init, target = core.Net("init"), data.of([])
    source = data.of(range(30)).reader(init)
    reader, filling, closing, _ = RecordQueue(data.fields, num_threads=3).build(source)
    draining, record = reader.execution_step()
    write = core.Net("write")
    target.writer().write_record(write, record)
    both = core.execution_step(
        "both", [[filling, closing], draining.AddNet(write)], concurrent_substeps=True
    )
    workspace.RunPlan(core.execution_step("all", [init, both]))
    assert sorted(data.uids(target)) == list(range(30))


def read_text(session, path, passes):
    fields, init = schema.Struct(("name", str), ("id", np.int64)), core.Net("init")
    target = Dataset(fields)
    target.init_empty(init)
    with TaskGroup() as stages:
        pipe(TextFileReader(init, path, fields, num_passes=passes, batch_size=2), target)
    session.run(init)
    session.run(stages)
    return list(zip(*schema.FetchRecord(target.content()).field_blobs()))


@pytest.mark.parametrize(("ending", "passes"), [("", 1), ("", 2), ("\r\n", 2)])
def test_text_files_keep_wide_ids(session, tmp_path, ending, passes):
    (tmp_path / "rows").write_bytes(f"a b\t9007199254740993\n\t2\né\t3{ending}".encode())
    expected = [("a b", 9007199254740993), ("", 2), ("é", 3)] * passes
    assert read_text(session, tmp_path / "rows", passes) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("a\t1\nb", "line 2 of .*rows must have 2"), ("a\tx", "field 2 on line 1")],
)
def test_a_bad_line_is_named(session, tmp_path, text, message):
    (tmp_path / "rows").write_text(text)
    with pytest.raises(DataError, match=message):
        read_text(session, tmp_path / "rows", 1)
