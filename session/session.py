"""Sessions run nets, steps, tasks and task groups, and make the tasks' outputs fetchable."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from jaxnet import core, workspace
from jaxnet.errors import BuildError, RunError
from jaxnet.session.outputs import TaskOutput, TaskOutputList
from jaxnet.session.setups import as_list
from jaxnet.session.task import Task, TaskGroup, WorkspaceType, group_step, task_step

__all__ = ["CompiledRunnable", "LocalSession", "Session"]


@dataclasses.dataclass(frozen=True)
class CompiledRunnable:
    """A plan and its outputs, which any session can run, any number of times."""

    plan: core.Plan
    outputs: TaskOutputList


def _step_and_outputs(runnable: Any, kind: str | None) -> tuple[core.ExecutionStep, TaskOutputList]:
    if isinstance(runnable, TaskGroup):
        task = runnable.to_task(default_type=kind)
        return task.get_step(), task.output_list()
    if isinstance(runnable, Task):
        step, outputs = runnable.get_step(), runnable.output_list()
        kind = runnable.workspace_type() or kind or (runnable.group and WorkspaceType.PRIVATE)
    else:
        body = core.to_execution_step(
            runnable.Steps() if isinstance(runnable, core.Plan) else runnable
        )
        step, outputs = task_step(body, runnable, body.Name()), TaskOutputList()
    return group_step([(step, kind)], [], runnable, "local"), outputs


class Session:
    """What all sessions share. A subclass says where a plan runs, in `_run_compiled`."""

    def __init__(self) -> None:
        self._is_open = True

    def is_open(self) -> bool:
        return self._is_open

    def close(self) -> None:
        self._is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    @classmethod
    def compile(
        cls,
        runnable: Any,
        workspace_type: str | None = None,
        setup_net_list: Sequence[core.Net] | None = None,
    ) -> CompiledRunnable:
        """The plan for a net, step, plan, task or task group; see `run`."""
        if isinstance(runnable, CompiledRunnable):
            if workspace_type or setup_net_list:
                raise BuildError("what is compiled can take no workspace_type or setup_net_list")
            return runnable
        step, outputs = _step_and_outputs(runnable, workspace_type)
        plan = core.Plan("session")
        plan.AddStep(as_list(setup_net_list))
        plan.AddStep(step)
        return CompiledRunnable(plan, outputs)

    def run(
        self,
        runnable: Any,
        workspace_type: str | None = None,
        setup_net_list: Sequence[core.Net] | None = None,
    ) -> None:
        """Runs it to the end. If a part fails, the rest is stopped and its error is raised.

        Unless `workspace_type` says otherwise, the tasks of a group are private and anything else
        is global. The nets of `setup_net_list` run first.
        """
        if not self._is_open:
            raise RunError("the session is closed")
        self._run_compiled(self.compile(runnable, workspace_type, setup_net_list))

    def fetch_output(self, output: TaskOutput) -> Any:
        return output.fetch()

    def _run_compiled(self, compiled: CompiledRunnable) -> None:
        raise NotImplementedError("use a LocalSession")


class LocalSession(Session):
    """Runs everything in this process, in `ws` or else in the current workspace."""

    def __init__(self, ws: Any = None) -> None:
        super().__init__()
        self._ws = workspace.C.Workspace.current if ws is None else ws

    def _run_compiled(self, compiled: CompiledRunnable) -> None:
        blobs = [core.BlobReference(name) for name in compiled.outputs.names()]
        for blob in blobs:  # a private task writes here only the blobs that exist here
            self._ws.create_blob(str(blob))
        with workspace.WorkspaceGuard(self._ws):
            self._ws.run(compiled.plan)
        compiled.outputs.set_values(blobs, lambda blob: self._ws.fetch_blob(str(blob)))
