"""What can be told about a run of operators before any is traced."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from jaxnet.engine.lookups import PACKABLE
from jaxnet.engine.steps import GradientStep, HostStep, Step
from jaxnet.engine.updates import update_rule

S = TypeVar("S", bound=Step | HostStep)


def _read_by(step: Step | HostStep) -> list[str]:
    return [name for name in (*step.inputs, *(blob for blob, _ in step.keeps)) if name]


def _written_by(step: Step | HostStep) -> list[str]:
    return [*(hidden for _, hidden in step.keeps), *step.outputs]


def reads(steps: Iterable[Step | HostStep]) -> list[str]:
    """The blobs that are read before they are written, in order."""
    found: dict[str, None] = {}
    written: set[str] = set()
    for step in steps:
        found.update((name, None) for name in _read_by(step) if name not in written)
        written.update(_written_by(step))
    return list(found)


def writes(steps: Iterable[Step | HostStep]) -> list[str]:
    return list(dict.fromkeys(name for step in steps for name in _written_by(step)))


def optional_inputs(steps: Sequence[Step | HostStep]) -> set[str]:
    """Gradients of an operator's several outputs. One that nobody feeds counts as zero."""
    several = [s for s in steps if isinstance(s, GradientStep) and len(s.of) > 1]
    return {name for s in several for name in s.inputs[-len(s.of) :]}.intersection(reads(steps))


def needed_for(steps: Sequence[S], wanted: Iterable[str], given: Iterable[str] = ()) -> list[S]:
    """The steps that the final values of `wanted` depend on, short of the blobs `given`."""
    given = set(given)
    live, kept = set(wanted) - given, []
    for step in reversed(steps):
        if not live.isdisjoint(_written_by(step)):
            kept.append(step)
            live.difference_update(_written_by(step))
            live.update(set(_read_by(step)) - given)
    return kept[::-1]


def tables_updated_in_place(steps: Iterable[Step]) -> set[str]:
    """Blobs that only sparse updates write. A failed step leaves these as they were."""
    updated: set[str] = set()
    replaced: set[str] = set()
    for step in steps:
        in_place = step.updated_in_place()
        for at, name in enumerate(step.outputs):
            (updated if at in in_place else replaced).add(name)
    return updated - replaced


def ragged_inputs(steps: Sequence[Step]) -> set[str]:
    """The inputs from which the values of a list come."""
    ragged: set[str] = set()
    for step in reversed(steps):
        op, feeds_a_list = step.definition, not ragged.isdisjoint(step.outputs)
        ragged.difference_update(step.outputs)
        if op.ragged:
            ragged.update(step.blobs(op.ragged))
        elif feeds_a_list and not isinstance(step, GradientStep):
            named = op.padding and op.padding.inputs
            ragged.update(step.blobs(named) if named else step.inputs)
    return ragged - {""}


def all_declare_padding(steps: Iterable[Step], inputs: Iterable[str]) -> bool:
    """Whether every forward operator that `inputs` reach has a padding rule."""
    reached = set(inputs)
    for step in steps:
        if not isinstance(step, GradientStep) and not reached.isdisjoint(step.inputs):
            if step.definition.padding is None:
                return False
            reached.update(step.outputs)
    return True


class ShapeSources(NamedTuple):
    direct: set[str]  # inputs that an operator reads as a shape
    indirect: set[str]  # inputs that a shape is computed from
    folded: set[Step]  # the steps that compute it


def shape_sources(steps: Sequence[Step]) -> ShapeSources:
    found = ShapeSources(set(), set(), set())
    for step in reversed(steps):
        op = step.definition
        feeds_a_shape = any(name in found.direct or name in found.indirect for name in step.outputs)
        found.direct.difference_update(step.outputs)
        found.indirect.difference_update(step.outputs)
        if feeds_a_shape and not op.is_random and not isinstance(step, GradientStep):
            found.folded.add(step)
            shape_only = step.positions(op.shape_only)
            found.indirect.update(b for at, b in enumerate(step.inputs) if at not in shape_only)
        found.direct.update(step.blobs(op.static))
    found.indirect.discard("")
    return found


def packable_features(steps: Sequence[Step]) -> list[tuple[str, str]]:
    """The (ids, lengths) of features that only pooled lookups and their updates read.

    Their cost follows their count, so they can share a buffer of any capacity.
    """
    written = set(writes(steps))
    lengths_of: dict[str, str] = {}
    gradient_ids: dict[str, str] = {}
    refused: set[str] = set()
    for step in steps:
        allowed = None
        if step.definition.name in PACKABLE:
            ids, lengths = step.inputs[1:3]
            if isinstance(step, GradientStep):
                gradient_ids[step.outputs[0]] = ids
            else:
                lengths_of.setdefault(ids, lengths)
            allowed = 1 if lengths_of.get(ids) == lengths and lengths not in written else None
        elif update_rule(step) is not None and gradient_ids.get(step.inputs[3]) == step.inputs[2]:
            allowed = 2
        refused.update(name for at, name in enumerate(step.inputs) if at != allowed)
    return [pair for pair in lengths_of.items() if pair[0] not in refused | written]
