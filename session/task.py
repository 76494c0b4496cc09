"""Tasks, which are steps with set-up and outputs, and groups of tasks that run side by side."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from jaxnet import core
from jaxnet.core.context import Managed
from jaxnet.errors import BuildError
from jaxnet.session.builders import NetBuilder
from jaxnet.session.nodes import Cluster, Node, node_name
from jaxnet.session.outputs import TaskOutput, TaskOutputList
from jaxnet.session.setups import (
    SetupNets,
    add_setup_steps,
    as_list,
    claimed,
    get_setup_nets,
    with_setups,
)

__all__ = [
    "Cluster",
    "Node",
    "SetupNets",
    "Task",
    "TaskGroup",
    "TaskOutput",
    "TaskOutputList",
    "WorkspaceType",
    "add_setup_steps",
    "final_output",
    "get_setup_nets",
]


class WorkspaceType:
    """Whether the blobs that a task creates are dropped at its end, or stay in the session."""

    PRIVATE = "private"
    GLOBAL = "global"


def _checked(workspace_type: str | None) -> str | None:
    if workspace_type not in (None, WorkspaceType.PRIVATE, WorkspaceType.GLOBAL):
        raise BuildError("workspace_type must be a WorkspaceType", got=repr(workspace_type))
    return workspace_type


class Task(Managed):
    """A step, given as `step` or written with `ops` inside `with Task():`.

    It joins the current `TaskGroup`. It can read and write the session's blobs; of those it
    creates, a private task keeps only its outputs. With `num_instances` it runs in that many
    threads, each with blobs of its own.
    """

    TASK_SETUP = "task_setup"
    TASK_INSTANCE_SETUP = "task_instance_setup"
    REPORT_STEP = "report_step"

    def __init__(
        self,
        step: Any = None,
        outputs: Any = None,
        workspace_type: str | None = None,
        group: TaskGroup | None = None,
        node: Any = None,
        name: str | None = None,
        num_instances: int | None = None,
    ) -> None:
        self.node = node_name(node)
        self.group = TaskGroup.current(group, required=False)
        if name is None:
            name = step.Name() if isinstance(step, core.ExecutionStep) else "task"
        self.name = f"{self.node}/{name}"
        self._workspace_type = _checked(workspace_type)
        self._num_instances = num_instances or 1
        self._outputs: list[TaskOutput] = []
        self._step: core.ExecutionStep | None = None
        self._whole_step: core.ExecutionStep | None = None
        if self.group is not None:
            self.name = self.group._unused_name(self.name)
            self.group.add(self)
        if step is not None:
            self.set_step(step)
        if outputs is not None:
            self.add_outputs(outputs)

    def __enter__(self) -> Self:
        self._check_open()
        if self._step is not None:
            raise BuildError(f"the task '{self.name}' already has a step")
        self._builder = NetBuilder(_fullname=self.name).__enter__()
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._builder.__exit__(*exception)
        if exception[0] is None:
            self.set_step(self._builder)

    def _check_open(self) -> None:
        if self._whole_step is not None:
            raise BuildError(f"the task '{self.name}' has been compiled, and can no longer change")

    def workspace_type(self) -> str | None:
        return self._workspace_type

    def set_step(self, step: Any) -> None:
        self._check_open()
        self._step = core.to_execution_step(step)

    def add_output(self, output: Any) -> TaskOutput:
        self._check_open()
        self._outputs.append(output if isinstance(output, TaskOutput) else TaskOutput(output))
        return self._outputs[-1]

    def add_outputs(self, outputs: Any) -> Any:
        if isinstance(outputs, list | tuple):
            return [self.add_output(output) for output in outputs]
        return self.add_output(outputs)

    def outputs(self) -> list[TaskOutput]:
        return self._outputs

    def output_list(self) -> TaskOutputList:
        return TaskOutputList(self._outputs)

    def get_step(self) -> core.ExecutionStep:
        """The step with its set-up. A task without outputs gets one, which marks its end."""
        if self._whole_step is None:
            body = self._step or core.execution_step(self.name, [])
            step = task_step(body, self, self.name, self._num_instances)
            if not self._outputs:
                last = core.Net(f"{self.name}:output")
                self.add_output(last.ConstantFill([], 1, dtype=core.DataType.INT32, value=0))
                step = core.execution_step(self.name, [step, last])
            self._whole_step = step
        return self._whole_step

    def __repr__(self) -> str:
        return f"Task(name={self.name}, node={self.node}, outputs={self._outputs})"


def task_step(
    body: core.ExecutionStep, owner: Any, name: str, instances: int = 1
) -> core.ExecutionStep:
    """`body` with the reports, and the set-up for each thread and for all, that its nets carry."""
    if reports := claimed(Task.REPORT_STEP, [body], owner):
        body = core.execution_step(f"{name}:body", [body, *reports])
    step = with_setups(Task.TASK_INSTANCE_SETUP, body, owner, f"{name}:instance")
    if instances > 1:
        step = core.execution_step(f"{name}:instance", step, create_workspace=True)
        step = core.execution_step(f"{name}:parallel", step, num_concurrent_instances=instances)
    return with_setups(Task.TASK_SETUP, step, owner, name)


def group_step(
    steps: Sequence[tuple[core.ExecutionStep, str | None]],
    reports: Iterable[Any],
    owner: Any,
    name: str,
) -> core.ExecutionStep:
    """Runs steps side by side, each in its type of workspace, within their common set-up."""
    placed = [
        core.execution_step(step.Name(), step, create_workspace=kind == WorkspaceType.PRIVATE)
        for step, kind in steps
    ]
    body = core.execution_step(f"{name}:body", [*placed, *reports], concurrent_substeps=True)
    return with_setups(TaskGroup.LOCAL_SETUP, body, owner, name)


def final_output(blob_or_record: Any) -> TaskOutput:
    """Keeps a blob or record of the current task, to be fetched after the run."""
    return Task.current().add_output(blob_or_record)


class TaskGroup(Managed):
    """Tasks that run side by side. Those made inside `with TaskGroup():` join it."""

    LOCAL_SETUP = "local_setup"

    def __init__(self, workspace_type: str | None = None) -> None:
        self._workspace_type = _checked(workspace_type)
        self._tasks: list[Task] = []
        self._reports: list[tuple[str, Any, int]] = []
        self._remote_nets: list[core.Net] = []
        self._already_used = False

    def _unused_name(self, wanted: str) -> str:
        taken = {task.name for task in self._tasks}
        names = (f"{wanted}:{n}" if n else wanted for n in itertools.count())
        return next(name for name in names if name not in taken)

    def add(self, task: Task) -> None:
        if self._already_used:
            raise BuildError("the task group has been compiled, and can take no more tasks")
        if task._workspace_type is None:
            task._workspace_type = self._workspace_type
        task.group = self
        if task not in self._tasks:
            self._tasks.append(task)

    def tasks(self) -> list[Task]:
        return list(self._tasks)

    def num_registered_tasks(self) -> int:
        return len(self._tasks)

    def used_nodes(self) -> list[str]:
        return list(dict.fromkeys(task.node for task in self._tasks))

    def workspace_type(self) -> str | None:
        return self._workspace_type

    def add_remote_net(self, net: core.Net) -> None:
        self._remote_nets.append(net)

    def remote_nets(self) -> list[core.Net]:
        return self._remote_nets

    def report_step(self, step: Any = None, node: Any = None, interval_ms: int = 1000) -> None:
        """Runs `step` at intervals while the node's tasks run, and once at their end."""
        self._reports.append((node_name(node), as_list(step), interval_ms))

    def report_net(self, net: Any = None, node: Any = None, report_interval: int = 5) -> core.Net:
        """As `report_step`, in seconds. Returns the net, a new one by default, to be filled."""
        net = core.Net(f"{node_name(node)}/reporter") if net is None else net
        self.report_step(net, node, 1000 * report_interval)
        return net

    def _merged(self, name: str, includes: Callable[[str], bool], default_type: str) -> Task:
        self._already_used = True
        tasks = [task for task in self._tasks if includes(task.node)]
        steps = [(task.get_step(), task.workspace_type() or default_type) for task in tasks]
        reports = [
            core.execution_step("report", step, run_every_ms=interval)
            for node, step, interval in self._reports
            if includes(node)
        ]
        outputs = [output for task in tasks for output in task.outputs()]
        merged = Task(None, outputs, WorkspaceType.GLOBAL, TaskGroup(), name, "grouped_by_node")
        merged._whole_step = group_step(steps, reports, self, name)
        return merged

    def tasks_by_node(self, node_remap: Callable[[str], str] | None = None) -> TaskGroup:
        """A group with one task for each node, after renaming the nodes by `node_remap`."""
        rename, group = node_remap or str, TaskGroup()
        for node in dict.fromkeys(map(rename, self.used_nodes())):
            nodes = {old for old in self.used_nodes() if rename(old) == node}
            group.add(self._merged(node, nodes.__contains__, WorkspaceType.PRIVATE))
        return group

    def to_task(self, node: Any = None, default_type: str | None = None) -> Task:
        """One task that runs them all. Tasks of no stated workspace type get `default_type`."""
        return self._merged(node_name(node), lambda _: True, default_type or WorkspaceType.PRIVATE)

    def to_step(self) -> core.ExecutionStep:
        return self.to_task().get_step()

    def __repr__(self) -> str:
        return (
            f"TaskGroup(tasks={self._tasks}, workspace_type={self._workspace_type}, "
            f"remote_nets={self._remote_nets})"
        )
