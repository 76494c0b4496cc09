"""Holds blobs and runs nets over them.

The functions act on the current workspace. `Workspace()` makes one that stands alone.
"""

from typing import Any

from jaxnet.core.operator_table import RegisteredOperators
from jaxnet.core.scope import CurrentNameScope as GetNameScope
from jaxnet.core.settings import GlobalInit
from jaxnet.workspace import C, feeding, hardware, immediate, running, switching
from jaxnet.workspace.feeding import *  # noqa: F403
from jaxnet.workspace.hardware import GetCuDNNVersion, GpuDeviceType, NumCudaDevices, NumGpuDevices
from jaxnet.workspace.immediate import *  # noqa: F403
from jaxnet.workspace.inference import InferShapesAndTypes
from jaxnet.workspace.instance import Workspace
from jaxnet.workspace.messages import GetNetName, ReadNet, StringifyProto
from jaxnet.workspace.predictor import Predictor
from jaxnet.workspace.running import *  # noqa: F403
from jaxnet.workspace.switching import *  # noqa: F403

__all__ = [
    "C",
    "GetCuDNNVersion",
    "GetNameScope",
    "GetNetName",
    "GlobalInit",
    "GpuDeviceType",
    "InferShapesAndTypes",
    "NumCudaDevices",
    "NumGpuDevices",
    "Predictor",
    "ReadNet",
    "RegisteredOperators",
    "StringifyProto",
    "Workspace",
]
__all__ += feeding.__all__
__all__ += immediate.__all__
__all__ += running.__all__
__all__ += switching.__all__


def __getattr__(name: str) -> Any:
    return immediate.root_folder() if name == "_immediate_root_folder" else hardware.flag(name)
