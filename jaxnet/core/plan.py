"""Plans: trees of steps that run nets in order, in loops and side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jaxnet.core.net import Net
from jaxnet.core.scope import CurrentNameScope
from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2


def _register(nets: dict[str, Net], net: Net) -> bool:
    """Adds `net` under its name, and says whether the name is new."""
    known = nets.get(net.Name())
    if known is None:
        nets[net.Name()] = net
    elif known is not net and known.Proto() != net.Proto():
        raise BuildError(f"two different nets of a plan are named '{net.Name()}'")
    return known is None


class ExecutionStep:
    """Runs either nets or other steps: once, `num_iter` times, or until a blob is true."""

    def __init__(self, name: str, nets: Any = None, num_iter: int | None = None) -> None:
        self._step = caffe2_pb2.ExecutionStep(name=name or "step")
        self._nets: dict[str, Net] = {}
        self._substeps: list[ExecutionStep] = []
        self._is_used = False
        for net in [nets] if isinstance(nets, Net) else nets or []:
            self.AddNet(net)
        if num_iter is not None:
            self.SetIter(num_iter)

    def __str__(self) -> str:
        return self._step.name

    def __repr__(self) -> str:
        return f"ExecutionStep({self._step.name!r})"

    def Name(self) -> str:
        return self._step.name

    def Proto(self) -> Any:
        return self._step

    def HasNets(self) -> bool:
        return bool(self._step.network)

    def HasSubsteps(self) -> bool:
        return bool(self._step.substep)

    def Nets(self) -> list[Net]:
        """The nets of this step and of all below it, in the order of first use."""
        return list(self._nets.values())

    def Substeps(self) -> list[ExecutionStep]:
        return list(self._substeps)

    def get_net(self, name: str) -> Net:
        return self._nets[name]

    def get_all_attributes(self, name: str) -> list[Any]:
        return [value for net in self.Nets() for value in net.get_attributes(name)]

    def _editable(self) -> Any:
        if self._is_used:
            raise BuildError(
                f"the step '{self}' is part of another step or plan, and can no longer change",
                fix="finish a step before adding it",
            )
        return self._step

    def _use(self) -> Any:
        self._is_used = True
        return self._step

    def SetIter(self, num_iter: int) -> None:
        self._editable().num_iter = num_iter

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        """Gives each run a child workspace, which keeps the blobs that its parent lacks."""
        self._editable().create_workspace = bool(create_workspace)

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        self._editable().num_concurrent_instances = num_concurrent_instances

    def SetOnlyOnce(self, only_once: bool) -> None:
        """With a stop blob, ends after one pass even if the blob is still false."""
        self._editable().only_once = bool(only_once)

    def SetShouldStopBlob(self, should_stop_blob: Any) -> None:
        """Loops until this blob is true. It is read after each net or substep."""
        self._editable().should_stop_blob = str(should_stop_blob)

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        self._editable().concurrent_substeps = bool(concurrent_substeps)

    def RunEveryMillis(self, interval: int) -> None:
        """Makes this a report: it runs at intervals while its parent does, and once at the end."""
        self._editable().run_every_ms = interval

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """Runs a net every `report_interval` seconds while this step runs, and once at the end."""
        step = self._editable()
        _register(self._nets, report_net)
        step.report_net, step.report_interval = report_net.Name(), report_interval

    def AddNet(self, net: Net) -> ExecutionStep:
        if not isinstance(net, Net):
            raise BuildError("a core.Net is needed", got=type(net).__name__)
        self._refuse_mixing(self.HasSubsteps())
        step = self._editable()
        _register(self._nets, net)
        step.network.append(net.Name())
        return self

    def AddSubstep(self, substep: Any) -> ExecutionStep:
        self._refuse_mixing(self.HasNets())
        substep = to_execution_step(substep)
        if substep.HasNets() or substep.HasSubsteps():
            self._editable().substep.append(substep._use())
            self._substeps.append(substep)
            for net in substep.Nets():
                _register(self._nets, net)
        return self

    def _refuse_mixing(self, would_mix: bool) -> None:
        if would_mix:
            raise BuildError(
                f"the step '{self}' can hold nets or substeps, but not both",
                fix="core.execution_step(name, [...]) wraps the nets of a mixed list",
            )

    @classmethod
    def create_from_proto(
        cls, step_proto: Any, net_obj_dict: dict[str, Any], net_proto_dict: Mapping[str, Any]
    ) -> ExecutionStep:
        """The step of a message. `net_obj_dict` collects the nets, so that steps share them."""

        def net_named(name: str) -> Net:
            if name not in net_proto_dict:
                raise BuildError(f"the step '{step_proto.name}' runs the unknown net '{name}'")
            if net_obj_dict.get(name) is None:
                net_obj_dict[name] = Net(net_proto_dict[name])
            return net_obj_dict[name]

        step = cls(step_proto.name)
        step._step.CopyFrom(step_proto)
        del step._step.network[:], step._step.substep[:]
        for name in step_proto.network:
            step.AddNet(net_named(name))
        for substep in step_proto.substep:
            step.AddSubstep(cls.create_from_proto(substep, net_obj_dict, net_proto_dict))
        if step_proto.report_net:
            step.SetReportNet(net_named(step_proto.report_net), step_proto.report_interval)
        return step


class Plan:
    """Steps that run one after another, with a copy of each net as it was when added."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        if not isinstance(name_or_step, str | ExecutionStep):
            raise BuildError("a plan is made from a name or a step", got=repr(name_or_step))
        self._plan = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._nets: dict[str, Net] = {}
        self._steps: list[ExecutionStep] = []
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return self._plan.name

    def Proto(self) -> Any:
        return self._plan

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Steps(self) -> list[ExecutionStep]:
        return list(self._steps)

    def AddNets(self, nets: Iterable[Net]) -> None:
        self._plan.network.extend(net.Proto() for net in nets if _register(self._nets, net))

    def AddStep(self, step: Any) -> None:
        step = to_execution_step(step)
        if step.HasNets() or step.HasSubsteps():
            self._plan.execution_step.append(step._use())
            self._steps.append(step)
            self.AddNets(step.Nets())

    def get_all_attributes(self, name: str) -> list[Any]:
        return [value for step in self._steps for value in step.get_all_attributes(name)]

    @classmethod
    def create_from_proto(cls, plan_proto: Any) -> Plan:
        plan = cls(plan_proto.name)
        protos = {net.name: net for net in plan_proto.network}
        nets: dict[str, Net] = {}
        for step in plan_proto.execution_step:
            plan.AddStep(ExecutionStep.create_from_proto(step, nets, protos))
        return plan


