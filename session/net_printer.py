"""Shows nets, steps, tasks and jobs as Python-like text, and checks how they use blobs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxnet import core
from jaxnet.engine import arguments_of
from jaxnet.proto import caffe2_pb2
from jaxnet.session.analysis import analyze
from jaxnet.session.checkpoint import Job
from jaxnet.session.task import Task, TaskGroup

__all__ = ["analyze", "debug_net", "to_string"]

_LONGEST_VALUE = 200


def _block(header: str, body: Iterable[str]) -> Iterator[str]:
    yield f"with {header}:"
    yield from ["    " + line for line in body] or ["    pass"]


def _value(value: Any) -> str:
    if isinstance(value, list):
        text = f"[{', '.join(map(_value, value[:_LONGEST_VALUE]))}]"
    else:
        text = repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


class _Printer:
    def __init__(self, factor_prefixes: bool, c2_syntax: bool) -> None:
        self._factor_prefixes, self._c2_syntax = factor_prefixes, c2_syntax

    def lines(self, obj: Any) -> Iterator[str]:
        if isinstance(obj, Job):
            for name, group in obj.groups().items():
                yield from _block(f"Job.current().{name}", self._tasks(group))
            for condition in obj.stop_conditions:
                yield f"Job.current().add_stop_condition({self._blobs(condition.names)})"
        elif isinstance(obj, TaskGroup):
            yield from _block("TaskGroup()", self._tasks(obj))
        elif isinstance(obj, Task):
            body = list(self._step(obj.get_step()))
            outputs = self._blobs(obj.output_list().names())
            yield from _block(
                f"Task(node={obj.node!r}, name={obj.name!r}, outputs=[{outputs}])", body
            )
        elif isinstance(obj, core.Net | caffe2_pb2.NetDef):
            yield from self._net(obj.Proto() if isinstance(obj, core.Net) else obj)
        elif isinstance(obj, caffe2_pb2.OperatorDef):
            yield from self._op(obj, "net")
        else:
            yield from self._step(
                core.to_execution_step(obj.Steps() if isinstance(obj, core.Plan) else obj)
            )

    def _tasks(self, group: TaskGroup) -> list[str]:
        return [line for task in group.tasks_by_node().tasks() for line in self.lines(task)]

    def _blobs(self, blobs: Sequence[Any]) -> str:
        names = [str(blob) for blob in blobs]
        if self._c2_syntax:
            return ", ".join(map(repr, names))
        shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names))
        wanted = self._factor_prefixes and len(names) > 1
        prefix = "".join(letters[0] for letters in shared) if wanted else ""
        rest = ", ".join(name.removeprefix(prefix) for name in names)
        return f"{prefix}[{rest}]" if prefix else rest

    def _net(self, net: Any) -> Iterator[str]:
        yield f"{net.name} = core.Net({net.name!r})" if self._c2_syntax else f"# net: {net.name}"
        for op in net.op:
            yield from self._op(op, net.name)

    def _op(self, op: Any, net: str) -> Iterator[str]:
        values = arguments_of(op)
        nets = {key: value for key, value in values.items() if isinstance(value, caffe2_pb2.NetDef)}
        arguments = [f"{key}={_value(value)}" for key, value in values.items() if key not in nets]
        inputs, outputs = self._blobs(op.input), self._blobs(op.output)
        if self._c2_syntax:
            yield f"{net}.{op.type}({', '.join([f'[{inputs}]', f'[{outputs}]', *arguments])})"
        else:
            call = f"{op.type}({', '.join(filter(None, [inputs, *arguments]))})"
            yield f"{outputs} = {call}" if outputs else call
        for key, inner in nets.items():
            yield from _block(f"arg({key!r})", self._net(inner))

    def _step(self, step: core.ExecutionStep) -> Iterator[str]:
        proto = step.Proto()
        body: list[str] = []
        if proto.report_net:
            report = self.lines(step.get_net(proto.report_net))
            body += _block(f"report_net(interval={proto.report_interval})", report)
        parts = [*step.Substeps(), *map(step.get_net, proto.network)]
        is_parallel = proto.concurrent_substeps and len(step.Substeps()) > 1
        for part in parts:
            body += (
                _block(f"Step({str(part)!r})", self.lines(part))
                if is_parallel
                else self.lines(part)
            )
            if proto.should_stop_blob and not is_parallel:
                body.append(f"yield stop_if({proto.should_stop_blob})")
        instances, turns = proto.num_concurrent_instances, proto.num_iter
        headers = [
            (is_parallel, "parallel()"),
            (instances > 1, f"parallel(num_instances={instances})"),
            (proto.should_stop_blob, "stop_guard()" if proto.only_once else "loop()"),
            (proto.HasField("num_iter") and turns != 1, f"loop({turns})"),
            (proto.run_every_ms, f"reporter(interval_ms={proto.run_every_ms})"),
        ]
        for applies, header in headers:
            body = list(_block(header, body)) if applies else body
        yield from body


def to_string(obj: Any, factor_prefixes: bool = False, c2_syntax: bool = True) -> str:
    """The text of an operator, net, step, plan, task, task group or job.

    Without `c2_syntax` operators read `y = Relu(x)`, and `factor_prefixes` then shortens lists of
    blobs with a common start.
    """
    return "\n".join(_Printer(factor_prefixes, c2_syntax).lines(obj))


def debug_net(net: core.Net) -> core.Net:
    """A net that prints each operator of `net` before it runs it."""
    logged = core.Net(str(net))
    for op in net.Proto().op:
        logged.LogInfo(to_string(op, c2_syntax=False))
        logged.extend_ops([op])
    return logged
