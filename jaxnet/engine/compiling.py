"""Compiler options, and the cache that owns the executables."""

from __future__ import annotations

import functools
import hashlib
import platform
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.extend.core
import numpy as np

from jaxnet.engine import allocator
from jaxnet.ops.bags import native

_FOR_SPEED: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# On x86, Eigen does large matrix products a tenth quicker than YNNPACK, and small ones slower.
_FOR_LARGE_PRODUCTS = _FOR_SPEED | {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE"
}
_LARGE_PRODUCT = 1 << 19  # elements in an operand
# A program on a few numbers spends its life being compiled; these make that five times quicker.
_FOR_QUICK_START = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
# XLA's older emitters compile in half the time, which is worth more than a small step loses.
_FOR_SMALL_STEPS = _FOR_SPEED | {"xla_cpu_use_fusion_emitters": False}
# Waking a thread takes as long as a small request. XLA does so to share out a lookup in a large
# table, and whenever many of a program's parts are ready at once, as its usual schedule has them.
_FOR_ONE_THREAD = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
_SMALL_REQUEST = 1 << 20
_SMALL_STEP, _SMALL_SCATTER = 1 << 25, 1 << 16  # they make a slow loop of a scatter
_TINY = 1 << 15  # elements written by all equations together


@functools.cache
def _are_known(**options: Any) -> bool:
    try:
        jax.jit(lambda: None).lower().compile(options)
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _known(options: dict[str, Any]) -> dict[str, Any]:
    """XLA's options come and go between releases. They change only the speed."""
    if _are_known(**options):
        return options
    return {name: value for name, value in options.items() if _are_known(**{name: value})}


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with the options that suit ranking models. It cannot go inside another `jit`."""
    on_cpu = jax.default_backend() == "cpu"
    return jax.jit(function, compiler_options=_known(_FOR_SPEED) if on_cpu else None, **options)


def jit_step(train_step: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`jit` for a training loop: donates the state, and picks options by the batch's shapes."""
    plain = jit(train_step, donate_argnums=0)
    if jax.default_backend() != "cpu":
        return plain
    large = jax.jit(train_step, donate_argnums=0, compiler_options=_known(_FOR_LARGE_PRODUCTS))
    chosen: dict[Hashable, Any] = {}

    def step(state: Any, batch: Any) -> Any:
        shapes = tuple(x.shape for x in jax.tree.leaves(batch))
        if shapes not in chosen:
            allocator.keep_scratch_memory()
            options = _for_speed(plain.trace(state, batch).jaxpr.jaxpr)
            chosen[shapes] = plain if options is _FOR_SPEED else large
        return chosen[shapes](state, batch)

    return step


def _work_in(jaxpr: Any) -> tuple[int, int]:
    """Its equations and the elements that they write, nested programs included."""
    equations, elements = len(jaxpr.eqns), 0
    for equation in jaxpr.eqns:
        elements += sum(getattr(var.aval, "size", 0) for var in equation.outvars)
        if equation.primitive.name in ("dot_general", "reduce_sum", "conv_general_dilated"):
            elements += sum(var.aval.size for var in equation.invars)
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            equations, elements = map(sum, zip((equations, elements), _work_in(inner)))
    return equations, elements


def _largest_operand(jaxpr: Any, primitive: str, first: int = 0) -> int:
    """The most elements among that primitive's operands, from the `first` on."""
    found = [e for e in jaxpr.eqns if e.primitive.name.startswith(primitive)]
    inner = (x for e in jaxpr.eqns for x in jax.extend.core.jaxprs_in_params(e.params))
    sizes = [var.aval.size for e in found for var in e.invars[first:]]
    return max([0, *sizes, *(_largest_operand(x, primitive, first) for x in inner)])


def _for_speed(jaxpr: Any) -> dict[str, Any]:
    is_large = _largest_operand(jaxpr, "dot_general") >= _LARGE_PRODUCT
    use_eigen = is_large and platform.machine() == "x86_64"
    return _FOR_LARGE_PRODUCTS if use_eigen else _FOR_SPEED


_compilations = 0


def compilations() -> int:
    """How many programs the engine has compiled in this process."""
    return _compilations


