"""Messages to and from bytes."""

from typing import Any

from google.protobuf.message import Message

from jaxnet.proto.reading import parse_binary

__all__ = ["deserialize_protobuf_struct", "serialize_protobuf_struct"]


def serialize_protobuf_struct(protobuf_struct: Message) -> bytes:
    return protobuf_struct.SerializeToString()


def deserialize_protobuf_struct(serialized_protobuf: bytes, struct_type: Any) -> Any:
    return parse_binary(struct_type, serialized_protobuf, "the data")
