import numpy as np
import pytest

from jaxnet import core, schema, workspace
from jaxnet.errors import BuildError, RunError
from jaxnet.session import (
    CheckpointManager,
    Dataset,
    Job,
    JobRunner,
    LocalSession,
    MultiNodeCheckpointManager,
    ReaderWithLimit,
    Task,
    TaskGroup,
    WorkspaceType,
    control,
    epoch_limiter,
    final_output,
    net_printer,
    ops,
    pipe,
)


@pytest.fixture
def log():
    return []


def note(log, net, *items):
    """Adds an operator that logs a text, or the value of a blob."""
    blobs = [item for item in items if isinstance(item, core.BlobReference)]
    net.Python(lambda inputs, _: log.append(inputs[0].data.item() if blobs else items[0]))(
        blobs, []
    )
    return net


def test_loops_and_branches_follow_python(session, log):
    with Task() as task, ops.loop(4) as outer, ops.loop(outer.iter()) as inner:
        with ops.If(ops.EQ([inner.iter(), ops.Const(0)])) as branch:
            note(log, ops, "first")
        with branch.Elif(ops.LT([inner.iter(), ops.Const(2)])) as branch:
            note(log, ops, "second")
            ops.stop()
            note(log, ops, "never")
        with branch.Else():
            note(log, ops, inner.iter())
    session.run(task)
    assert log == ["first", "first", "second", "first", "second", 2]


def test_blocks_as_operators_keep_their_own_blobs(session):
    with Task() as task:
        x, odd = ops.Const(0), ops.Const(False)
        with ops.WhileNet():
            with ops.Condition():
                ops.LT([x, ops.Const(10)])
            with ops.IfNet(odd):
                local = ops.Const(5)
                ops.Add([x, local], x)
            with ops.Else():
                ops.Add([x, ops.Const(1)], x)
            ops.Not(odd, odd)
        result = final_output(x)
    session.run(task)
    assert result.fetch() == 12
    assert not workspace.HasBlob(local)


def test_set_up_surrounds_the_group_the_task_and_each_thread(session, log):
    blocks = ["local_exit", "task_exit", "task_instance_exit", "task_instance_init", "task_init"]
    with TaskGroup() as group, Task(num_instances=2):
        for name in [*blocks, "local_init"]:
            with getattr(ops, name)():
                note(log, ops, name)
    session.run(group)
    assert log[:3] == ["local_init", "task_init", "task_instance_init"]
    assert log[-3:] == ["task_instance_exit", "task_exit", "local_exit"] and len(log) == 8


def test_reports_run_once_more_at_the_end(session, log):
    with TaskGroup() as group, Task():
        with ops.task_reporter(interval_ms=10**6):
            note(log, ops, "task")
        with ops.local_reporter(interval_ms=10**6):
            note(log, ops, "group")
        note(log, ops, "work")
    session.run(group)
    assert log == ["work", "task", "group"]


@pytest.mark.parametrize("kind", [None, WorkspaceType.GLOBAL])
def test_a_private_task_keeps_only_its_outputs(session, kind):
    with TaskGroup(kind) as group, Task():
        scratch = ops.Const(2)
        result = final_output(ops.Mul([scratch, scratch]))
    with pytest.raises(RunError, match="no output yet"):
        result.fetch()
    session.run(group)
    assert result.fetch() == 4
    assert workspace.HasBlob(scratch) == (kind is not None)


def test_a_net_given_to_ops_is_left_as_it_was(session, log):
    net = note(log, core.Net("given"), "ran")
    with Task() as task, ops.loop(2):
        ops.net(net)
    session.run(task)
    assert log == ["ran", "ran"] and len(net.Proto().op) == 1


