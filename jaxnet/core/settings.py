"""Process-wide settings that scripts written for Caffe2 make at their start."""

from __future__ import annotations

from collections.abc import Iterable

__all__ = ["GetGlobalInitArgs", "GlobalInit"]

_arguments: list[str] = []


def GlobalInit(args: Iterable[str]) -> None:
    """Notes Caffe2's flags. They tune its allocator, logging and kernels, so none has an effect."""
    _arguments.extend(list(args)[1:])


def GetGlobalInitArgs() -> list[str]:
    return list(_arguments)
