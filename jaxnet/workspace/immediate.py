"""Immediate mode: each operator also runs as it is created, in a workspace apart."""

from __future__ import annotations

import tempfile
from typing import Any

from jaxnet.core.operator_def import listeners
from jaxnet.errors import RunError
from jaxnet.workspace.instance import Workspace
from jaxnet.workspace.switching import ResetWorkspace, WorkspaceGuard

__all__ = [
    "FeedImmediate",
    "FetchImmediate",
    "ImmediateBlobs",
    "IsImmediate",
    "RunOperatorImmediate",
    "StartImmediate",
    "StopImmediate",
]

_active: tuple[Workspace, tempfile.TemporaryDirectory[str]] | None = None


def _workspace() -> Workspace:
    if _active is None:
        raise RunError("immediate mode is off", fix="call workspace.StartImmediate() first")
    return _active[0]


def root_folder() -> str:
    return "" if _active is None else _active[1].name


def IsImmediate() -> bool:
    return _active is not None


def StartImmediate(i_know: bool = False) -> None:
    """For finding the operator at which a net goes wrong. Each one is compiled on its own."""
    global _active
    StopImmediate()
    _active = Workspace(), tempfile.TemporaryDirectory(prefix="jaxnet-immediate-")
    with WorkspaceGuard(_workspace()):
        ResetWorkspace(root_folder())
    listeners.append(RunOperatorImmediate)


def StopImmediate() -> None:
    global _active
    if _active is not None:
        listeners.remove(RunOperatorImmediate)
        _active[1].cleanup()
        _active = None


def ImmediateBlobs() -> list[str]:
    return list(_workspace().blobs)


def RunOperatorImmediate(op: Any) -> None:
    _workspace().run(op)


def FeedImmediate(name: object, arr: Any, device_option: Any = None) -> bool:
    return _workspace().feed_blob(name, arr, device_option)


def FetchImmediate(name: object) -> Any:
    return _workspace().fetch_blob(name)
