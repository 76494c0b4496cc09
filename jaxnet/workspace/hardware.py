"""What scripts ask about accelerators. Asking starts JAX's backend, so importing does not."""

from __future__ import annotations

import jax

from jaxnet.proto import caffe2_pb2

GpuDeviceType = caffe2_pb2.CUDA


def NumGpuDevices() -> int:
    """How many accelerators JAX sees, be they GPUs or TPUs."""
    return sum(device.platform != "cpu" for device in jax.local_devices())


NumCudaDevices = NumGpuDevices


def GetCuDNNVersion() -> int:
    """Always 0: XLA chooses the kernels, so scripts should not choose among cuDNN's."""
    return 0


def flag(name: str) -> bool:
    """The module attributes `has_gpu_support` and its kin."""
    if name in ("has_gpu_support", "has_cuda_support"):
        return NumGpuDevices() > 0
    if name in ("has_hip_support", "is_asan", "has_mkldnn", "use_mkldnn", "use_rocm", "use_trt"):
        return False
    if name == "has_fbgemm":  # scripts ask in order to know whether Save can write bfloat16
        return True
    raise AttributeError(f"jaxnet.workspace has no attribute '{name}'")
