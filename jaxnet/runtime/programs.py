"""Everything that a ranker does on a device: where its arrays live, and its compiled programs."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet import nn  # noqa: F401  (stored nets name its operators)
from jaxnet.data.features import Encoded
from jaxnet.engine import allocator, devices
from jaxnet.engine.sharing import SharedFunction
from jaxnet.functional import Batch, NetFunctions, State
from jaxnet.mesh import Placement
from jaxnet.mesh.team import ALONE
from jaxnet.models.nets import Nets
from jaxnet.ops.halves import bits_of, rounded
from jaxnet.ops.registry import generation
from jaxnet.runtime import strides
from jaxnet.store.spilling import spilled
from jaxnet.store.storage import Weights
from jaxnet.store.tensors import Arrays

T = TypeVar("T")
_MOST_IDS_TO_REPEAT = 1024


class Programs:
    """The nets' pure functions, compiled for JAX's default device."""

    team = ALONE
    placement: Placement | None = None
    most_steps = strides.MOST_STEPS
    _calls = 0

    def __init__(self, nets: Nets, dense_optimizer: Any = None) -> None:
        self.nets, self.dense_optimizer = nets, dense_optimizer
        self.functions = NetFunctions(
            nets.init,
            nets.predict,
            nets.train,
            inputs=nets.inputs,
            outputs=nets.outputs,
            train_outputs={"loss": nets.loss},
            lists=nets.lists,
            gradients=nets.dense_gradients,
            dense_optimizer=dense_optimizer,
        )
        if jax.default_backend() != "cpu":  # there the host would wait on each turn of the loop
            self.most_steps = 1
        self._identity = _identity_of(nets, dense_optimizer)
        self.scores = self.output("scores")
        self._init = self._shared("init", self.functions.init)
        self._copies = SharedFunction(lambda arrays: jax.tree.map(jnp.copy, arrays), "copies")
        self._train_step = self._shared("step", self.functions.train_step, donates=True)
        self._stride = self._shared("stride", strides.looped(self.functions.train_step), True)

    def _shared(self, role: str, function: Any, donates: bool = False) -> Callable[..., Any]:
        return SharedFunction(function, (self._identity, role), donates)

    def output(self, name: str) -> Callable[[Arrays, Batch], jax.Array]:
        """A compiled function that gives one of the nets' outputs."""
        apply = self.functions.apply
        if "parts" in self.nets.outputs:  # so that validation has compiled what scoring needs
            both = self._shared("outputs", apply)
            return lambda params, batch: both(params, batch)[name]
        return self._shared(f"output {name}", lambda params, batch: apply(params, batch)[name])

    @functools.cached_property
    def request_scores(self) -> Callable[[Arrays, Batch], jax.Array]:
        """`scores` with the least delay. Its parameters must be `at_hand`."""
        apply, identity = self.functions.apply, (self._identity, "request")
        return SharedFunction(lambda *given: apply(*given)["scores"], identity, is_awaited=True)

    def at_hand(self, params: Arrays) -> Arrays:
        """The same memory, as `request_scores` takes it."""
        device = devices.at_hand()
        return jax.device_put(jax.tree.map(np.asarray, params), device) if device else params

    def put(self, tree: T) -> T:
        """Host arrays on the device. They may share memory, so the caller must not change them."""
        return jax.device_put(tree)

    def fetch(self, tree: T) -> T:
        """A copy on the host, which later steps leave alone."""
        return jax.tree.map(np.array, tree)

    def set_aside(self, tree: T) -> T:
        """`fetch` for what may never be read again: large tables go to temporary files."""
        return jax.tree.map(spilled, tree)

    def keep(self, tree: T) -> T:
        """What a `Model` can hold of arrays that no step will use up."""
        return tree

    def state_from(self, start: Weights | None, seed: int) -> State:
        """A state that holds a copy of `start`, or else fresh parameters."""
        if start is None:
            return self.with_constants(self._init(np.uint32(seed)))

        def all_but_start(seed: jax.Array) -> State:
            state = self.functions.init(seed)
            slots: Arrays = {k: None if k in start.slots else x for k, x in state.slots.items()}
            return dataclasses.replace(state, params={}, slots=slots)

        rest = self._shared(f"all but {list(start.slots)}", all_but_start)(np.uint32(seed))
        slots = {k: start.slots[k] if x is None else x for k, x in rest.slots.items()}
        params, slots = self.copy((start.params | self.read_constants, slots))
        return self.with_constants(dataclasses.replace(rest, params=params, slots=slots))

    @functools.cached_property
    def read_constants(self) -> Arrays:
        """The nets' constants that are among the parameters. Only training reads the others."""
        read = {blob for op in self.nets.predict.op for blob in op.input}
        return {blob: x for blob, x in self.nets.constants.items() if blob in read}

    def with_constants(self, state: State) -> State:
        """The init net leaves only room for them."""
        params, slots = (
            arrays | {n: jnp.array(x) for n, x in self.nets.constants.items() if n in arrays}
            for arrays in (state.params, state.slots)
        )
        return dataclasses.replace(state, params=params, slots=slots)

    def steps(
        self, state: State, batches: Sequence[Encoded], batch_size: int
    ) -> tuple[State, Callable[[], list[float]]]:
        """Starts a training step on each of up to `most_steps` batches, which uses `state` up.

        Returns the new state, and a function that waits for the losses.
        """
        self._calls += 1
        if self._calls == allocator.STEPS_BEFORE_SETTLING:
            allocator.settle(jax.tree.leaves(state))
        full = [self.full_batch(rows, batch_size, train=True) for rows in batches]
        losses = []
        for batch, count in strides.stacked(full) if self.most_steps > 1 else [(full[0], None)]:
            if count is None:
                state, outputs = self._train_step(state, batch)
            else:
                state, outputs = self._stride(state, (batch, count))
            losses.append((outputs["loss"], count))
        return state, lambda: [x for a, n in losses for x in np.asarray(a).ravel()[:n].tolist()]

    def full_batch(self, rows: Encoded, size: int, *, train: bool) -> Batch:
        """`rows`, brought up to `size` of them.

        A short batch is filled with its own rows again, at weight 0. That gives it the shapes of
        a full one, ids included, and so spares a compilation.
        """
        if len(rows) < size and _ids_per_row(rows) <= _MOST_IDS_TO_REPEAT:
            places = np.arange(size)
            count, rows = len(rows), rows.take(places % len(rows))
            is_real = (places < count).astype(np.float32)
            rows.weights = is_real if rows.weights is None else is_real * rows.weights
        return self.batch(rows, size if len(rows) < size else None, train=train)

    def batch(self, rows: Encoded, pad_to: int | None, *, train: bool) -> Batch:
        return self.functions.batch(self.nets.feeds(rows, train), pad_to, train, check_ids=False)

    def copy(self, arrays: T) -> T:
        """A copy on the device, for steps to use up."""
        whole = jax.tree.map(lambda x: x if isinstance(x, jax.Array) else np.asarray(x), arrays)
        return self._copies(whole)

    def blend(self, average: Arrays, params: Arrays, share: float) -> Arrays:
        """Moves `average`, which it uses up, a `share` of the way to `params`."""
        return _blend(average, params, np.float32(share))

    def is_finite(self, arrays: Any) -> bool:
        """Whether this process's share of some arrays is."""
        parts = [shard.data for x in jax.tree.leaves(arrays) for shard in x.addressable_shards]
        # Any NaN or infinity shows in the least or the greatest value, and those allocate nothing.
        # On a CPU, NumPy reads the same memory and has nothing to compile.
        parts = [np.asarray(x) if x.device.platform == "cpu" else x for x in parts if x.size]
        return all(np.isfinite(jax.device_get([x.min(), x.max()])).all() for x in parts)


def _identity_of(nets: Nets, dense_optimizer: Any) -> Hashable:
    digest = hashlib.sha256()
    for content in dataclasses.replace(nets, constants={}).files().values():
        digest.update(hashlib.sha256(content).digest())
    optimizer = dense_optimizer and (dense_optimizer.init, dense_optimizer.update)
    return type(nets).__qualname__, digest.digest(), optimizer, generation()


def _ids_per_row(rows: Encoded) -> float:
    return sum(len(ragged.values) for ragged in rows.lists) / len(rows)


@functools.partial(jax.jit, donate_argnums=0)
def _blend(average: Arrays, params: Arrays, share: jax.Array) -> Arrays:
    def moved(old: jax.Array, new: jax.Array) -> jax.Array:
        if old.dtype == jnp.float16:
            mean = old.astype(jnp.float32) + share * (
                new.astype(jnp.float32) - old.astype(jnp.float32)
            )
            return rounded(mean, bits_of(mean) + bits_of(share))
        is_float = jnp.issubdtype(old.dtype, jnp.floating)
        return (old + share * (new - old)).astype(old.dtype) if is_float else new

    return jax.tree.map(moved, average, params)
