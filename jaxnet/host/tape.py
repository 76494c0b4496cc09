"""Gradients through If and While.

Each run of a branch or loop body gets a workspace of its own, which holds references to what it
read and everything that it computed. The backward pass visits those in reverse, so nothing is
run twice and a random draw is the one that the forward pass made.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxnet.core.dataflow import external_blobs
from jaxnet.core.gradients import GradientRegistry, GradientSlice
from jaxnet.core.operator_def import MakeArgument
from jaxnet.core.scope import EmptyNameScope
from jaxnet.engine import Runner, Store, arguments_of, host_operator, to_host
from jaxnet.engine.values import HIDDEN
from jaxnet.errors import BuildError
from jaxnet.host.blobs import RootedStore, holding
from jaxnet.proto import caffe2_pb2


class Body:
    """A net inside an operator, and its backward passes."""

    def __init__(self, net: caffe2_pb2.NetDef) -> None:
        self._net = net
        self.runner = Runner(net)
        self.reads = external_blobs(net.op)[0]
        self.writes = collections.Counter(name for op in net.op for name in set(op.output))
        self._backward: dict[tuple[str, ...], tuple[Runner, dict[str, Any]]] = {}

    def pull_back(self, store: Store, seeds: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Runs the backward pass in `store`. Returns the names of the gradients of `reads`."""
        names = {name: f"{name}_incoming_grad" for name in sorted(seeds)}
        if (key := tuple(names)) not in self._backward:
            with EmptyNameScope():
                ops, by_reference = GradientRegistry.GetBackwardPass(self._net.op, names)
            found = {str(blob): gradient for blob, gradient in by_reference.items()}
            runner = Runner(caffe2_pb2.NetDef(name=f"{self._net.name}_grad", op=ops))
            # A blob that is read without effect and then overwritten still maps to its seed.
            wanted = [n for n in self.reads if n in found and found[n] != names.get(n)]
            self._backward[key] = runner, {name: found[name] for name in wanted}
        runner, gradients = self._backward[key]
        for name, seed in seeds.items():
            store.put(names[name], seed)
        runner.run(store)
        return gradients


def _dense(store: Store, gradient: Any, like: Any) -> np.ndarray:
    if not isinstance(gradient, GradientSlice):
        return store.fetch(str(gradient))
    total = np.zeros_like(to_host(like))
    np.add.at(total, store.fetch(str(gradient.indices)), store.fetch(str(gradient.values)))
    return total


class Tape:
    """The runs of the nets inside one If or While."""

    def __init__(self, store: Store, op: caffe2_pb2.OperatorDef) -> None:
        self._store = store
        self._outputs = set(op.output)
        self.inputs = {name: store.get(name) for name in op.input}
        self._runs: list[tuple[Body, Store, dict[str, Any]]] = []

    def run(self, body: Body) -> None:
        inner = RootedStore(self._store, forwarded={})
        read = {name: self._store.get(name) for name in body.reads}
        for name, value in read.items():
            inner.put(name, value)
            if name in body.writes:  # where a gradient looks for a value from before n writes
                inner.put(f"{name}{HIDDEN}{body.writes[name]}", value)
        body.runner.run(inner)
        for name in body.writes.keys() & self._outputs:
            self._store.put(name, inner.get(name))
        self._runs.append((body, inner, read))

    def pull_back(self, gradients: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turns gradients of blobs after the operator into those of blobs before it."""
        for body, inner, read in reversed(self._runs):
            written = body.writes.keys() & self._outputs
            if seeds := {name: gradients.pop(name) for name in written & gradients.keys()}:
                for name, gradient in body.pull_back(inner, seeds).items():
                    part = _dense(inner, gradient, read[name])
                    gradients[name] = (
                        np.asarray(gradients[name] + part) if name in gradients else part
                    )
        return gradients


def gradient(
    op: caffe2_pb2.OperatorDef, output_gradients: Sequence[Any]
) -> tuple[list[caffe2_pb2.OperatorDef], list[str | None]]:
    if not arguments_of(op).get("scoped"):
        fix = "build it with brew.cond, brew.loop, ops.IfNet or ops.WhileNet"
        raise BuildError(f"this {op.type} keeps no record for a backward pass", fix=fix)
    seeds = {name: str(g) for name, g in zip(op.output, output_gradients) if g is not None}
    results = [f"{name}_grad" for name in op.input[1:]]
    backward = caffe2_pb2.OperatorDef(
        type="ControlGradient",
        input=[op.output[-1], *seeds.values()],
        output=results,
        arg=[MakeArgument("of", list(seeds)), MakeArgument("wrt", op.input[1:])],
        is_gradient_op=True,
    )
    return [backward], [None, *results]


@host_operator("ControlGradient")
def control_gradient(
    tape: Tape, *seeds: np.ndarray, of: Sequence[str], wrt: Sequence[str]
) -> tuple[Any, ...]:
    """The gradients of the inputs `wrt` of an If or While, given those of its outputs `of`."""
    found = holding(tape, Tape).pull_back(dict(zip(of, seeds)))

    def zero(name: str) -> np.ndarray | None:
        value = to_host(tape.inputs[name])
        return np.zeros_like(value) if isinstance(value, np.ndarray) else None

    return tuple(found[name] if name in found else zero(name) for name in wrt)
