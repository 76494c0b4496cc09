"""Loops and branches as execution steps.

A condition is a blob that holds one bool, or a net whose last external output does. A body is a
net, a step, or a list of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.session.setups import as_list

__all__ = [
    "BoolNet",
    "CombineConditions",
    "Do",
    "DoParallel",
    "DoUntil",
    "DoWhile",
    "For",
    "GetConditionBlobFromNet",
    "If",
    "IfNot",
    "MergeConditionNets",
    "NotNet",
    "Switch",
    "SwitchNot",
    "Until",
    "While",
]


def _listed(arguments: Sequence[Any]) -> list[Any]:
    """Arguments that were given one by one, or as one list."""
    return list(arguments[0] if len(arguments) == 1 and type(arguments[0]) is list else arguments)


def GetConditionBlobFromNet(condition_net: core.Net) -> core.BlobReference:
    if not condition_net.external_outputs:
        raise BuildError(
            f"the condition net '{condition_net}' has no external output",
            fix="call AddExternalOutput with its bool blob",
        )
    return condition_net.external_outputs[-1]


def _condition(blob_or_net: Any) -> tuple[list[core.Net], Any]:
    """The nets that compute a condition, and its blob."""
    if isinstance(blob_or_net, core.Net):
        return [blob_or_net], GetConditionBlobFromNet(blob_or_net)
    return [], blob_or_net


def BoolNet(*blobs_with_bool_value: Any) -> core.Net:
    """A net that sets each `(blob, value)`."""
    net = core.Net("bool_net")
    for blob, value in _listed(blobs_with_bool_value):
        net.AddExternalOutput(net.Const(bool(value), blob))
    return net


def NotNet(condition_blob_or_net: Any) -> tuple[core.Net, core.BlobReference]:
    """A net that negates the condition's blob, and its output."""
    net = core.Net("not_net")
    blob = net.Not(_condition(condition_blob_or_net)[1])
    net.AddExternalOutput(blob)
    return net, blob


def _combine(net: core.Net, condition_nets: Sequence[core.Net], relation: str) -> core.Net:
    if relation not in ("And", "Or"):
        raise BuildError("the relation must be 'And' or 'Or'", got=repr(relation))
    first, *others = map(GetConditionBlobFromNet, condition_nets)
    result = net.Copy(first)
    for other in others:
        result = getattr(net, relation)([result, other])
    net.AddExternalOutput(result)
    return net


def CombineConditions(name: str, condition_nets: Sequence[core.Net], relation: str) -> Any:
    """A net that joins the outputs of nets that have already run, by "And" or "Or"."""
    return _combine(core.Net(name), condition_nets, relation) if condition_nets else None


def MergeConditionNets(name: str, condition_nets: Any, relation: str) -> Any:
    """As `CombineConditions`, but the net also holds the operators of those nets."""
    nets = as_list(condition_nets)
    if len(nets) <= 1:
        return nets[0] if nets else None
    merged = core.Net(name)
    for net in nets:
        merged.AppendNet(net)
    del merged.Proto().external_output[:]
    return _combine(merged, nets, relation)


def Do(name: str, *nets_or_steps: Any) -> core.ExecutionStep:
    """Runs them in order."""
    return core.scoped_execution_step(name, _listed(nets_or_steps))


def DoParallel(name: str, *nets_or_steps: Any) -> core.ExecutionStep:
    """Runs them side by side."""
    steps = [core.to_execution_step(part) for part in _listed(nets_or_steps)]
    return core.scoped_execution_step(name, steps, concurrent_substeps=True)


def For(name: str, nets_or_steps: Any, iter_num: int) -> core.ExecutionStep:
    """Runs the body `iter_num` times."""
    return core.scoped_execution_step(name, as_list(nets_or_steps), num_iter=iter_num)


def _test(condition: Any, stop_on: bool) -> tuple[list[core.Net], core.BlobReference]:
    """Nets that evaluate the condition, and a new blob that says whether it equals `stop_on`."""
    nets, blob = _condition(condition)
    net = core.Net("test_condition")
    return [*nets, net], net.Copy(blob) if stop_on else net.Not(blob)


def _stoppable(name: str, parts: list[Any], stop: Any, once: bool = False) -> core.ExecutionStep:
    # The blob is read after every part, so it must not be left true by an earlier run.
    step = core.execution_step(f"{name}/body", parts, should_stop_blob=stop, only_once=once)
    return Do(name, BoolNet((stop, False)), step)


def While(name: str, condition_blob_or_net: Any, nets_or_steps: Any) -> core.ExecutionStep:
    """Repeats the body for as long as the condition holds before it."""
    test, stop = _test(condition_blob_or_net, stop_on=False)
    return _stoppable(name, test + as_list(nets_or_steps), stop)


def Until(name: str, condition_blob_or_net: Any, nets_or_steps: Any) -> core.ExecutionStep:
    """Repeats the body until the condition holds before it."""
    test, stop = _test(condition_blob_or_net, stop_on=True)
    return _stoppable(name, test + as_list(nets_or_steps), stop)


def DoWhile(name: str, condition_blob_or_net: Any, nets_or_steps: Any) -> core.ExecutionStep:
    """Repeats the body for as long as the condition holds after it."""
    test, stop = _test(condition_blob_or_net, stop_on=False)
    return _stoppable(name, as_list(nets_or_steps) + test, stop)


def DoUntil(name: str, condition_blob_or_net: Any, nets_or_steps: Any) -> core.ExecutionStep:
    """Repeats the body until the condition holds after it."""
    test, stop = _test(condition_blob_or_net, stop_on=True)
    return _stoppable(name, as_list(nets_or_steps) + test, stop)


def _branches(
    name: str, condition: Any, wanted: bool, body: Any, otherwise: Any = None
) -> core.ExecutionStep:
    test, skipped = _test(condition, stop_on=not wanted)
    step = _stoppable(name, test + as_list(body), skipped, once=True)
    return step if otherwise is None else Do(name, step, _branches(name, skipped, True, otherwise))


def If(
    name: str, condition_blob_or_net: Any, true_nets_or_steps: Any, false_nets_or_steps: Any = None
) -> core.ExecutionStep:
    """Runs one of the bodies. The condition is read once."""
    return _branches(name, condition_blob_or_net, True, true_nets_or_steps, false_nets_or_steps)


def IfNot(
    name: str, condition_blob_or_net: Any, true_nets_or_steps: Any, false_nets_or_steps: Any = None
) -> core.ExecutionStep:
    """Runs the first body if the condition is false, and else the second."""
    return _branches(name, condition_blob_or_net, False, true_nets_or_steps, false_nets_or_steps)


def Switch(name: str, *conditions: Any) -> core.ExecutionStep:
    """Goes through `(condition, body)` pairs, and runs each body whose condition is true."""
    return Do(name, [If(name, *pair) for pair in _listed(conditions)])


def SwitchNot(name: str, *conditions: Any) -> core.ExecutionStep:
    """Goes through `(condition, body)` pairs, and runs each body whose condition is false."""
    return Do(name, [IfNot(name, *pair) for pair in _listed(conditions)])
