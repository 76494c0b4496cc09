"""Finds, without running anything, blobs that are read too early or created twice."""

from __future__ import annotations

from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.session.checkpoint import Job
from jaxnet.session.task import Task, TaskGroup

_PROVIDED = "distributed_ctx_init"  # the runtime of a cluster creates blobs with this prefix


def analyze(obj: Any) -> None:
    """Raises if a net, step, task, group or job reads a blob that no part of it has written, or if
    two of its parts that run side by side create the same blob."""
    _after(obj, set())


def _after(obj: Any, before: set[str]) -> set[str]:
    """The blobs that exist once `obj` has run."""
    if isinstance(obj, Job):
        for group in obj.groups().values():
            before = _after(group, before)
        return before
    if isinstance(obj, TaskGroup | Task):
        task = obj.to_task() if isinstance(obj, TaskGroup) else obj
        return _after(task.get_step(), before) | set(map(str, task.output_list().names()))
    if isinstance(obj, core.Net):
        defined = set(before)
        for op in obj.Proto().op:
            _need(op.input, defined)
            defined.update(op.output)
        return defined
    return _after_step(
        core.to_execution_step(obj.Steps() if isinstance(obj, core.Plan) else obj), before
    )


def _need(names: Any, defined: set[str]) -> None:
    for name in names:
        if name and name not in defined and not name.startswith(_PROVIDED):
            raise BuildError(f"Blob undefined: {name}")


def _after_step(step: core.ExecutionStep, before: set[str]) -> set[str]:
    proto, defined = step.Proto(), before
    substeps = [substep for substep in step.Substeps() if not substep.Proto().run_every_ms]
    if proto.concurrent_substeps and substeps:
        for substep in substeps:
            created = _after(substep, before) - before
            if twice := sorted(created & defined):
                raise BuildError(f"Blobs created by several parallel steps: {', '.join(twice)}")
            defined = defined | created
    else:
        for part in substeps or map(step.get_net, proto.network):
            defined = _after(part, defined)
    _need([proto.should_stop_blob], defined)
    reports: list[Any] = [substep for substep in step.Substeps() if substep not in substeps]
    for report in [*reports, *map(step.get_net, filter(None, [proto.report_net]))]:
        _after(report, defined)
    return before if proto.create_workspace else defined
