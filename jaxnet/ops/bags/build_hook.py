"""Builds the CPU kernel into a wheel. Without a compiler, the wheel is pure Python."""

from __future__ import annotations

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # By path, since importing the package would need JAX.
        build = runpy.run_path(str(Path(self.root, "jaxnet/ops/bags/build.py")))
        if problem := build["compile_kernel"]():
            self.app.display_warning(f"jaxnet will run without its CPU kernel: {problem}")
            return
        build_data["artifacts"].append(build["LIBRARY"].relative_to(self.root).as_posix())
        build_data["pure_python"] = False
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"
