"""Follows shapes through a model as it is built, so that a mistake is found at its line.

Each new layer's operators are traced, not run, on a batch whose size no real axis is likely
to have.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxnet import core, engine
from jaxnet.errors import BuildError, JaxnetError
from jaxnet.layers.model_layer import ModelLayer
from jaxnet.layers.nets import unmet_inputs
from jaxnet.layers.records import blobs_of
from jaxnet.layers.tags import EXCLUDED_BY, InstantiationContext

BATCH = 10_007

Shapes = dict[str, jax.ShapeDtypeStruct]


@dataclasses.dataclass
class Trace:
    """The shapes of what a layer writes. They are `certain` unless some rest on a guess."""

    shapes: Shapes
    written: set[str]
    certain: bool
    net_def: Any
    inputs: Shapes


class ShapeTracker:
    """Knows the shape of each blob that derives from the model's declared inputs.

    For other blobs it takes the record's word. Programs written for Caffe2 declare those loosely,
    so a misfit that involves one is left for the run to find.
    """

    def __init__(self, constants: Mapping[Any, Any]) -> None:
        self._constants = constants
        self._certain: Shapes = {}

    def declare(self, record: Any) -> None:
        self._certain.update(_declared(record))

    def add(self, layer: ModelLayer) -> None:
        trace = self.trace(layer)
        given = {*blobs_of(layer.input_record), *(str(p.parameter) for p in layer.get_parameters())}
        for name in blobs_of(layer.output_schema):
            if not (name in trace.written or name in given or name in self._constants):
                raise layer.error(
                    f"never writes its output '{name}'",
                    fix="in add_ops, give self.output_schema.field_blobs() to an operator",
                )
        if trace.certain:
            self._certain.update(trace.shapes)

    def output_types(self, layer: ModelLayer) -> list[np.dtype | None]:
        """The type of each field of the layer's output, where it can be known."""
        trace, outputs = self.trace(layer), blobs_of(layer.output_schema)
        types = {name: _row_type(blob) for name, blob in trace.shapes.items()}
        if not types.keys() >= set(outputs):
            types = _value_dependent_types(trace) | types
        return [types.get(name) for name in outputs]

    def trace(self, layer: ModelLayer) -> Trace:
        net, ops = core.Net("trace"), core.Net("trace_ops")
        contexts = [kind for kind, tag in EXCLUDED_BY.items() if tag not in layer.tags]
        layer.add_operators(ops, net, (*contexts, InstantiationContext.TRAINING)[0])
        reads = unmet_inputs(ops.Proto().op)
        net.extend_ops([self._constants[name] for name in reads if name in self._constants])
        net.extend_ops(ops.Proto().op)
        proto = net.Proto()
        inputs = unmet_inputs(proto.op)
        declared = {**_declared(layer.input_record), **self._certain}
        known = {name: declared[name] for name in inputs if name in declared}
        written = {name for op in proto.op for name in op.output}
        certain = all(name in self._certain for name in inputs)
        found = engine.infer([proto], known)
        if certain and not written <= found.keys():
            _explain_gap(layer, proto, known, found)
        shapes = {name: found[name] for name in written if name in found}
        return Trace(shapes, written, certain, proto, known)


def _row_type(blob: jax.ShapeDtypeStruct) -> np.dtype:
    """The type of a field that holds `blob`, without a shape if that depends on the batch."""
    row = blob.shape[1:]
    varies = any(size and size % BATCH == 0 for size in row)
    return np.dtype((blob.dtype, () if varies else row))


def _value_dependent_types(trace: Trace) -> dict[str, np.dtype]:
    """Where sizes depend on values, a row shape is believed only if an input has it too."""
    try:
        guessed = engine.infer([trace.net_def], trace.inputs, strict=True)
    except JaxnetError:
        return {}
    rows = {blob.shape[1:] for blob in trace.inputs.values()}
    return {
        name: _row_type(blob) if blob.shape[1:] in rows else blob.dtype
        for name, blob in guessed.items()
    }


def _declared(record: Any) -> Shapes:
    return {
        str(field.get()): jax.ShapeDtypeStruct((BATCH, *kind.shape), kind.base)
        for field in record.all_scalars()
        if field.has_blobs() and (kind := field.field_type()).base.kind in "biuf"
    }


def _explain_gap(layer: ModelLayer, net_def: Any, known: Shapes, found: Shapes) -> None:
    """Raises if a shape is missing because of a misfit, and not because it depends on values."""
    lacking = (at for at, op in enumerate(net_def.op) if not set(op.output) <= found.keys())
    start = type(net_def)(op=net_def.op[: next(lacking) + 1])
    try:
        engine.infer([start], known, strict=True)
    except JaxnetError as error:
        if not any(_fits(start, known, rows) for rows in _fixed_batch_sizes(start)):
            raise _misfit(layer, error) from None


def _fixed_batch_sizes(net_def: Any) -> Iterable[int]:
    """A layer may have the batch size written into a shape, as a Reshape to [32, -1] has."""
    ops = [op for op in net_def.op if op.input or op.type == "ConstantFill"]
    shapes = [arg.ints for op in ops for arg in op.arg if arg.name == "shape"]
    return {shape[0] for shape in shapes if shape and shape[0] > 1}


def _fits(net_def: Any, known: Shapes, rows: int) -> bool:
    resized = {
        name: blob.update(shape=tuple(rows if size == BATCH else size for size in blob.shape))
        for name, blob in known.items()
    }
    try:
        engine.infer([net_def], resized, strict=True)
    except JaxnetError:
        return False
    return True


def _misfit(layer: ModelLayer, error: JaxnetError) -> BuildError:
    def readable(text: str) -> str:
        return re.sub(rf"\b{BATCH}\b", "batch", text)

    what = f"does not fit its inputs: {readable(error.what).rstrip('.')}"
    return layer.error(what, got=readable(error.got), fix=readable(error.fix))
