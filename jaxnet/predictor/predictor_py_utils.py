"""Reads and edits a `MetaNetDef`: the nets and lists of blobs of an exported predictor, by key."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jaxnet.proto import caffe2_pb2, metanet_pb2, predictor_consts_pb2

__all__ = [
    "AddBlobs",
    "AddNet",
    "AddPlan",
    "GetApplicationSpecificInfo",
    "GetArgumentByName",
    "GetBlobs",
    "GetBlobsByTypePrefix",
    "GetBlobsOrder",
    "GetNet",
    "GetPlan",
    "ReplaceBlobs",
    "SetBlobsOrder",
    "get_comp_name",
    "predictor_constants",
]

predictor_constants = predictor_consts_pb2.PredictorConsts()


def get_comp_name(string: str, name: str) -> str:
    """The key `string` for the submodel `name`."""
    return f"{string}_{name}" if name else string


def _value(entries: Iterable[Any], key: str) -> Any:
    return next((entry.value for entry in entries if entry.key == key), None)


def GetNet(meta_net_def: metanet_pb2.MetaNetDef, key: str) -> caffe2_pb2.NetDef | None:
    return _value(meta_net_def.nets, key)


def GetPlan(meta_net_def: metanet_pb2.MetaNetDef, key: str) -> caffe2_pb2.PlanDef | None:
    return _value(meta_net_def.plans, key)


def GetBlobs(meta_net_def: metanet_pb2.MetaNetDef, key: str) -> list[str]:
    return list(_value(meta_net_def.blobs, key) or ())


def GetBlobsByTypePrefix(meta_net_def: metanet_pb2.MetaNetDef, blob_type_prefix: str) -> list[str]:
    lists = (entry.value for entry in meta_net_def.blobs if entry.key.startswith(blob_type_prefix))
    return list(dict.fromkeys(name for names in lists for name in names))


def GetApplicationSpecificInfo(meta_net_def: metanet_pb2.MetaNetDef, key: str) -> str | None:
    return _value(meta_net_def.applicationSpecificInfo, key)


def GetBlobsOrder(meta_net_def: metanet_pb2.MetaNetDef) -> list[str]:
    return list(meta_net_def.blobsOrder)


def GetArgumentByName(net_def: caffe2_pb2.NetDef, arg_name: str) -> caffe2_pb2.Argument | None:
    return next((argument for argument in net_def.arg if argument.name == arg_name), None)


def AddBlobs(meta_net_def: metanet_pb2.MetaNetDef, blob_name: str, blob_def: Iterable[str]) -> None:
    ReplaceBlobs(meta_net_def, blob_name, [*GetBlobs(meta_net_def, blob_name), *blob_def])


def ReplaceBlobs(
    meta_net_def: metanet_pb2.MetaNetDef, blob_name: str, blob_def: Iterable[str]
) -> None:
    names = _value(meta_net_def.blobs, blob_name)
    if names is None:
        names = meta_net_def.blobs.add(key=blob_name).value
    names[:] = [str(blob) for blob in blob_def]


def AddNet(meta_net_def: metanet_pb2.MetaNetDef, net_name: str, net_def: caffe2_pb2.NetDef) -> None:
    meta_net_def.nets.add(key=net_name, value=net_def)


def AddPlan(
    meta_net_def: metanet_pb2.MetaNetDef, plan_name: str, plan_def: caffe2_pb2.PlanDef
) -> None:
    meta_net_def.plans.add(key=plan_name, value=plan_def)


def SetBlobsOrder(meta_net_def: metanet_pb2.MetaNetDef, blobs_order: Iterable[str]) -> None:
    meta_net_def.blobsOrder[:] = blobs_order
