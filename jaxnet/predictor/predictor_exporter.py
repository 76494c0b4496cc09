"""A predict net and its parameters in one minidb file, which Caffe2 also reads and writes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxnet import core, workspace
from jaxnet.core.dataflow import external_blobs
from jaxnet.core.tensors import type_code
from jaxnet.engine import to_host
from jaxnet.errors import BuildError, DataError
from jaxnet.host import minidb
from jaxnet.host.databases import FileReader
from jaxnet.host.saving import read_blobs, write_blobs
from jaxnet.predictor.predictor_py_utils import AddBlobs, AddNet, GetNet, get_comp_name
from jaxnet.predictor.predictor_py_utils import predictor_constants as keys
from jaxnet.proto import caffe2_pb2, metanet_pb2
from jaxnet.proto.reading import parse_binary
from jaxnet.workspace.messages import message_of

__all__ = [
    "PredictorExportMeta",
    "get_meta_net_def",
    "load_from_db",
    "prepare_prediction_net",
    "save_to_db",
    "set_model_info",
]


@dataclasses.dataclass
class PredictorExportMeta:
    """What to export.

    `shapes` gives those of inputs and outputs that are not in the workspace. When the model is
    loaded, `global_init_net` runs after the parameters are read, and `extra_init_net` after the
    inputs and outputs are filled with zeros. `name` is appended to the file's keys.
    """

    predict_net: Any
    parameters: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    shapes: Mapping[Any, Sequence[int]] | None = None
    name: str = ""
    extra_init_net: Any = None
    global_init_net: Any = None
    net_type: str | None = None
    num_workers: int | None = None
    trainer_prefix: str | None = None

    def __post_init__(self) -> None:
        self.predict_net = message_of(caffe2_pb2.NetDef, self.predict_net)
        self.parameters = list(dict.fromkeys(map(str, self.parameters)))
        self.inputs, self.outputs = list(map(str, self.inputs)), list(map(str, self.outputs))
        self.shapes = {str(blob): shape for blob, shape in (self.shapes or {}).items()}
        if both := sorted({*self.inputs, *self.outputs}.intersection(self.parameters)):
            raise BuildError("a parameter cannot also be an input or output", got=str(both))

    def inputs_name(self) -> str:
        return get_comp_name(keys.INPUTS_BLOB_TYPE, self.name)

    def outputs_name(self) -> str:
        return get_comp_name(keys.OUTPUTS_BLOB_TYPE, self.name)

    def parameters_name(self) -> str:
        return get_comp_name(keys.PARAMETERS_BLOB_TYPE, self.name)

    def global_init_name(self) -> str:
        return get_comp_name(keys.GLOBAL_INIT_NET_TYPE, self.name)

    def predict_init_name(self) -> str:
        return get_comp_name(keys.PREDICT_INIT_NET_TYPE, self.name)

    def predict_net_name(self) -> str:
        return get_comp_name(keys.PREDICT_NET_TYPE, self.name)


def _zero_fill(name: str, meta: PredictorExportMeta, ws: workspace.Workspace) -> Any:
    value: Any = to_host(ws.store.get(name)) if ws.has_blob(name) else None
    is_tensor = isinstance(value, np.ndarray)
    shape = (meta.shapes or {}).get(name, value.shape if is_tensor else None)
    if shape is None:
        fix = f"run the net once, or pass shapes={{'{name}': ...}}"
        raise BuildError(f"the shape of '{name}' is not known", fix=fix)
    # Caffe2 can fill only these types, and the zeros merely hold a place.
    code = type_code(value.dtype) if is_tensor and value.dtype in (np.int32, np.int64) else None
    return core.CreateOperator(
        "ConstantFill", [], core.BlobReference(name), shape=shape, dtype=code
    )


def _followed_by(net: caffe2_pb2.NetDef, extra: Any) -> caffe2_pb2.NetDef:
    if extra is not None:
        net.op.extend(message_of(caffe2_pb2.NetDef, extra).op)
    net.external_input[:] = external_blobs(net.op)[0]
    return net


def get_meta_net_def(
    predictor_export_meta: PredictorExportMeta, ws: Any = None, db_type: str | None = None
) -> metanet_pb2.MetaNetDef:
    """The nets that load the parameters, make the inputs and outputs, and predict."""
    meta, ws = predictor_export_meta, ws or workspace.Workspace.current
    load = caffe2_pb2.OperatorDef(
        type="Load", input=[keys.PREDICTOR_DBREADER], output=meta.parameters
    )
    loading = caffe2_pb2.NetDef(name="global-init", op=[load], external_output=meta.parameters)
    fills = [_zero_fill(name, meta, ws) for name in dict.fromkeys([*meta.inputs, *meta.outputs])]
    filling = caffe2_pb2.NetDef(name="predict-init", op=fills)
    predicting = caffe2_pb2.NetDef(
        name=meta.predict_net.name,
        op=meta.predict_net.op,
        arg=meta.predict_net.arg,
        external_input=[*meta.inputs, *meta.parameters],
        external_output=meta.outputs,
        type=meta.net_type,
        num_workers=meta.num_workers,
    )
    contents = metanet_pb2.MetaNetDef()
    AddBlobs(contents, meta.parameters_name(), meta.parameters)
    AddBlobs(contents, meta.inputs_name(), meta.inputs)
    AddBlobs(contents, meta.outputs_name(), meta.outputs)
    AddNet(contents, meta.predict_init_name(), _followed_by(filling, meta.extra_init_net))
    AddNet(contents, meta.global_init_name(), _followed_by(loading, meta.global_init_net))
    AddNet(contents, meta.predict_net_name(), predicting)
    return contents


def set_model_info(
    meta_net_def: metanet_pb2.MetaNetDef, project_str: str, model_class_str: str, version: str
) -> None:
    info = meta_net_def.modelInfo
    info.project, info.modelClass, info.version = project_str, model_class_str, version


def save_to_db(
    db_type: str,
    db_destination: str | os.PathLike[str],
    predictor_export_meta: PredictorExportMeta,
    use_ideep: bool = False,
) -> None:
    """Writes the model, with the current workspace's values of its parameters."""
    minidb.require_minidb(db_type)
    store = workspace.Workspace.current.store
    blobs = {keys.META_NET_DEF: get_meta_net_def(predictor_export_meta).SerializeToString()}
    blobs |= {name: to_host(store.get(name)) for name in predictor_export_meta.parameters}
    write_blobs(os.fspath(db_destination), blobs)