def to_execution_step(step_or_nets: Any, default_name: str | None = None) -> ExecutionStep:
    """A step for a step, a net, a `NetBuilder`, or a list of these."""
    if isinstance(step_or_nets, ExecutionStep):
        return step_or_nets
    if not isinstance(step_or_nets, Net) and hasattr(step_or_nets, "to_step"):
        return step_or_nets.to_step()
    return execution_step(default_name or "step", step_or_nets)


def _parts(steps_or_nets: Any) -> list[Any]:
    if isinstance(steps_or_nets, list | tuple | Iterator):
        return list(steps_or_nets)
    if isinstance(steps_or_nets, Net | ExecutionStep) or hasattr(steps_or_nets, "to_step"):
        return [steps_or_nets]
    raise BuildError("a step is made of nets, steps or net builders", got=f"{steps_or_nets!r:.80}")


def execution_step(
    default_name: str,
    steps_or_nets: Any,
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    concurrent_substeps: bool | None = None,
    should_stop_blob: Any = None,
    only_once: bool | None = None,
    num_concurrent_instances: int | None = None,
    create_workspace: bool = False,
    run_every_ms: int | None = None,
) -> ExecutionStep:
    """A step of nets, steps or both. Each option is that of an `ExecutionStep` setter."""
    if should_stop_blob is not None and num_iter is not None:
        raise BuildError(f"the step '{default_name}' takes num_iter or should_stop_blob, not both")
    if should_stop_blob is None and num_iter is None:
        num_iter = 1
    step = ExecutionStep(default_name)
    options: list[tuple[Any, Any]] = [
        (step.SetIter, num_iter),
        (step.SetShouldStopBlob, should_stop_blob),
        (step.SetOnlyOnce, only_once),
        (step.SetConcurrentSubsteps, concurrent_substeps),
        (step.SetNumConcurrentInstances, num_concurrent_instances),
        (step.SetCreateWorkspace, create_workspace or None),
        (step.RunEveryMillis, run_every_ms),
    ]
    for setter, value in options:
        if value is not None:
            setter(value)
    if report_net is not None:
        if report_interval is None:
            raise BuildError("a report_net needs a report_interval, in seconds")
        step.SetReportNet(report_net, report_interval)
    parts = _parts(steps_or_nets)
    add = step.AddNet if all(isinstance(part, Net) for part in parts) else step.AddSubstep
    for part in parts:
        add(part)
    return step


def scoped_execution_step(name: str, *args: Any, **kwargs: Any) -> ExecutionStep:
    """`execution_step`, named within the current name scope."""
    return execution_step(CurrentNameScope() + name if name else name, *args, **kwargs)
