"""Traces a run of numeric operators over a dictionary of blobs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxnet.engine.analysis import tables_updated_in_place
from jaxnet.engine.calling import NeedsValue, Obstacle, call
from jaxnet.engine.lookups import Lookups
from jaxnet.engine.pullback import pull_back
from jaxnet.engine.sharded_calls import call_on_shards
from jaxnet.engine.shards import ShardedTable
from jaxnet.engine.steps import GradientStep, Step
from jaxnet.engine.updates import Update, apply_updates, as_update
from jaxnet.engine.values import Lazy, is_concrete, resolved, to_host
from jaxnet.errors import JaxnetError, OperatorError
from jaxnet.ops.checks import Collector, collecting
from jaxnet.ops.padding import Padded, buffer_of, count_of
from jaxnet.ops.signature import parameter_names

Sizes = Mapping[tuple[int, str], int | None]  # by the operator's position and the size's name


def open_sizes(step: Step) -> list[str]:
    """The static sizes that the net has to work out for `step`."""
    return [name for name in step.definition.sizes if name not in step.arguments]


def size_inputs(step: Step, name: str) -> tuple[int, ...]:
    return step.positions(parameter_names(step.definition.sizes[name]))


def compute_size(step: Step, name: str, inputs: Sequence[Any]) -> int | None:
    needed = size_inputs(step, name)
    exact = [to_host(x) if at in needed else None for at, x in enumerate(inputs[: step.arity])]
    size = step.ask(step.definition.sizes[name], exact)
    return None if size is None else int(size)


def _size(step: Step, name: str, inputs: Sequence[Any]) -> int | None:
    traced = [at for at in size_inputs(step, name) if not is_concrete(inputs[at])]
    if not traced:
        return compute_size(step, name, inputs)
    # With these inputs it may have no need of their values.
    with contextlib.suppress(TypeError, AttributeError):
        if step.ask(step.definition.sizes[name], inputs[: step.arity]) is None:
            return None
    raise NeedsValue(traced[0])


def describe(step: Step, inputs: Sequence[Any]) -> str:
    def one(x: Any) -> str:
        if not hasattr(x, "dtype"):
            return "empty" if x is None else type(x).__name__
        shape = ["n", *x.shape[1:]] if isinstance(x, Padded) else x.shape
        return f"{x.dtype}[{', '.join(map(str, shape))}]"

    named = zip(step.op.input, step.inputs, inputs)
    return ", ".join(f"'{name}' {one(x)}" for name, used, x in named if used)


@contextlib.contextmanager
def blamed_on(step: Step, inputs: Sequence[Any], net: str) -> Iterator[None]:
    """Gives whatever goes wrong inside the operator's name and place."""
    try:
        yield
    except Obstacle as obstacle:
        obstacle.step = step
        raise
    except JaxnetError as error:
        error.got = error.got or describe(step, inputs)
        step.site.locate(error, net)
        raise
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        what = str(error).partition("\n")[0] or type(error).__name__
        raise step.site.locate(OperatorError(what, got=describe(step, inputs)), net) from error


def _in_full_precision() -> contextlib.AbstractContextManager[Any]:
    """Unless the user has chosen, since a GPU or TPU would round the operands of products."""
    chosen = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
    return jax.default_matmul_precision(chosen or "highest")


@dataclasses.dataclass(eq=False)
class _Pending:
    """An output of a step that has been put off. `stand_in` has its shape, if that is known."""

    stand_in: Any = None
    value: Any = None


@dataclasses.dataclass(frozen=True)
class _PutOff:
    step: Step
    inputs: list[Any]
    outputs: list[_Pending]
    update: Update | None


def _settled(values: Sequence[Any]) -> list[Any]:
    return [x.value if isinstance(x, _Pending) else x for x in values]