def load_from_db(
    filename: str | os.PathLike[str],
    db_type: str,
    device_option: caffe2_pb2.DeviceOption | None = None,
) -> metanet_pb2.MetaNetDef:
    """A file's nets, set to `device_option`. Its global init net then loads the parameters."""
    minidb.require_minidb(db_type)
    path = os.fspath(filename)
    stored = read_blobs(path, lambda name: name == keys.META_NET_DEF).get(keys.META_NET_DEF)
    if not isinstance(stored, bytes):
        fix = "read a file that Save wrote with the Load operator"
        raise DataError(f"{path} is cut off, or is not an exported predictor", fix=fix)
    contents = parse_binary(metanet_pb2.MetaNetDef, stored, f"the list of nets in {path}")
    workspace.Workspace.current.store.put(keys.PREDICTOR_DBREADER, FileReader(path))
    if option := device_option or core.scope.CurrentDeviceScope():
        for entry in contents.nets:
            for op in entry.value.op:
                op.device_option.CopyFrom(option)
    return contents


def prepare_prediction_net(
    filename: str | os.PathLike[str],
    db_type: str,
    device_option: caffe2_pb2.DeviceOption | None = None,
) -> core.Net:
    """Loads a model into the current workspace. Feed its inputs, then `RunNet` the result."""
    contents = load_from_db(filename, db_type, device_option)
    roles = keys.GLOBAL_INIT_NET_TYPE, keys.PREDICT_INIT_NET_TYPE, keys.PREDICT_NET_TYPE
    nets = [GetNet(contents, role) for role in roles]
    if any(net is None for net in nets):
        what = f"{os.fspath(filename)} lacks one of the nets {', '.join(roles)}"
        raise DataError(what, got=str([entry.key for entry in contents.nets]))
    workspace.RunNetOnce(nets[0])
    workspace.RunNetOnce(nets[1])
    predict_net = core.Net(nets[2])
    workspace.CreateNet(predict_net)
    return predict_net
