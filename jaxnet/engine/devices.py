"""Chooses the device for a `DeviceOption`, and moves values there."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import jax
from jaxlib.xla_client import make_cpu_client

from jaxnet.errors import RunError

_ACCELERATOR_TYPES = (1, 6)  # CUDA, HIP


def accelerator_index(option: Any) -> int | None:
    """None where the option leaves the choice to the workspace; -i for CPU device i after 0."""
    if option.device_type in _ACCELERATOR_TYPES:
        return option.device_id
    on_cpus = option.device_id > 0 and has_choice() and jax.default_backend() == "cpu"
    return -option.device_id if on_cpus else None


@functools.cache
def _accelerators() -> list[Any]:
    found = [device for device in jax.local_devices() if device.platform != "cpu"]
    if not found:
        warnings.warn("a GPU was asked for, but JAX sees none: running on the CPU", stacklevel=2)
    return found


def accelerator(index: int | None) -> Any:
    """Accelerator `index`, or None for the default device."""
    if index is not None and index < 0 and jax.default_backend() == "cpu":
        return jax.local_devices()[-index % jax.local_device_count()]
    if index is None or not _accelerators():
        return None
    if not 0 <= index < len(_accelerators()):
        raise RunError(f"there is no accelerator {index}", got=f"JAX sees {len(_accelerators())}")
    return _accelerators()[index]


@functools.cache
def has_choice() -> bool:
    """Whether a value could be on the wrong device."""
    return jax.local_device_count() > 1 or jax.default_backend() != "cpu"


def default() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if chosen is None or type(chosen) is str else chosen


@functools.cache
def at_hand() -> Any:
    """A CPU whose programs run on the thread that calls them, or None if the default is no CPU.

    JAX's own CPU hands each call to another thread, which takes as long as a small model does.
    """
    if jax.default_backend() != "cpu":
        return None
    client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    return client.local_devices()[0]


class _Thread(threading.local):
    is_stage = False


this_thread = _Thread()


@contextlib.contextmanager
def as_stage() -> Iterator[None]:
    """For one of a plan's threads, which gains nothing by handing a small call to another."""
    this_thread.is_stage = True
    try:
        yield
    finally:
        this_thread.is_stage = False


def moved(values: list[Any], device: Any) -> list[Any]:
    def move(leaf: Any) -> Any:
        elsewhere = isinstance(leaf, jax.Array) and leaf.devices() != {device}
        return jax.device_put(leaf, device) if elsewhere else leaf

    return jax.tree.map(move, values)
