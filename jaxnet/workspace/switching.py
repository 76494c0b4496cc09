"""Chooses and resets the current workspace, which all threads share."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator

import jax

from jaxnet.core.blob_reference import text_of
from jaxnet.errors import RunError
from jaxnet.host.blobs import RootedStore, root_folder_of
from jaxnet.workspace.instance import Workspace, selection

__all__ = [
    "CurrentWorkspace",
    "ResetWorkspace",
    "RootFolder",
    "SetDevice",
    "SwitchWorkspace",
    "WorkspaceGuard",
    "Workspaces",
]


# Lets `SwitchWorkspace(CurrentWorkspace())` return to a workspace that was given as an object.
_unnamed: weakref.WeakValueDictionary[str, Workspace] = weakref.WeakValueDictionary()


def CurrentWorkspace() -> str:
    return selection.name


def Workspaces() -> list[str]:
    return list(selection.by_name)


def SwitchWorkspace(name: str | bytes | Workspace, create_if_missing: bool = False) -> None:
    if isinstance(name, Workspace):
        known = [key for key, workspace in selection.by_name.items() if workspace is name]
        selection.name, selection.workspace = known[0] if known else f"unnamed {id(name)}", name
        _unnamed[selection.name] = name
        return
    name = text_of(name)
    if name not in selection.by_name:
        if name in _unnamed:
            return SwitchWorkspace(_unnamed[name])
        if not create_if_missing:
            raise RunError(f"there is no workspace '{name}'", fix="pass create_if_missing=True")
        selection.by_name[name] = Workspace()
    selection.name, selection.workspace = name, selection.by_name[name]


@contextlib.contextmanager
def WorkspaceGuard(workspace_name: str | Workspace) -> Iterator[None]:
    """Makes a workspace current for a `with` block, creating it if needed."""
    outer = selection.workspace
    SwitchWorkspace(workspace_name, create_if_missing=True)
    try:
        yield
    finally:
        SwitchWorkspace(outer)


def ResetWorkspace(root_folder: str | os.PathLike[str] | None = None) -> bool:
    """Drops every blob and net. `root_folder`, made if needed, is where Save and Load look."""
    workspace = selection.workspace
    store = RootedStore()
    store.device = workspace.store.device
    store.root_folder = RootFolder() if root_folder is None else os.fspath(root_folder)
    if root_folder is not None:
        os.makedirs(root_folder, exist_ok=True)
    workspace.store, workspace.nets = store, {}
    return True


def RootFolder() -> str:
    return root_folder_of(selection.workspace.store)


def SetDevice(device: jax.Device | None) -> None:
    """Runs this workspace's nets on a JAX device, unless they name one. None: JAX's default."""
    selection.workspace.store.device = device
