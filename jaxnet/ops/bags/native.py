"""Loads the CPU kernel, if it was built, and calls it through `jax.ffi`."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet import _native
from jaxnet.ops.bags.layout import FINDINGS, Bags, Read

_KERNELS = ["pool", "take", "update", "blanks", "keys"]
_KERNELS += ["towers", "towers_gradient", "quantiles", "quantiles_gradient"]


@functools.cache
def _loaded() -> ctypes.CDLL | str:
    library = _native.library()
    if isinstance(library, str):
        return library
    jax.devices()  # until XLA has started, it would only note a kernel and refuse it later
    try:
        for name in (f"jaxnet_{kernel}" for kernel in _KERNELS):
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), "cpu")
    except AttributeError:
        return "the kernel is older than this code: install again"
    except jax.errors.JaxRuntimeError:
        return "the kernel was built for another JAX: install again with --no-build-isolation"
    library.jaxnet_choose_vectors.restype = ctypes.c_char_p
    return library


def available() -> bool:
    return not isinstance(_loaded(), str)


def choose_vectors(bits: int = 512) -> str:
    """Makes the kernel use the processor's widest vectors up to `bits`, and names them."""
    library = _loaded()
    assert not isinstance(library, str)
    return str(library.jaxnet_choose_vectors(bits).decode())


def has_wide_vectors() -> bool:
    """Whether the kernel runs on AVX2 or wider. Elsewhere XLA's matrix products are better."""
    library = _loaded()
    return not isinstance(library, str) and library.jaxnet_lanes() >= 8


def kernel_status() -> str:
    """What pools and updates tables on a CPU."""
    return f"C++ kernel, {choose_vectors()}" if available() else f"jax.numpy ({_loaded()})"


def slow_path_notices() -> list[str]:
    """For a run on a CPU that lacks the kernel, unless that was asked for."""
    if jax.default_backend() != "cpu" or available() or os.environ.get("JAXNET_KERNELS") == "0":
        return []
    return [f"Tables are read and updated on the slow path, since {_loaded()}."]


def _arrays(bags: Bags) -> list[jax.Array]:
    weights = jnp.zeros(0, jnp.float32) if bags.weights is None else bags.weights
    return [bags.ids, bags.lengths, bags.counts, weights]


def _attributes(reads: Sequence[Read]) -> dict[str, np.ndarray]:
    features, means = np.array(reads, np.int32).T
    return {"features": features.copy(), "means": means.copy()}


def pool(
    tables: Sequence[jax.Array], bags: Bags, *, reads: Sequence[Read]
) -> tuple[jax.Array, jax.Array]:
    width = sum(table.shape[1] for table in tables)
    results = (
        jax.ShapeDtypeStruct((bags.lengths.shape[1], width), jnp.float32),
        jax.ShapeDtypeStruct((FINDINGS, len(tables)), bags.ids.dtype),
    )
    call = jax.ffi.ffi_call("jaxnet_pool", results)
    pooled, findings = call(*_arrays(bags), *tables, **_attributes(reads))
    return pooled, findings


def take(table: jax.Array, ids: jax.Array) -> Sequence[jax.Array]:
    results = [jax.ShapeDtypeStruct(s, jnp.float32) for s in ((*ids.shape, table.shape[1]), ())]
    return jax.ffi.ffi_call("jaxnet_take", results)(table, ids)


def blanks(shapes: Sequence[jax.ShapeDtypeStruct]) -> Sequence[jax.Array]:
    """Arrays that hold nothing yet, and will get huge pages."""
    return jax.ffi.ffi_call("jaxnet_blanks", shapes)()


def update(
    tables: Sequence[jax.Array],
    moments: Sequence[jax.Array],
    bags: Bags,
    gradient: jax.Array,
    rates: jax.Array,
    ok: jax.Array,
    *,
    reads: Sequence[Read],
    rule: int,
    decays: bool,  # the kernel looks at the rates instead
) -> tuple[list[jax.Array], list[jax.Array]]:
    given, state = [*_arrays(bags), gradient, rates, ok], [*tables, *moments]
    call = jax.ffi.ffi_call(
        "jaxnet_update",
        [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in state],
        input_output_aliases={len(given) + at: at for at in range(len(state))},
    )
    new = call(*given, *state, rule=np.int32(rule), **_attributes(reads))
    return list(new[: len(tables)]), list(new[len(tables) :])
