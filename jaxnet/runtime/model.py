"""A model as plain parts: its blueprint, its weights and history, and its compiled programs."""

from __future__ import annotations

import operator
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from jaxnet.functional import State
from jaxnet.mesh.split_table import SplitTable
from jaxnet.mesh.team import ALONE
from jaxnet.runtime.forks import is_forked, refuse_if_forked
from jaxnet.runtime.programs import Programs
from jaxnet.store import storage
from jaxnet.store.folder import PathLike
from jaxnet.store.history import History
from jaxnet.store.storage import Design, Weights
from jaxnet.store.tensors import Arrays

D = TypeVar("D", bound=Design)


class Model(Generic[D]):
    """Without weights, it has those that its seed gives.

    Attributes:
        held: Its weights, or None while it has only those.
        team: The processes that hold the shards of its tables.
    """

    def __init__(
        self,
        blueprint: D,
        weights: Weights | None = None,
        history: History | None = None,
        dense_optimizer: Any = None,
    ) -> None:
        self.blueprint, self.history, self.team = blueprint, history or History(), ALONE
        self.programs = Programs(blueprint.nets, dense_optimizer)
        self.held: Weights | None = None
        self._is_split = False
        self._at_hand: tuple[list[Any], Arrays] | None = None
        if weights is not None:
            self.hold(weights)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a saved folder does: no programs, and no optax optimizer."""
        held = self.held and Weights(*jax.tree.map(np.asarray, (self.held.params, self.held.slots)))
        return Model, (self.blueprint, held, self.history)

    def hold(self, weights: Weights) -> None:
        """Tables from a mesh stay in their shards until something needs them whole."""
        weights = Weights(weights.params | self.programs.read_constants, weights.slots)
        is_split = any(isinstance(x, SplitTable) for x in weights.params.values())
        params = weights.params if is_split or is_forked() else self.programs.put(weights.params)
        self.held, self._is_split, self._at_hand = Weights(params, weights.slots), is_split, None

    @property
    def weights(self) -> Weights:
        if self.held is None:
            fresh = self.state()
            self.held = Weights(fresh.params, fresh.slots)
        return self.held

    @property
    def params(self) -> Arrays:
        """The arrays that the predict net reads, whole and on the device."""
        refuse_if_forked()
        if self._is_split:
            held = self.weights
            self.hold(Weights({blob: np.asarray(x) for blob, x in held.params.items()}, held.slots))
        return self.weights.params

    @property
    def request_params(self) -> Arrays:
        """`params`, as `programs.request_scores` takes them."""
        params, known = self.params, self._at_hand
        if known is None or not all(map(operator.is_, params.values(), known[0])):
            self._at_hand = known = list(params.values()), self.programs.at_hand(params)
        return known[1]

    def state(self) -> State:
        """A copy of the weights, to train on from."""
        refuse_if_forked()
        return self.programs.state_from(self.held, self.blueprint.settings.seed)

    def set_aside(self) -> None:
        """Takes its large tables out of memory, while a copy of them is trained."""
        if self.held is not None and jax.default_backend() == "cpu":
            self.hold(Weights(*self.programs.set_aside((self.held.params, self.held.slots))))

    def save(self, path: PathLike) -> None:
        storage.save(path, self.blueprint, self.weights, self.history, self.team)
