"""A net as a pure function of blobs, for tracing inside a caller's own transformation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import analysis
from jaxnet.engine.calling import NeedsExact, Obstacle
from jaxnet.engine.runner import steps_of
from jaxnet.engine.steps import HostStep, Step
from jaxnet.engine.tracer import Sizes, Tracer
from jaxnet.engine.values import resolved
from jaxnet.errors import OperatorError, RunError
from jaxnet.ops.random_bits import derived


def proto_of(net: Any) -> Any:
    return net.Proto() if hasattr(net, "Proto") else net


class PureNet:
    """The operators of `net` that `wanted` depends on, which must all be numeric."""

    def __init__(self, net: Any, wanted: Iterable[str], given: Iterable[str] = ()) -> None:
        net = proto_of(net)
        self.name, self.wanted = net.name, list(dict.fromkeys(wanted))
        self.steps: list[Step] = []
        for step in analysis.needed_for(steps_of(net), self.wanted, given):
            if isinstance(step, HostStep):
                what = "it runs in Python, so it cannot be part of a pure function"
                fix = "run it beforehand and pass its result in, or use workspace.RunNet"
                raise step.site.locate(OperatorError(what, fix=fix), self.name)
            self.steps.append(step)
        written = set(analysis.writes(self.steps))
        passed_on = [name for name in self.wanted if name not in written]
        self.reads = list(dict.fromkeys(analysis.reads(self.steps) + passed_on))
        self._folded = analysis.shape_sources(self.steps).folded

    def __call__(
        self, blobs: Mapping[str, Any], key: Any = None, sizes: Sizes | None = None
    ) -> tuple[dict[str, Any], jax.Array]:
        """The wanted blobs and the verdict. `key` is the raw data of a random key."""
        if missing := [name for name in self.reads if name not in blobs]:
            raise RunError(f"net '{self.name}' needs {', '.join(map(repr, missing))}")
        seed = np.zeros(2, np.uint32) if key is None else key
        tracer = Tracer(
            self.steps,
            dict(blobs),
            key_for=lambda step: derived(jnp.asarray(seed), step.site.position + 2),
            sizes=sizes or {},
            folded=self._folded,
            net=self.name,
        )
        try:
            tracer.run()
        except Obstacle as obstacle:
            if isinstance(obstacle, NeedsExact):
                obstacle.find_source(blobs)
            raise self._explained(obstacle) from obstacle
        return {name: resolved(tracer.blobs[name]) for name in self.wanted}, tracer.checks.verdict()

    def _explained(self, obstacle: Obstacle) -> Exception:
        step = obstacle.step
        assert step is not None
        blob = "".join(step.op.input[obstacle.position : obstacle.position + 1])
        if isinstance(obstacle, NeedsExact):
            what = f"the number of rows of '{blob}' is traced, and this operator needs it static"
            fix = "declare its padding (see jaxnet.ops.rowwise), or use workspace.RunNet"
        else:
            what = f"the values of '{blob}' decide a shape, and are not known while tracing"
            fix = "give the size as an argument or the blob as a constant, or use workspace.RunNet"
        return step.site.locate(OperatorError(what, fix=fix), self.name)
