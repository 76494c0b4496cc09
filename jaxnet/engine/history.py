"""Keeps the values that gradients need from blobs that have since been overwritten.

The value that a blob had before its last k writes in a net is stored under a hidden name.
"""

from __future__ import annotations

import bisect
import dataclasses
from collections import defaultdict

from jaxnet.engine.steps import GradientStep, HostStep, Step, key_blob
from jaxnet.engine.values import HIDDEN


def _earlier(blob: str, age: int) -> str:
    return f"{blob}{HIDDEN}{age}"


def _overwrites_own_input(step: Step | HostStep, blob: str) -> bool:
    if isinstance(step, HostStep) or step.definition.scatter:
        return False
    return blob in step.inputs and bool(step.differentiable())


def with_history(steps: list[Step | HostStep]) -> list[Step | HostStep]:
    """`steps`, with gradients reading hidden blobs, and the overwriting steps filling them."""
    steps = list(steps)
    writes: defaultdict[str, list[int]] = defaultdict(list)
    for at, step in enumerate(steps):
        for blob in dict.fromkeys(step.outputs):
            writes[blob].append(at)

    def keep(blob: str, index: int) -> str:
        at, name = writes[blob][index], _earlier(blob, len(writes[blob]) - index)
        if (blob, name) not in steps[at].keeps:
            steps[at] = dataclasses.replace(steps[at], keeps=(*steps[at].keeps, (blob, name)))
        return name

    gradients = [(at, step) for at, step in enumerate(steps) if isinstance(step, GradientStep)]
    for at, step in gradients:
        inputs = list(step.inputs)
        for position, (blob, age) in enumerate(zip(step.inputs, step.ages)):
            if age and blob:
                index = bisect.bisect_left(writes[blob], at) - age
                inputs[position] = keep(blob, index) if index >= 0 else _earlier(blob, -index)
        steps[at] = dataclasses.replace(steps[at], inputs=tuple(inputs))

    if not gradients:
        # The backward pass may come in a net of its own, so keep what it could ask for.
        for blob, positions in list(writes.items()):
            index = len(positions) - 1
            while index >= 0 and _overwrites_own_input(steps[positions[index]], blob):
                keep(blob, index)
                index -= 1
            for index in range(1, len(writes.get(key_blob(blob), ()))):
                keep(key_blob(blob), index)
    return steps