def compile_jaxpr(
    closed: Any, donated: tuple[int, ...] = (), shared: bool = False, is_awaited: bool = False
) -> tuple[Callable[..., Any], int]:
    """An executable over flat arguments, and its weight for the cache.

    A `shared` one is always compiled for speed. It takes its arrays of floats as arguments, so
    that one compilation serves all programs that differ only in those. One that `is_awaited`
    is compiled for the least delay.
    """
    equations, elements = _work_in(closed.jaxpr)
    options: Any = None
    if on_cpu := jax.default_backend() == "cpu":
        options = _for_speed(closed.jaxpr) if shared or elements >= _TINY else _FOR_QUICK_START
        if shared and options is _FOR_SPEED and elements < _SMALL_STEP and native.available():
            is_small = _largest_operand(closed.jaxpr, "scatter", 2) <= _SMALL_SCATTER
            # A large table comes from many rows, whose steps will earn the compiling back.
            is_long = any(allocator.is_large(closed.in_avals[at]) for at in donated)
            options = _FOR_SMALL_STEPS if is_small and not is_long else options
        if is_awaited and elements < _SMALL_REQUEST:
            options = options | _FOR_ONE_THREAD
        options = _known(options)
    # What is computed from large inputs is seldom a table.
    copies = all(equation.primitive.name == "copy" for equation in closed.jaxpr.eqns)
    fills = not donated and (copies or not any(map(allocator.is_large, closed.in_avals)))
    tables = [x for x in closed.out_avals if fills and allocator.is_large(x)]
    blanks = allocator.blanks_like(tables)
    lifted = {
        at: jax.device_put(x) for at, x in enumerate(closed.consts) if shared and _is_float(x)
    }
    kept = [None if at in lifted else x for at, x in enumerate(closed.consts)]
    jaxpr = closed.jaxpr

    def program(blanks: Any, floats: list[Any], *flat: Any) -> Any:
        given = iter(floats)
        return jax.core.eval_jaxpr(jaxpr, [next(given) if x is None else x for x in kept], *flat)

    floats = list(lifted.values())
    shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in closed.in_avals]
    lowered = jax.jit(
        program, donate_argnums=(0, *(2 + at for at in donated)), keep_unused=shared or bool(blanks)
    ).lower(jax.eval_shape(blanks) if blanks else (), floats, *shapes)
    weight = 8 + equations // 2 + sum(getattr(x, "nbytes", 0) for x in closed.consts) // 100_000
    key = _content_of(lowered, options) if shared else None
    if (compiled := PROGRAMS.get(key)) is None:
        global _compilations
        _compilations += 1
        compiled = lowered.compile(options)
        if key is not None:
            PROGRAMS.put(key, compiled, weight)
    if on_cpu and elements >= _TINY:
        allocator.release_free_memory()
        if donated:
            allocator.keep_scratch_memory()
    if blanks:
        return lambda *flat: compiled(blanks(), floats, *flat), weight
    return functools.partial(compiled, (), floats), weight


def _is_float(constant: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(constant, "dtype", int), np.floating)


def _content_of(lowered: Any, options: Any) -> Hashable:
    """What tells a program from all others, or None if it calls Python, which its text omits."""
    text = lowered.as_text()
    if "callback" in text:
        return None
    return hashlib.sha256(f"{options}{text}".encode()).digest(), lowered.in_tree, settings()


def settings() -> Hashable:
    """Those of JAX that a program is compiled for."""
    config: Any = jax.config
    return config.jax_enable_x64, config.jax_default_device, config.jax_default_matmul_precision


class Cache:
    """Drops the least recently used entries once their weights add up to `limit`."""

    def __init__(self, limit: int) -> None:
        self._limit, self._total = limit, 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: Any, weight: int) -> None:
        with self._lock:
            self._total += weight - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, weight
            while self._total > self._limit and len(self._entries) > 1:
                self._total -= self._entries.popitem(last=False)[1][1]


# A weight is about the number of memory maps that an executable holds. Linux allows a process
# 65,530 of them, and XLA aborts when they run out.
PROGRAMS = Cache(limit=12_000)
