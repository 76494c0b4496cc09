"""Reads a model from a message, bytes or a file."""

from __future__ import annotations

import os
from typing import TypeAlias

import onnx
from google.protobuf.message import DecodeError

from jaxnet.errors import DataError

ModelSource: TypeAlias = onnx.ModelProto | bytes | str | os.PathLike[str]


def load_model(source: ModelSource) -> onnx.ModelProto:
    """Tensors stored outside a model's file are read from its folder, and from nowhere else."""
    if isinstance(source, onnx.ModelProto):
        model, where = source, ""
    elif isinstance(source, bytes):
        model, where = _parse(source, ""), ""
    elif isinstance(source, str | os.PathLike):
        model, where = _read(os.fspath(source)), os.fspath(source)
    else:
        what = "a model must be an onnx.ModelProto, its bytes or the path of its file"
        raise DataError(what, got=type(source).__name__)
    if not model.HasField("graph"):
        raise DataError("this is not an ONNX model: it has no graph", where=where)
    return model


def _parse(content: bytes, where: str) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(content)
    except DecodeError:
        raise DataError("this is not an ONNX model, or it is cut short", where=where) from None


def _read(path: str) -> onnx.ModelProto:
    try:
        with open(path, "rb") as file:
            model = _parse(file.read(), path)
    except OSError as error:
        raise DataError("cannot read the model", where=path, got=error.strerror or "") from None
    try:
        # This refuses absolute paths, `..` and links.
        onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise DataError(
            "cannot read the tensors that are stored beside the model",
            where=path,
            got=str(error),
            fix="keep them as plain files in the model's folder",
        ) from None
    return model
