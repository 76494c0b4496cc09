"""Runs operators, nets and plans in the current workspace."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from jaxnet.core.plan import ExecutionStep, Plan
from jaxnet.errors import RunError
from jaxnet.host.statistics import GLOBAL_REGISTRY
from jaxnet.ops.signature import nearest
from jaxnet.proto import caffe2_pb2
from jaxnet.workspace.instance import CreatedNet, selection
from jaxnet.workspace.messages import GetNetName, message_of

__all__ = [
    "BenchmarkNet",
    "BenchmarkNetOnce",
    "CreateNet",
    "GetStats",
    "Nets",
    "RunNet",
    "RunNetOnce",
    "RunOperatorMultiple",
    "RunOperatorOnce",
    "RunOperatorsOnce",
    "RunPlan",
    "RunPlanInBackground",
]


def CreateNet(
    net: Any, overwrite: bool = False, input_blobs: Iterable[object] | None = None
) -> bool:
    """Checks a net and keeps it for `RunNet`. `input_blobs` are made empty, to be fed later."""
    for name in input_blobs or ():
        selection.workspace.create_blob(name)
    selection.workspace.create_net(net, overwrite)
    return True


def Nets() -> list[str]:
    return list(selection.workspace.nets)


def _created(net: Any) -> CreatedNet:
    name, nets = GetNetName(net), selection.workspace.nets
    if name not in nets:
        fix = f"call workspace.CreateNet(net) first; {nearest(name, nets)}".rstrip("; ")
        raise RunError(f"net '{name}' has not been created in this workspace", fix=fix)
    return nets[name]


def RunNet(name: Any, num_iter: int = 1, allow_fail: bool = False) -> bool:
    """Runs a created net. With `allow_fail`, an error becomes a warning and the result False."""
    created = _created(name)
    try:
        for _ in range(num_iter):
            created.run()
    except RunError as error:
        if not allow_fail:
            raise
        warnings.warn(str(error), stacklevel=2)
        return False
    return True


def RunNetOnce(net: Any) -> bool:
    selection.workspace.run(message_of(caffe2_pb2.NetDef, net))
    return True


def RunOperatorOnce(operator: Any) -> bool:
    return RunOperatorsOnce([operator])


def RunOperatorsOnce(operators: Iterable[Any]) -> bool:
    """Runs the operators in order, each on its own."""
    for op in operators:
        selection.workspace.run(message_of(caffe2_pb2.OperatorDef, op))
    return True


def RunOperatorMultiple(operator: Any, num_runs: int) -> bool:
    return RunOperatorsOnce([operator] * num_runs)


def _plan_def(plan: Any) -> caffe2_pb2.PlanDef:
    return message_of(caffe2_pb2.PlanDef, Plan(plan) if isinstance(plan, ExecutionStep) else plan)


def RunPlan(plan_or_step: Any) -> bool:
    selection.workspace.run(_plan_def(plan_or_step))
    return True


class BackgroundPlan:
    def __init__(self, future: Future[None]) -> None:
        self._future = future

    def is_done(self) -> bool:
        time.sleep(0)  # callers poll in a tight loop, which would starve the plan's thread
        return self._future.done()

    def is_succeeded(self) -> bool:
        """Waits for the plan, and raises its error if it had one."""
        self._future.result()
        return True


def RunPlanInBackground(plan_or_step: Any) -> BackgroundPlan:
    executor = ThreadPoolExecutor(1, "jaxnet-background-plan")
    future = executor.submit(selection.workspace.run, _plan_def(plan_or_step))
    executor.shutdown(wait=False)
    return BackgroundPlan(future)


def _milliseconds(net: Any, runs: int) -> float:
    store, start = selection.workspace.store, time.perf_counter()
    RunNet(net, runs)
    with store.lock:
        jax.block_until_ready(store.read([n for n in _created(net).runner.outputs if store.has(n)]))
    return (time.perf_counter() - start) * 1000


def BenchmarkNet(
    name: Any, warmup_runs: int, main_runs: int, run_individual: bool = False
) -> list[float]:
    """Prints and returns the milliseconds for one run of a created net, as a list of one.

    At least one run comes first, since it compiles. XLA fuses operators, so there are no times for
    each of them and `run_individual` changes nothing.
    """
    _milliseconds(name, max(warmup_runs, 1))
    each = _milliseconds(name, main_runs) / max(main_runs, 1)
    print(f"{GetNetName(name)}: {each:.4g} ms per run, over {main_runs} runs")
    return [each]


def BenchmarkNetOnce(name: Any) -> float:
    """The microseconds for one run of a created net."""
    return _milliseconds(name, 1) * 1000


def GetStats() -> dict[str, int]:
    """The totals that timers, AtomicIter and StatRegistryUpdate have added up."""
    return {key.decode(): total for key, total in GLOBAL_REGISTRY.totals().items()}
