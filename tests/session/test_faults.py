"""Whatever goes wrong, a run ends, raises the first error and leaves no thread behind."""

import signal
import threading

import numpy as np
import pytest

from jaxnet import core, workspace
from jaxnet.errors import OperatorError, RunError
from jaxnet.session import Queue, Task, TaskGroup, data_workers, ops, parallel_workers, pipe
from jaxnet.session.dataio import ReaderWithDelay

pytestmark = pytest.mark.timeout(120)


def calling(function):
    def processor(record):
        ops.Python(lambda inputs, _: function(inputs[0].data[0]))([record.uid()], [])
        return record

    return processor


def endless(data):
    return data.of(range(50)).random_reader(indices=fed(np.arange(50)), loop_over=True)


def fed(array):
    workspace.FeedBlob("fed", array)
    return core.BlobReference("fed")


def test_a_stage_that_raises_midway_ends_the_run_every_time(session, data):
    plan = {}

    def stage(number):
        def check(uid):
            if (number, uid) == plan["failure"]:
                raise ValueError(f"bad record {uid}") from KeyError("the cause")

        return calling(check)

    with TaskGroup() as stages:
        first = pipe(endless(data), processor=stage(0), capacity=2)
        second = pipe(first, processor=stage(1), capacity=2, num_runtime_threads=2)
        pipe(second, data.of([]), processor=stage(2))
    threads = threading.active_count()
    for turn in range(100):
        plan["failure"] = turn % 3, turn % 20
        with pytest.raises(Exception, match=f"bad record {turn % 20}") as caught:
            session.run(stages)
        assert any(isinstance(error, KeyError) for error in causes(caught.value))
        assert threading.active_count() == threads
        assert all(workspace.FetchBlob(queue.queue()).closed for queue in (first, second))


def causes(error):
    while error is not None:
        yield error
        error = error.__cause__


def test_a_bad_id_in_a_compiled_stage_is_raised_and_no_exit_block_runs(session, data):
    table, exits = fed(np.ones((3, 2), np.float32)), []

    def look_up(record):
        with ops.task_exit():
            ops.Python(lambda *_: exits.append(1))([], [])
        ops.Gather([table, record.uid()])

    with TaskGroup() as stages:
        pipe(pipe(data.of(range(500)), capacity=1), processor=look_up)
    with pytest.raises(OperatorError, match=r"(?s)out of range.*test_faults.py.*is 3"):
        session.run(stages)
    assert not exits


def test_ctrl_c_stops_stages_that_wait_sleep_and_spin(session, data):
    def interrupt(uid):
        if uid == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with TaskGroup() as stages:
        pipe(data.of(range(9)), data.of([]), processor=calling(interrupt))
        pipe(Queue(1, data.fields), data.of([]))
        pipe(ReaderWithDelay(data.of([1]), 3600), data.of([]))
        with Task(), ops.loop():
            ops.stop_if(ops.Const(False))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            session.run(stages)
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_queue_that_nothing_reads_is_an_error_and_not_a_hang(session, data):
    with TaskGroup() as stages:
        pipe(data.of(range(9)), capacity=2)
    with pytest.raises(OperatorError, match="no stage reads it"):
        session.run(stages)


def test_a_failing_report_stops_its_task(session):
    with Task() as task:
        with ops.task_reporter(interval_ms=1):
            ops.Assert(ops.Const(False), [], error_msg="reported")
        ops.Delay([], [], seconds=3600.0)
    with pytest.raises(RunError, match="reported"):
        session.run(task)


def test_a_stop_blob_must_be_one_bool():
    net = core.Net("net")
    step = core.execution_step("loop", net, should_stop_blob=net.Const([1.0, 2.0]))
    with pytest.raises(RunError, match=r"(?s)one bool.*step 'loop'"):
        workspace.RunPlan(step)


def test_fetchers_fill_batches_in_order_and_their_error_reaches_the_net():
    chunks = iter([np.arange(0, 3), np.arange(3, 4), np.arange(4, 13)])
    may_fail = threading.Event()

    def fetch(worker, batch_size):
        chunk = next(chunks, None)
        if chunk is None and may_fail.wait():
            raise OSError("the disk is gone")
        return [chunk]

    net = core.Net("net")
    coordinator = data_workers.init_data_input_workers(net, ["x"], fetch, 4, num_worker_threads=1)
    coordinator.start()
    for start in (0, 4, 8):
        workspace.RunNetOnce(net)
        assert workspace.FetchBlob("x").tolist() == list(range(start, start + 4))
    may_fail.set()
    with pytest.raises(RunError, match="the disk is gone"):
        workspace.RunNetOnce(net)
    assert not coordinator.stop()


def test_workers_that_wait_on_a_full_queue_can_be_stopped():
    workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "queue"))
    put = core.CreateOperator("EnqueueBlobs", ["queue", fed(np.ones(1))], [])
    take = core.CreateOperator("DequeueBlobs", "queue", "x")
    coordinator = parallel_workers.init_workers(lambda _: workspace.RunOperatorOnce(put))
    coordinator.start()
    workspace.RunOperatorOnce(take)
    assert coordinator.stop()
    assert not workspace.FetchBlob("queue").closed
