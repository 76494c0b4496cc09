"""An ONNX model as a net that is ready to run, and as a pure function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx.backend.base import BackendRep, namedtupledict

from jaxnet import engine
from jaxnet.errors import DataError
from jaxnet.functional import net_function
from jaxnet.onnx.feeds import by_name, conformed, presented
from jaxnet.onnx.folding import shape_sources
from jaxnet.onnx.translation import initializers_of, translate


def _is_weight(array: np.ndarray) -> bool:
    """Scalars are exponents, epsilons and the like, which training must leave alone."""
    is_float = array.dtype != object and jnp.issubdtype(array.dtype, jnp.floating)
    return bool(is_float and array.dtype.itemsize > 1 and array.ndim)


class PreparedModel(BackendRep):
    """What `backend.prepare` returns. It may be used from several threads.

    Attributes:
        inputs: The names of the inputs that must be given.
        outputs: The names of the outputs.
        net: The `NetDef`, which reads the inputs and the model's initializers.
        params: The initializers that can be trained, by name, for `apply`.
    """

    def __init__(self, model: onnx.ModelProto, device: Any = None) -> None:
        initializers = initializers_of(model.graph)
        self.net = translate(model, initializers)
        self._types = {value.name: value.type for value in model.graph.input}
        self.inputs = [name for name in self._types if name not in initializers]
        self.outputs = list(self.net.external_output)
        self._runner = engine.Runner(self.net, outputs_only=True)
        self._result = namedtupledict("Outputs", self.outputs)
        self._device = device
        used = {n: initializers[n] for n in self.net.external_input if n in initializers}
        sizes = shape_sources(self.net.op)
        trained = {name: x for name, x in used.items() if _is_weight(x) and name not in sizes}
        self._constants = {name: x for name, x in used.items() if name not in trained}
        with jax.enable_x64(True):
            self.params: dict[str, jax.Array] = jax.device_put(trained, device)

    def _feeds(self, inputs: Any) -> dict[str, Any]:
        given = by_name(inputs, self.inputs, list(self._types))
        return {name: conformed(value, self._types[name], name) for name, value in given.items()}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs as NumPy arrays, by position and by name. It uses the current `params`.

        `inputs` is a dict, or a list in the order of the model's inputs. Each new combination of
        shapes is compiled once.
        """
        store = engine.Store()
        store.device = self._device
        with jax.enable_x64(True):
            for name, value in (self._constants | self.params | self._feeds(inputs)).items():
                store.put(name, value)
        self._runner.run(store)
        return self._result(*(presented(engine.to_host(store.get(name))) for name in self.outputs))

    @functools.cached_property
    def _function(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        return net_function(self.net, self.outputs, self._constants)

    def apply(self, params: Mapping[str, jax.Array], inputs: Any) -> dict[str, jax.Array]:
        """The outputs by name, as a pure function for `jax.jit`, `jax.grad` and `jax.vmap`.

        The model must have no strings, no random operators, and no shape that depends on values.
        """
        if params.keys() != self.params.keys():
            name = min(params.keys() ^ self.params.keys())
            what = "is missing" if name in self.params else "is not the model's"
            raise DataError(f"parameter '{name}' {what}", fix="start from the model's params")
        # Exported models are full of 64-bit sizes and sentinels, which must not be cut.
        with jax.enable_x64(True):
            feeds = self._feeds(inputs)
            if fixed := feeds.keys() & self._constants.keys():
                raise DataError(f"'{min(fixed)}' is a constant here", fix="use run to replace it")
            outputs = self._function({**params, **feeds})
        return jax.tree.map(_narrowed, outputs)


def _narrowed(x: Any) -> jax.Array:
    """In a type that the caller's JAX settings allow."""
    return jnp.asarray(x, jax.dtypes.canonicalize_dtype(x.dtype))