@pytest.mark.parametrize(
    ("loop", "start", "turns"),
    [("While", 2, 2), ("While", 0, 0), ("DoWhile", 0, 1), ("Until", 2, 0), ("DoUntil", 2, 1)],
)
def test_a_control_loop_starts_afresh_each_time(log, loop, start, turns):
    init, test, body = core.Net("init"), core.Net("test"), note(log, core.Net("body"), "turn")
    left = init.Const(start)
    test.AddExternalOutput(test.GT([left, test.Const(0)]))
    body.Sub([left, body.Const(1)], left)
    workspace.RunPlan(control.For("twice", [init, getattr(control, loop)("loop", test, body)], 2))
    assert len(log) == 2 * turns


def test_a_branch_that_changes_its_condition_does_not_start_the_other(log):
    branch = [note(log, core.Net("yes"), "yes"), control.BoolNet(("flag", False))]
    choice = control.If("if", "flag", branch, note(log, core.Net("no"), "no"))
    workspace.RunPlan(control.Do("all", control.BoolNet(("flag", True)), choice, choice))
    assert log == ["yes", "no"]


def test_a_plan_survives_its_message(log):
    net = note(log, core.Net("net"), "ran")
    step = core.execution_step("outer", [core.execution_step("inner", net, num_iter=2), net])
    workspace.RunPlan(core.Plan.create_from_proto(core.Plan(step).Proto()))
    assert len(log) == 3
    with pytest.raises(BuildError, match="can no longer change"):
        step.SetIter(2)


def test_printing_shows_the_structure_and_analysis_finds_mistakes():
    with TaskGroup(WorkspaceType.GLOBAL) as group:
        with Task(), ops.loop(3):
            ops.Const(1, "x")
        with Task():
            ops.Const(2, "x")
    text = net_printer.to_string(group, c2_syntax=False)
    assert "with parallel():" in text and "with loop():" in text and "x = GivenTensor" in text
    with pytest.raises(BuildError, match="several parallel steps: x"):
        net_printer.analyze(group)
    with Task() as task:
        ops.Relu("absent")
    with pytest.raises(BuildError, match="Blob undefined: absent"):
        net_printer.analyze(task)


def summing_job(log, epochs=None):
    with Job() as job:
        with job.init_group, Task():
            source = Dataset(schema.ConstRecord(ops, schema.Struct(("uid", np.arange(5)))))
            reader, total = source.reader(ops), ops.Const([0], "total")

        def add(record):
            note(log, ops, record.uid())
            ops.Add([total, record.uid()], total)

        limited = ReaderWithLimit(reader, 2)
        pipe(limited, processor=add)
        job.add_stop_condition(limited.data_finished())
        if epochs:
            epoch_limiter(job, epochs)
    return job


@pytest.mark.parametrize("several_nodes", [False, True])
def test_a_job_resumes_where_its_checkpoint_was_made(session, log, tmp_path, several_nodes):
    def manager():
        if several_nodes:
            return MultiNodeCheckpointManager(tmp_path, "minidb")
        return CheckpointManager(tmp_path, "local", "minidb")

    assert JobRunner(summing_job(log, epochs=2), manager()).train(session) == 2
    assert log == [0, 1, 2, 3]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["local.0", "local.1", "local.2"]

    job, other = summing_job(log), workspace.C.Workspace()
    assert JobRunner(job, manager(), resume_from_epoch=1).train(LocalSession(other)) == 3
    assert log[4:] == [2, 3, 4]
    np.testing.assert_array_equal(other.fetch_blob("total"), [10])

    runner = JobRunner(job, manager())
    assert runner.load_blobs_from_checkpoints(["total"], 1, session)
    assert workspace.FetchBlob("total") == 1
    assert not runner.load_blobs_from_checkpoints(["total"], 9, session)


def test_a_checkpoint_that_cannot_be_written_is_a_warning(session, log, tmp_path, caplog):
    (tmp_path / "file").touch()
    manager = CheckpointManager(tmp_path / "file", "local", "minidb")
    assert JobRunner(summing_job(log), manager).train(session) == 3
    assert "epoch 3 was not saved" in caplog.text
