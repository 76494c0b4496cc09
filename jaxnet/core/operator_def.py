"""Makes `OperatorDef` and `Argument` messages from Python values."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from google.protobuf.message import Message

from jaxnet import origins
from jaxnet.core.blob_reference import BlobReference, blob_references
from jaxnet.core.scope import CurrentDeviceScope
from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2

__all__ = ["CreateOperator", "MakeArgument"]

# Each is called with every new operator. Immediate mode runs them from here.
listeners: list[Callable[[caffe2_pb2.OperatorDef], object]] = []

_LIST_FIELDS = {"i": "ints", "f": "floats", "s": "strings", "n": "nets", "t": "tensors"}


def _field_and_value(key: str, value: Any) -> tuple[str, Any]:
    if isinstance(value, numbers.Integral | np.bool_):
        return "i", int(value)
    if isinstance(value, numbers.Real):
        return "f", float(value)
    if isinstance(value, bytes):
        return "s", bytes(value)
    if isinstance(value, str | BlobReference):
        return "s", str(value).encode()
    if isinstance(value, caffe2_pb2.NetDef):
        return "n", value
    if isinstance(value, caffe2_pb2.TensorProto):
        return "t", value
    if isinstance(value, Message):
        return "s", value.SerializeToString()
    raise BuildError(
        f"argument '{key}' must be a number, a string, a message or a flat list of one of those",
        got=f"{value!r:.80}",
        fix="pass net.Proto()" if hasattr(value, "Proto") else "",
    )


def MakeArgument(key: str, value: Any) -> caffe2_pb2.Argument:
    """An operator's argument. An array is flattened; floats are stored in 32 bits."""
    argument = caffe2_pb2.Argument(name=key)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        array = np.asarray(value).ravel()
        if array.dtype.kind in "fiu":
            target = argument.floats if array.dtype.kind == "f" else argument.ints
            target.extend(array.tolist())
            return argument
        value = array.tolist()
    if isinstance(value, str | bytes | dict) or not isinstance(value, Iterable):
        field, item = _field_and_value(key, value)
        if isinstance(item, Message):
            getattr(argument, field).CopyFrom(item)
        else:
            setattr(argument, field, item)
        return argument
    pairs = [_field_and_value(key, item) for item in value]
    fields = {field for field, _ in pairs}
    if fields == {"i", "f"}:
        fields = {"f"}
    if len(fields) > 1:
        raise BuildError(f"argument '{key}' mixes kinds of values", got=f"{value!r:.80}")
    for field in fields:
        getattr(argument, _LIST_FIELDS[field]).extend(item for _, item in pairs)
    return argument


def CreateOperator(
    operator_type: str,
    inputs: Any,
    outputs: Any,
    name: str = "",
    control_input: Any = None,
    device_option: caffe2_pb2.DeviceOption | None = None,
    arg: Iterable[caffe2_pb2.Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """An operator in the current name and device scopes. Keywords, unless None, are arguments."""
    op = caffe2_pb2.OperatorDef(
        type=operator_type,
        name=name,
        input=[str(blob) for blob in blob_references(inputs)],
        output=[str(blob) for blob in blob_references(outputs)],
        control_input=[str(blob) for blob in blob_references(control_input or [])],
        device_option=CurrentDeviceScope() if device_option is None else device_option,
        arg=arg,
        engine=engine,
        debug_info=debug_info,
    )
    if (seed := kwargs.pop("random_seed", None)) is not None:
        op.device_option.random_seed = seed
    op.arg.extend(MakeArgument(key, value) for key, value in kwargs.items() if value is not None)
    origins.remember(op)
    for listener in listeners:
        listener(op)
    return op