class Tracer:
    """Runs `steps` on `blobs`, which it changes.

    Updates of tables, and whatever reads their results, are put off to the end. There they can be
    merged, and be dropped if any check has failed without a table-sized `where`.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        blobs: dict[str, Any],
        *,
        key_for: Callable[[Step], jax.Array],
        sizes: Sizes,
        folded: Collection[Step],
        net: str,
    ) -> None:
        self.blobs, self.checks = blobs, Collector()
        self._steps, self._key_for, self._sizes = steps, key_for, sizes
        self._folded, self._net = folded, net
        self.lookups = Lookups(steps, blobs, self.checks)
        self._put_off: list[_PutOff] = []
        self._tables = tables_updated_in_place(steps)
        self._read_from_tables: list[jax.Array] = []

    def run(self) -> None:
        with collecting(self.checks), _in_full_precision():
            for step in self._steps:
                self.blobs.update({hidden: self.blobs[blob] for blob, hidden in step.keeps})
                inputs = [self.blobs[name] if name else None for name in step.inputs]
                with self._tracing(step, inputs):
                    waits = step.updated_in_place() or any(isinstance(x, _Pending) for x in inputs)
                    outputs = self._defer(step, inputs) if waits else self._trace(step, inputs)
                self.blobs.update(zip(step.outputs, outputs))
                if not waits:
                    self._note_reads(step, outputs)
            self._finish()
        self.blobs.update(zip(list(self.blobs), _settled(list(self.blobs.values()))))

    @contextlib.contextmanager
    def _tracing(self, step: Step, inputs: Sequence[Any]) -> Iterator[None]:
        self.checks.sites = (step.site,)
        with blamed_on(step, inputs, self._net), jax.named_scope(step.site.operator):
            yield

    def _supplied(self, step: Step, inputs: Sequence[Any]) -> dict[str, Any]:
        supplied: dict[str, Any] = {}
        for name in open_sizes(step):
            key = step.site.position, name
            supplied[name] = self._sizes[key] if key in self._sizes else _size(step, name, inputs)
        if step.definition.is_random:
            data = inputs[step.arity] if isinstance(step, GradientStep) else self._key_for(step)
            supplied["rng"] = jax.random.wrap_key_data(data, impl="threefry2x32")
        return supplied

    def _trace(self, step: Step, inputs: Sequence[Any]) -> list[Any]:
        if isinstance(step, GradientStep):
            return self._trace_gradient(step, inputs)
        if looked_up := self.lookups.pool(step, inputs) or self.lookups.take(step, inputs):
            return looked_up
        inputs = [resolved(x) for x in inputs]
        supplied = self._supplied(step, inputs)
        if any(isinstance(x, ShardedTable) for x in inputs):
            return call_on_shards(step, inputs, supplied)
        with jax.ensure_compile_time_eval() if step in self._folded else contextlib.nullcontext():
            results = call(step, inputs, supplied)
        has_key_output = len(step.outputs) > len(results)
        return [*results, jax.random.key_data(supplied["rng"])] if has_key_output else results

    def _trace_gradient(self, step: GradientStep, inputs: Sequence[Any]) -> list[Any]:
        pooled = self.lookups.table_gradient(step, inputs)
        found = [] if pooled is None else [pooled]
        if len(found) == len(step.wrt):
            return found
        inputs = [resolved(x) for x in inputs]
        rest = dataclasses.replace(step, wrt=step.wrt[len(found) :])
        cotangents = inputs[len(inputs) - len(step.of) :]
        return found + pull_back(
            rest, inputs[: step.arity], cotangents, self._supplied(step, inputs)
        )

    def _defer(self, step: Step, inputs: list[Any]) -> list[_Pending]:
        outputs, update = [_Pending() for _ in step.outputs], None
        early = list(inputs)
        for out, at in step.updated_in_place().items():
            x = inputs[at]
            early[at] = outputs[out].stand_in = x.stand_in if isinstance(x, _Pending) else x
        ready = not any(
            isinstance(x, _Pending) or (x is None and given is not None)
            for x, given in zip(early, inputs)
        )
        if ready and (update := as_update(step, early, self.lookups)) is None:
            self._trace(step, early)  # only for its checks, which must precede every write
        self._put_off.append(_PutOff(step, inputs, outputs, update))
        return outputs

    def _note_reads(self, step: Step, outputs: Sequence[Any]) -> None:
        shape_only = step.positions(step.definition.shape_only)
        read = [name for at, name in enumerate(step.inputs) if at not in shape_only]
        if self._tables.isdisjoint(read) or self.lookups.is_checked_by_kernel(step):
            return
        if isinstance(step, GradientStep) and (places := step.table()):
            outputs = [x for at, x in zip(step.wrt, outputs) if at != places[0]]
        outputs = [self.lookups.signs_of_reading.get(step, outputs)]
        self._read_from_tables += [x for x in jax.tree.leaves(outputs) if x.size]

    def _ok(self) -> jax.Array:
        """Whether every check has passed, in a form that waits for every read of a table.

        XLA copies a whole table unless the flow of data shows that its readers come first.
        """
        ok = self.checks.verdict()[0] == 0
        for x in self._read_from_tables:
            element = jax.lax.optimization_barrier(x).ravel()[0].astype(jnp.float32)
            ok &= ~(element - element > 0)
        return ok

    def _finish(self) -> None:
        """Merges the updates that wait for nothing, then runs the others in order."""
        groups: defaultdict[Hashable, list[_PutOff]] = defaultdict(list)
        rest = []
        for entry in self._put_off:
            if entry.update and not any(isinstance(x, _Pending) for x in entry.inputs):
                groups[entry.update.group()].append(entry)
            else:
                rest.append([entry])
        for group in (*groups.values(), *rest):
            step, inputs = group[0].step, [_settled(entry.inputs) for entry in group]
            with self._tracing(step, inputs[0]):
                if updates := [entry.update for entry in group if entry.update]:
                    results = apply_updates(updates, inputs, self._ok())
                else:
                    results = [self._trace(step, self._guarded(step, inputs[0]))]
            for entry, values in zip(group, results):
                for output, value in zip(entry.outputs, values):
                    output.value = value

    def _guarded(self, step: Step, inputs: list[Any]) -> list[Any]:
        """After a failed check, an update sees no ids."""
        if step.definition.scatter and step.updated_in_place():
            (at,) = step.positions((step.definition.scatter.indices,))
            ids = resolved(inputs[at]) if isinstance(inputs[at], Lazy) else inputs[at]
            count = jnp.where(self._ok(), count_of(ids), 0).astype(jnp.int32)
            buffer = buffer_of(ids)
            inputs[at] = Padded(buffer if buffer.ndim else buffer[None], count)
        return inputs
