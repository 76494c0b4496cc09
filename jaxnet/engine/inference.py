"""Shapes and types without running anything, by `jax.eval_shape`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxnet.engine import analysis
from jaxnet.engine.calling import Obstacle
from jaxnet.engine.history import with_history
from jaxnet.engine.steps import HostStep, Step, bind
from jaxnet.engine.tracer import Tracer, compute_size, open_sizes
from jaxnet.engine.values import HIDDEN, is_concrete, resolved
from jaxnet.errors import JaxnetError
from jaxnet.ops.padding import Padded

_CODE = np.dtype(np.uint32)  # what strings are while traced


def _shape_of(x: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def _host_outputs(step: HostStep, inputs: list[Any]) -> list[Any]:
    if step.definition.shapes is None:
        return []
    shapes = [None if x is None else _shape_of(x) for x in inputs]
    found = step.definition.shapes(*shapes, **step.arguments)
    return list(found) if isinstance(found, tuple | list) else [found]


def _numeric_outputs(step: Step, known: Mapping[str, Any], fold: bool, guess: bool) -> list[Any]:
    """Shapes, or values where the step is to be folded and can be."""
    absent = analysis.optional_inputs([step]) - set(known)
    names = [name for name in analysis.reads([step]) if name not in absent]
    if any(name not in known for name in names):
        return []
    text = {name for name in names if known[name].dtype == object}
    if text and not step.definition.strings:
        return []
    concrete = {n: known[n] for n in names if isinstance(known[n], np.ndarray) and n not in text}
    sizes = {}
    for name in open_sizes(step):
        blobs = [concrete.get(b, known.get(b)) for b in step.inputs]
        if guess:
            blobs = [
                np.zeros(x.shape, x.dtype) if isinstance(x, jax.ShapeDtypeStruct) else x
                for x in blobs
            ]
            sizes[step.site.position, name] = compute_size(step, name, blobs)
    values: dict[int, np.ndarray] = {}

    def trace(blobs: dict[str, Any]) -> list[Any]:
        blobs |= concrete | dict.fromkeys(absent)
        key: Any = np.zeros(2, np.uint32)
        folded = [step] if fold else []
        Tracer([step], blobs, key_for=lambda _: key, sizes=sizes, folded=folded, net="").run()
        outputs = [resolved(blobs[name]) for name in step.outputs]
        for at, value in enumerate(outputs):
            if isinstance(value, np.ndarray | jax.Array) and is_concrete(value):
                values[at] = np.asarray(value)
        return outputs

    abstract = {
        name: jax.ShapeDtypeStruct(known[name].shape, _CODE if name in text else known[name].dtype)
        for name in names
        if name not in concrete
    }
    outputs = []
    for at, shape in enumerate(jax.eval_shape(trace, abstract)):
        if isinstance(shape, Padded):
            shape = shape.buffer if guess else None
        if text and getattr(shape, "dtype", None) == _CODE:
            shape = jax.ShapeDtypeStruct(shape.shape, np.dtype(object))
        outputs.append(values.get(at, shape))
    return outputs


def _bound_steps(nets: Iterable[Any], strict: bool) -> list[Any]:
    steps = []
    for net in nets:
        for at, op in enumerate(net.op):
            try:
                steps.append(bind(op, at, net=net.name))
            except JaxnetError:
                if strict:
                    raise
    return with_history(steps)


def infer(
    nets: Iterable[Any], known: Mapping[str, Any], strict: bool = False
) -> dict[str, jax.ShapeDtypeStruct]:
    """The shape and type of each blob that follows from `known` shapes or NumPy arrays.

    With `strict`, an operator's error is raised, and a length that depends on values is given as
    an upper bound or a guess instead of being left out.
    """
    blobs, steps = dict(known), _bound_steps(nets, strict)
    folded = analysis.shape_sources([step for step in steps if isinstance(step, Step)]).folded
    for step in steps:
        blobs.update({hidden: blobs[blob] for blob, hidden in step.keeps if blob in blobs})
        try:
            with jax.enable_x64(True):
                if isinstance(step, Step):
                    outputs = _numeric_outputs(step, blobs, step in folded, strict)
                else:
                    outputs = _host_outputs(step, [blobs.get(name) for name in step.inputs])
        except (Obstacle, JaxnetError, AttributeError) as error:  # the last: an unknown input
            if strict and isinstance(error, JaxnetError):
                raise
            outputs = []
        for name in step.outputs:
            blobs.pop(name, None)
        blobs.update((n, x) for n, x in zip(step.outputs, outputs) if hasattr(x, "dtype"))
    return {name: _shape_of(x) for name, x in blobs.items() if HIDDEN not in name}
