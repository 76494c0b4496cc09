"""Compiles the CPU kernel. The build backend runs this file, and so does `make kernel`."""

from __future__ import annotations

import importlib.util
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
LIBRARY = Path(__file__).with_name("libjaxnet_kernel.so")

# Whether each may fuse multiplications with additions. Without that, every instruction set gives
# the same bits; with it, matrix products are twice as quick.
_SOURCES = {"ops/bags/kernel.cc": "off", "data/features/loops.cc": "off", "nn/kernels.cc": "fast"}
_FLAGS = ["-std=c++20", "-O3", "-fPIC", "-fvisibility=hidden", "-fno-math-errno", "-w"]


def _compile(*arguments: str) -> str | None:
    command = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        return f"no C++ compiler ({error})"
    return done.stderr[-4000:] if done.returncode else None


def compile_kernel(target: Path = LIBRARY, flags: Sequence[str] = ()) -> str | None:
    """Returns why it could not, or None."""
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        return "jaxlib, which holds XLA's headers, is not installed"
    flags = [*flags, f"-I{Path(jaxlib.origin).with_name('include')}"]

    def part(source: str, result: str) -> str | None:
        fusing = f"-ffp-contract={_SOURCES[source]}"
        return _compile(*flags, fusing, "-c", str(_PACKAGE / source), "-o", result)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        parts = [f"{folder}/{Path(source).stem}.o" for source in _SOURCES]
        problem = next(filter(None, threads.map(part, _SOURCES, parts)), None)
        return problem or _compile(*flags, "-shared", *parts, "-o", str(target))


if __name__ == "__main__":
    sys.exit(compile_kernel(Path(sys.argv[1]) if sys.argv[1:] else LIBRARY, sys.argv[2:]))
