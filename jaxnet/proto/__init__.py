"""Protobuf messages that are wire-compatible with Caffe2's.

The classes are built at import from `descriptors.binpb`, which works with every protobuf release,
as generated code does not. After editing a `.proto` file, install `grpcio-tools` and run, here:

    python -m grpc_tools.protoc -I. --descriptor_set_out=descriptors.binpb *.proto
"""

from jaxnet.proto import caffe2_pb2, metanet_pb2, predictor_consts_pb2

__all__ = ["caffe2_pb2", "metanet_pb2", "predictor_consts_pb2"]
