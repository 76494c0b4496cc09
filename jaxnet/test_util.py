"""Helpers for tests of code that uses the workspace."""

from __future__ import annotations

import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxnet import core, workspace
from jaxnet.core.blob_reference import text_of

__all__ = [
    "TestCase",
    "numOps",
    "randBlob",
    "randBlobFloat32",
    "randBlobsFloat32",
    "rand_array",
    "str_compare",
]


def rand_array(*dims: int) -> np.ndarray:
    """float32 values, uniform in [-0.5, 0.5), from NumPy's global generator."""
    return np.random.uniform(-0.5, 0.5, dims).astype(np.float32)


def randBlob(name: str, type: DTypeLike, *dims: int, offset: float = 0.0) -> None:
    """Feeds values that are uniform in [offset, offset + 1)."""
    workspace.FeedBlob(name, (np.random.random_sample(dims) + offset).astype(type))


def randBlobFloat32(name: str, *dims: int, offset: float = 0.0) -> None:
    randBlob(name, np.float32, *dims, offset=offset)


def randBlobsFloat32(names: list[str], *dims: int, offset: float = 0.0) -> None:
    for name in names:
        randBlobFloat32(name, *dims, offset=offset)


def numOps(net: core.Net) -> int:
    return len(net.Proto().op)


def str_compare(a: Any, b: Any) -> bool:
    """Whether two strings are equal, be they bytes or text."""
    return text_of(a) == text_of(b)


class TestCase(unittest.TestCase):
    """Each test starts with the current workspace empty, and has one of its own in `self.ws`."""

    def setUp(self) -> None:
        self.ws = workspace.Workspace()
        workspace.ResetWorkspace()

    def tearDown(self) -> None:
        workspace.ResetWorkspace()

    def make_tempdir(self) -> Path:
        """A folder that is removed after the test."""
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="jaxnet-test-")))
