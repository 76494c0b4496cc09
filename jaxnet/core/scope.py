"""The name prefix and the device that new operators take. Each thread has its own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2

__all__ = [
    "CurrentDeviceScope",
    "CurrentNameScope",
    "DeviceScope",
    "EmptyDeviceScope",
    "EmptyNameScope",
    "NameScope",
]

_NAMESCOPE_SEPARATOR = "/"


class _Scopes(threading.local):
    name = ""
    device: caffe2_pb2.DeviceOption | None = None


_scopes = _Scopes()


@contextlib.contextmanager
def _holding(attribute: str, value: object) -> Iterator[None]:
    outer = getattr(_scopes, attribute)
    setattr(_scopes, attribute, value)
    try:
        yield
    finally:
        setattr(_scopes, attribute, outer)


def CurrentNameScope() -> str:
    """The prefix of blob names, such as `"tower/fc/"`; empty outside any scope."""
    return _scopes.name


def CurrentDeviceScope() -> caffe2_pb2.DeviceOption | None:
    return _scopes.device


@contextlib.contextmanager
def NameScope(prefix: str, reset: bool = False) -> Iterator[None]:
    """Puts `prefix/` before each blob named by a string. `reset` drops the outer scopes."""
    if not isinstance(prefix, str):
        raise BuildError("a name scope must be a string", got=repr(prefix), fix="pass str(name)")
    outer = "" if reset else _scopes.name
    with _holding("name", outer + prefix + _NAMESCOPE_SEPARATOR if prefix else outer):
        yield


@contextlib.contextmanager
def DeviceScope(
    scope: caffe2_pb2.DeviceOption | None, node_name: str | None = None
) -> Iterator[None]:
    """Gives new operators a device option. The outer scope's node and tags are inherited."""
    if not (isinstance(scope, caffe2_pb2.DeviceOption) or (not scope and node_name)):
        raise BuildError(
            "a device scope needs a DeviceOption or a node name",
            got=repr(scope),
            fix="pass core.DeviceOption(caffe2_pb2.CPU)",
        )
    option = caffe2_pb2.DeviceOption()
    if scope:
        option.CopyFrom(scope)
    if node_name:
        option.node_name = node_name
    if (outer := _scopes.device) is not None:
        if outer.HasField("node_name") and not option.HasField("node_name"):
            option.node_name = outer.node_name
        option.extra_info[:] = sorted([*outer.extra_info, *option.extra_info])
    with _holding("device", option):
        yield


def EmptyNameScope() -> contextlib.AbstractContextManager[None]:
    return _holding("name", "")


def EmptyDeviceScope() -> contextlib.AbstractContextManager[None]:
    return _holding("device", None)
