"""Which of a net's blobs can be known while it is traced, and which have to be."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from jaxnet.ops.registry import OPERATORS
from jaxnet.proto.caffe2_pb2 import OperatorDef


def _inputs_named(op: OperatorDef, declared: Any) -> tuple[int, ...]:
    # A declaration that depends on arguments is left for the engine to find out about.
    names = () if callable(declared) else declared
    return OPERATORS[op.type].signature.positions(names, len(op.input))


def _values_read(op: OperatorDef) -> list[str]:
    measured = _inputs_named(op, OPERATORS[op.type].shape_only)
    return [name for at, name in enumerate(op.input) if name and at not in measured]


def is_foldable(op: OperatorDef, fixed: Collection[str]) -> bool:
    """Whether the outputs follow from shapes and from the blobs `fixed`."""
    is_pure = op.type in OPERATORS and not OPERATORS[op.type].is_random
    return is_pure and all(name in fixed for name in _values_read(op))


def shape_sources(ops: Sequence[OperatorDef]) -> set[str]:
    """The blobs whose values some shape depends on. Each blob is written only once."""
    sources: set[str] = set()
    for op in reversed(ops):
        if op.type in OPERATORS:
            if sources.intersection(op.output):
                sources.update(_values_read(op))
            sources.update(op.input[at] for at in _inputs_named(op, OPERATORS[op.type].static))
    return sources
