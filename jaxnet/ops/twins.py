"""Calls a function that has a twin in C++, by that kernel where it can run.

The choice is made when a program is lowered, not when it is traced, so one trace serves every
platform. `vmap` and `jax.export` always get the `jax.numpy` definition, and so does any derivative
for which there is no kernel.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxnet.ops.bags import native

Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Twins:
    """Functions that take the same arguments and give the same arrays.

    Attributes:
        on_cpu: Another form of the definition, for a CPU on which the kernel does not run.
        everywhere: Whether to call the kernel even in a program that XLA spreads over devices. XLA
            cannot split such a call, and runs the whole of it on each.
        gradient: A kernel from the inputs, the results and their cotangents to the gradients of the
            flat inputs `wrt`.
        kept: How many of the last results are only there for that kernel.
    """

    definition: Function
    kernel: Function
    on_cpu: Function | None = None
    everywhere: bool = False
    gradient: Function | None = None
    wrt: Callable[[int], bool] = lambda at: True
    kept: int = 0

    def __call__(self, inputs: Sequence[Any], results: Sequence[Any], **options: Any) -> list[Any]:
        """The flat results, of which `results` has the shapes and types."""
        flat, structure = jax.tree.flatten(tuple(inputs))
        avals = tuple(jax.core.ShapedArray(shape, dtype) for shape, dtype in results)
        return _bind(_Call(self, structure, tuple(options.items()), avals), *flat)


@dataclasses.dataclass(frozen=True)
class _Call:
    twins: Twins
    structure: Any
    options: tuple[tuple[str, Any], ...]
    results: tuple[Any, ...]

    def by(self, function: Function, *flat: Any) -> list[Any]:
        with jax.numpy_rank_promotion("allow"):  # whatever the caller has chosen for their code
            return jax.tree.leaves(function(*self.structure.unflatten(flat), **dict(self.options)))

    def definition(self, *flat: Any) -> list[Any]:
        return self.by(self.twins.definition, *flat)

    def on_cpu(self, has_kernel: bool, is_spread: bool, *flat: Any) -> list[Any]:
        if has_kernel and (self.twins.everywhere or not is_spread):
            return self.by(self.twins.kernel, *flat)
        return self.by(self.twins.on_cpu or self.twins.definition, *flat)


def _along(function: Function, flat: Sequence[Any], moving: Sequence[int]) -> tuple[Function, Any]:
    """`function` of only the inputs `moving`, and those inputs."""
    arrays = [jnp.asarray(x) for x in flat]  # constants are NumPy's

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved))
        return function(*(given.get(at, x) for at, x in enumerate(arrays)))

    return of_moving, tuple(arrays[at] for at in moving)


@dataclasses.dataclass(frozen=True)
class _Tangents:
    """Of a call's results. It reads the call's inputs, its results, and the inputs' tangents."""

    call: _Call
    moving: tuple[int, ...]
    results: tuple[Any, ...]

    def parts(self, flat: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        inputs = self.call.structure.num_leaves
        known = inputs + len(self.call.results)
        return flat[:inputs], flat[inputs:known], flat[known:]

    def function(self, inputs: Sequence[Any]) -> tuple[Function, Any]:
        wanted = len(self.call.results) - self.call.twins.kept
        return _along(lambda *flat: self.call.definition(*flat)[:wanted], inputs, self.moving)

    def definition(self, *flat: Any) -> list[Any]:
        inputs, _, tangents = self.parts(flat)
        return list(jax.jvp(*self.function(inputs), tuple(tangents))[1])

    def on_cpu(self, has_kernel: bool, is_spread: bool, *flat: Any) -> list[Any]:
        return self.definition(*flat)


class _Gradients(_Tangents):
    """The transpose of that, which reads cotangents in place of tangents."""

    def definition(self, *flat: Any) -> list[Any]:
        inputs, _, cotangents = self.parts(flat)
        function, moving = self.function(inputs)
        return list(jax.vjp(function, *moving)[1](list(cotangents)))

    def on_cpu(self, has_kernel: bool, is_spread: bool, *flat: Any) -> list[Any]:
        if not has_kernel or is_spread or (kernel := self.call.twins.gradient) is None:
            return self.definition(*flat)
        gradients = kernel(*self.parts(flat), **dict(self.call.options))
        return [gradients[at] for at in self.moving]


_primitive = Primitive("twins")
_primitive.multiple_results = True
_primitive.def_abstract_eval(lambda *flat, call: call.results)
_primitive.def_impl(jax.jit(_primitive.bind, static_argnames="call"))


def _bind(call: _Call | _Tangents, *flat: Any) -> list[Any]:
    return list(_primitive.bind(*flat, call=call))


def _lower(context: Any, *flat: Any, call: _Call) -> Any:
    return mlir.lower_fun(call.definition)(context, *flat)


def _lower_for_cpu(context: Any, *flat: Any, call: _Call) -> Any:
    has_kernel = native.available() and not context.module_context.lowering_parameters.for_export
    is_spread = getattr(context.module_context.axis_context, "num_devices", 1) > 1
    return mlir.lower_fun(functools.partial(call.on_cpu, has_kernel, is_spread))(context, *flat)


def _batch(flat: Sequence[Any], axes: Sequence[int | None], *, call: _Call) -> Any:
    results = jax.vmap(call.definition, in_axes=tuple(axes))(*map(jnp.asarray, flat))
    return results, [0] * len(results)


def _jvp(flat: Sequence[Any], tangents: Sequence[Any], *, call: _Call | _Tangents) -> Any:
    moving = tuple(at for at, tangent in enumerate(tangents) if type(tangent) is not ad.Zero)
    given = tuple(tangents[at] for at in moving)
    if not (isinstance(call, _Call) and call.twins.gradient and all(map(call.twins.wrt, moving))):
        return jax.jvp(*_along(call.definition, flat, moving), given)
    results, wanted = _bind(call, *flat), len(call.results) - call.twins.kept
    found = _bind(_Tangents(call, moving, call.results[:wanted]), *flat, *results, *given)
    return results, found + [ad.Zero(aval) for aval in call.results[wanted:]]


def _transpose(cotangents: Sequence[Any], *flat: Any, call: _Tangents) -> list[Any]:
    inputs, results, tangents = call.parts(flat)
    avals = tuple(jax.core.ShapedArray(inputs[at].shape, inputs[at].dtype) for at in call.moving)
    given = map(ad.instantiate_zeros, cotangents)
    found = _bind(_Gradients(call.call, call.moving, avals), *inputs, *results, *given)
    wanted = [g if ad.is_undefined_primal(x) else None for g, x in zip(found, tangents)]
    return [None] * (len(inputs) + len(results)) + wanted


mlir.register_lowering(_primitive, _lower)
mlir.register_lowering(_primitive, _lower_for_cpu, platform="cpu")
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
