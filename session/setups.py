"""Work that must come before or after a step, which its nets carry as attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jaxnet import core


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


class SetupNets:
    """An attribute that asks for `init_nets` to run before, and `exit_nets` after."""

    def __init__(self, init_nets: Any = None, exit_nets: Any = None) -> None:
        self.init_nets, self.exit_nets = init_nets, exit_nets

    def setup(self, init_net: core.Net) -> Any:
        return self.init_nets

    def exit(self, exit_net: core.Net) -> Any:
        return self.exit_nets

    def __repr__(self) -> str:
        return f"SetupNets(init_nets={self.init_nets}, exit_nets={self.exit_nets})"


def claimed(key: str, steps_or_nets: Sequence[Any], target: Any) -> list[Any]:
    """The attributes `key` of the nets, once each, but for those that another target took."""
    found = {}
    for part in steps_or_nets:
        for value in core.to_execution_step(part).get_all_attributes(key):
            if vars(value).setdefault("_set_up_by", target) is target:
                found[id(value)] = value
    return list(found.values())


def get_setup_nets(
    key: str, steps_or_nets: Sequence[Any], target: Any
) -> tuple[list[Any], list[Any]]:
    """What the attributes `key` want run before and after.

    An attribute's `setup(net)` and `exit(net)` may add to `net`, or return nets and steps.
    """
    values = claimed(key, steps_or_nets, target)

    def gathered(method: str) -> list[Any]:
        callers = [getattr(value, method) for value in values if hasattr(value, method)]
        if not callers:
            return []
        net = core.Net(f"{key}/{method}")
        returned = [part for call in callers for part in as_list(call(net))]
        return [net, *returned] if net.Proto().op else returned

    return gathered("setup"), gathered("exit")


def add_setup_steps(
    step: core.ExecutionStep, init_nets: Sequence[Any], exit_nets: Sequence[Any], name: str
) -> core.ExecutionStep:
    if not init_nets and not exit_nets:
        return step
    before = core.execution_step(f"{name}:init", list(init_nets))
    return core.execution_step(
        name, [before, step, core.execution_step(f"{name}:exit", list(exit_nets))]
    )


def with_setups(key: str, step: core.ExecutionStep, target: Any, name: str) -> core.ExecutionStep:
    return add_setup_steps(step, *get_setup_nets(key, [step], target), name)
