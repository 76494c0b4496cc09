import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from jaxnet import proto
from jaxnet.proto import caffe2_pb2, metanet_pb2


def test_messages_of_different_files_nest_and_pickle():
    meta = metanet_pb2.MetaNetDef()
    meta.nets.add(key="key", value=caffe2_pb2.NetDef(name="net"))
    assert pickle.loads(pickle.dumps(meta)) == meta


def test_the_stored_descriptors_match_the_proto_files(tmp_path):
    pytest.importorskip("grpc_tools")
    folder = Path(proto.__file__).parent
    files = sorted(path.name for path in folder.glob("*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I."]
    subprocess.run(
        [*protoc, f"--descriptor_set_out={tmp_path}/new", *files], cwd=folder, check=True
    )
    stored, new = (path.read_bytes() for path in (folder / "descriptors.binpb", tmp_path / "new"))
    assert FileDescriptorSet.FromString(stored) == FileDescriptorSet.FromString(new)
