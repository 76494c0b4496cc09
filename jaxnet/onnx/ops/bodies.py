"""The sub-nets of If, Loop and Scan, as functions of their formal inputs.

These operators read `(traced, *known)`: a list of values, then the values that shapes depend on.
The argument `captured` names them all, and `operands` says which are the node's own inputs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet import engine
from jaxnet.engine import NeedsHost, Obstacle
from jaxnet.errors import JaxnetError
from jaxnet.functional import net_function


class Scope:
    """The values that one run of such an operator sees."""

    def __init__(self, inputs: Sequence[Any], attributes: dict[str, Any], context: Any = None):
        traced, *known = inputs
        names = [name.decode() for name in attributes["captured"]]
        self.traced = dict(zip(names, traced))
        self.known = dict(zip(names[len(traced) :], known))
        self.operands: list[Any] = [
            (self.traced | self.known).get(n.decode()) for n in attributes["operands"]
        ]
        self._runners = None if context is None else context.state

    @property
    def on_host(self) -> bool:
        return self._runners is not None

    def stack(self, values: Sequence[Any]) -> Any:
        return np.stack(values) if self.on_host else jnp.stack(values)

    def _blobs(self, net: Any, values: Sequence[Any]) -> dict[str, Any]:
        outer = self.traced | self.known
        captured = {name: outer[name] for name in net.external_input[len(values) :]}
        return dict(zip(net.external_input, values)) | captured

    def call(self, net: Any, values: Sequence[Any]) -> list[Any]:
        """The outputs of `net`, run or traced. NumPy values are known while tracing."""
        blobs = self._blobs(net, values)
        if self._runners is None:
            constants = {name: x for name, x in blobs.items() if isinstance(x, np.ndarray)}
            traced = {name: x for name, x in blobs.items() if name not in constants}
            outputs = net_function(net, list(net.external_output), constants)(traced)
            return [outputs[name] for name in net.external_output]
        if id(net) not in self._runners:
            self._runners[id(net)] = engine.Runner(net, outputs_only=True)
        store = engine.Store()
        for name, value in blobs.items():
            store.put(name, value)
        self._runners[id(net)].run(store)
        return [engine.to_host(store.get(name)) for name in net.external_output]

    def no_steps(self, net: Any, values: Sequence[Any], first: int) -> list[np.ndarray]:
        """What no iterations make of the outputs of `net` from `first` on."""
        blobs = {name: x for name, x in self._blobs(net, values).items() if hasattr(x, "dtype")}
        found = engine.infer([net], blobs)
        unknown = jax.ShapeDtypeStruct((), np.float32)
        shapes = [found.get(name, unknown) for name in net.external_output[first:]]
        return [np.zeros((0, *x.shape), x.dtype) for x in shapes]


def require_alike(before: Any, after: Any) -> None:
    """XLA's branches and loops need values of one shape and type."""
    kinds = [jax.tree.map(lambda x: (x.shape, str(x.dtype)), side) for side in (before, after)]
    if kinds[0] != kinds[1]:
        raise NeedsHost


@contextlib.contextmanager
def or_on_host() -> Iterator[None]:
    """A body that cannot be traced may still run, or never be reached. The host finds out."""
    try:
        yield
    except (Obstacle, JaxnetError) as error:
        raise NeedsHost from error
