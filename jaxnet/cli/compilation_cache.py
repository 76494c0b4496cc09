"""Keeps compiled programs between runs of the command: compiling is most of a small run."""

from __future__ import annotations

import contextlib
import hashlib
import os
import platform
import warnings
from pathlib import Path

_MOST_BYTES = 256 << 20


def use_compilation_cache() -> None:
    """Turns JAX's persistent cache on, through the environment, before JAX is imported."""
    chosen = os.environ.get("JAXNET_CACHE")
    if chosen in ("", "0") or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # Without a usable folder, the run is only slower.
    with contextlib.suppress(OSError, RuntimeError):
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(chosen or Path(home) / "jaxnet") / f"programs-{_processor()}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            return
        _trim(folder)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _processor() -> str:
    """Machines may share a home folder, but not machine code."""
    features = ""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return hashlib.sha256(f"{platform.machine()} {features}".encode()).hexdigest()[:12]


def _is_private(folder: Path) -> bool:
    """The cache holds code that will be run, so nobody else may write to it."""
    if not hasattr(os, "getuid"):
        return True
    facts = folder.stat()
    return facts.st_uid == os.getuid() and not facts.st_mode & 0o022


def _trim(folder: Path) -> None:
    """Deletes the oldest programs beyond a limit, and any that a killed run left empty."""
    entries = [(entry, entry.stat()) for entry in folder.glob("*-cache")]
    total = 0
    for entry, facts in sorted(entries, key=lambda pair: -pair[1].st_mtime):
        total += facts.st_size
        if total > _MOST_BYTES or not facts.st_size:
            entry.unlink(missing_ok=True)
