"""Compiled functions that models of one shape share, as the trials of a search do."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxnet.engine import devices
from jaxnet.engine.compiling import PROGRAMS, compile_jaxpr, settings


class SharedFunction:
    """Like `jit` for JAX's default device. Only the last argument may change its shapes.

    Functions with one `identity` must compute the same, and are traced once. Others are compiled
    once if they differ only in arrays of floats. With `donates`, the first argument is used up.
    One that `is_awaited` runs on `devices.at_hand`, where its arguments must be.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        identity: Hashable,
        donates: bool = False,
        is_awaited: bool = False,
    ) -> None:
        self._function, self._identity = function, identity
        self._donates, self._is_awaited = donates, is_awaited
        self._own: dict[Hashable, tuple[Callable[..., Any], Any]] = {}  # these are never evicted

    def __call__(self, *arguments: Any) -> Any:
        fixed, names = jax.tree.flatten(arguments[:-1])
        varying, structure = jax.tree.flatten(arguments[-1])
        key = names, structure, settings(), *[(x.shape, x.dtype) for x in varying]
        executable, results = self._own.get(key) or self._prepare(key, arguments)
        return results.unflatten(executable(*fixed, *varying))

    def _prepare(self, key: Hashable, arguments: Any) -> tuple[Callable[..., Any], Any]:
        if (found := PROGRAMS.get((self._identity, key))) is None:
            # JAX would keep the trace for as long as the function lives.
            trace = jax.make_jaxpr(lambda *given: self._function(*given), return_shape=True)
            closed, results = trace(*arguments)
            donated = range(len(jax.tree.leaves(arguments[0])) if self._donates else 0)
            device = devices.at_hand() if self._is_awaited else None
            with jax.default_device(device) if device else contextlib.nullcontext():
                executable, weight = compile_jaxpr(closed, tuple(donated), True, self._is_awaited)
            found = executable, jax.tree.structure(results)
            PROGRAMS.put((self._identity, key), found, weight)
        self._own[key] = found
        return found
