"""A model as two nets, the form of `init_net.pb` and `predict_net.pb` files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxnet import core
from jaxnet.core.dataflow import external_blobs
from jaxnet.errors import DataError
from jaxnet.host.blobs import describe
from jaxnet.proto import caffe2_pb2
from jaxnet.workspace.messages import message_of

__all__ = ["Export", "add_tensor"]

_FILLERS = {
    "float32": "GivenTensorFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
    "object": "GivenTensorStringFill",
}


def add_tensor(net: caffe2_pb2.NetDef, name: object, blob: np.ndarray) -> None:
    """Appends an operator that writes `blob`."""
    if not isinstance(blob, np.ndarray) or blob.dtype.name not in _FILLERS:
        fix = "convert it to float32, or export with predictor_exporter.save_to_db"
        raise DataError(f"an init net cannot hold '{name}' exactly", got=describe(blob), fix=fix)
    values = [blob.tobytes()] if blob.dtype == np.uint8 else blob
    arguments = [core.MakeArgument("shape", blob.shape), core.MakeArgument("values", values)]
    net.op.add(type=_FILLERS[blob.dtype.name], output=[str(name)], arg=arguments)


def Export(
    workspace: Any, net: Any, params: Iterable[object]
) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
    """An init net with the values that `params` have in `workspace`, and a predict net.

    The predict net's external inputs start with those that are not parameters. Its external
    outputs are the declared ones, or else the blobs that no operator reads.
    """
    init_net, predict_net = caffe2_pb2.NetDef(), caffe2_pb2.NetDef()
    predict_net.CopyFrom(message_of(caffe2_pb2.NetDef, net))
    parameters = dict.fromkeys(map(str, params))
    reads, unread = external_blobs(predict_net.op)
    inputs = [name for name in reads if name not in parameters]
    for name in parameters:
        add_tensor(init_net, name, workspace.FetchBlob(name))
    for name in inputs:  # Caffe2 creates a net only once its inputs exist
        add_tensor(init_net, name, np.zeros((1, 1), np.float32))
    predict_net.external_input[:] = [*inputs, *parameters]
    predict_net.external_output[:] = list(predict_net.external_output) or unread
    return init_net, predict_net
