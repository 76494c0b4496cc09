"""Device options. The engine moves values between devices, so nets need no copy operators."""

from __future__ import annotations

from collections.abc import Iterable

from jaxnet.proto import caffe2_pb2

__all__ = [
    "DeviceOption",
    "InferBlobDevices",
    "InferOpBlobDevices",
    "InferOpBlobDevicesAsDict",
    "IsGPUDeviceType",
    "device_option_equal",
]


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
) -> caffe2_pb2.DeviceOption:
    """`DeviceOption(caffe2_pb2.CUDA, i)` selects accelerator `i`, be it a GPU or a TPU."""
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


def device_option_equal(
    opt1: caffe2_pb2.DeviceOption,
    opt2: caffe2_pb2.DeviceOption,
    ignore_node_name: bool = True,
    ignore_random_seed: bool = True,
) -> bool:
    """Whether both name one device. The CPU counts as one, whatever its `device_id`."""
    if opt1 is None or opt2 is None:
        return opt1 is opt2
    return (
        (ignore_node_name or opt1.node_name == opt2.node_name)
        and (ignore_random_seed or opt1.random_seed == opt2.random_seed)
        and opt1.device_type == opt2.device_type
        and (opt1.device_type == caffe2_pb2.CPU or opt1.device_id == opt2.device_id)
    )


def InferOpBlobDevices(
    op: caffe2_pb2.OperatorDef,
) -> tuple[list[caffe2_pb2.DeviceOption], list[caffe2_pb2.DeviceOption]]:
    """The devices of an operator's inputs and outputs, which are all the operator's own."""
    return [op.device_option] * len(op.input), [op.device_option] * len(op.output)


def InferOpBlobDevicesAsDict(
    op: caffe2_pb2.OperatorDef,
) -> tuple[dict[str, caffe2_pb2.DeviceOption], dict[str, caffe2_pb2.DeviceOption]]:
    return dict.fromkeys(op.input, op.device_option), dict.fromkeys(op.output, op.device_option)


def InferBlobDevices(net: caffe2_pb2.NetDef) -> dict[str, caffe2_pb2.DeviceOption]:
    """The device of the last operator that writes each blob of a `Net`."""
    return {blob: op.device_option for op in net.Proto().op for blob in op.output}
