"""The messages of `caffe2.proto`."""

from typing import TYPE_CHECKING, Any

from jaxnet.proto.pool import define_messages

define_messages("caffe2.proto", globals())

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


CPU, CUDA, MKLDNN, OPENGL, OPENCL, IDEEP, HIP = range(7)
COMPILE_TIME_MAX_DEVICE_TYPES: int = globals()["PROTO_COMPILE_TIME_MAX_DEVICE_TYPES"]
