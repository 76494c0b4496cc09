"""Builds message classes in a pool of our own, so that another `caffe2` package cannot clash."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder

_POOL = descriptor_pool.DescriptorPool()
_STORED = resources.files(__package__).joinpath("descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_STORED).file:
    _POOL.AddSerializedFile(_file.SerializeToString())


def define_messages(file: str, namespace: dict[str, Any]) -> None:
    """Adds the messages and enums of a `.proto` file to a module, where pickle can find them."""
    namespace["DESCRIPTOR"] = descriptor = _POOL.FindFileByName(file)
    builder.BuildTopDescriptorsAndMessages(descriptor, namespace["__name__"], namespace)
