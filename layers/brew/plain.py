"""Helpers without parameters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jaxnet import core
from jaxnet.core import control_flow
from jaxnet.errors import BuildError
from jaxnet.layers import optimizer
from jaxnet.layers.brew.registry import Helper, helper
from jaxnet.layers.brew.weighted import Blob


def _named(function: Helper, name: str, op_type: str) -> Helper:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Adds the operator {op_type}."
    return helper(function)


def _operator(name: str, op_type: str) -> Helper:
    def add(model: Any, blob_in: Any, blob_out: Any = None, **kwargs: Any) -> Any:
        for unused in ("order", "enable_tensor_core"):
            kwargs.pop(unused, None)
        return getattr(model.net, op_type)(blob_in, blob_out, **kwargs)

    return _named(add, name, op_type)


def _image_operator(name: str, op_type: str, *extra_outputs: str) -> Helper:
    def add(model: Any, blob_in: Blob, blob_out: Blob, order: str = "NCHW", **kwargs: Any) -> Any:
        outputs = [blob_out, *(blob_out + suffix for suffix in extra_outputs)]
        results = getattr(model.net, op_type)(blob_in, outputs, order=order, **kwargs)
        return core.output_to_list(results)[0]

    return _named(add, name, op_type)


accuracy = _operator("accuracy", "Accuracy")
arg_min = _operator("arg_min", "ArgMin")
batch_mat_mul = _operator("batch_mat_mul", "BatchMatMul")
mat_mul = _operator("mat_mul", "MatMul")
reduce_sum = _operator("reduce_sum", "ReduceSum")
relu = _operator("relu", "Relu")
softmax = _operator("softmax", "Softmax")
sub = _operator("sub", "Sub")
sum = _operator("sum", "Sum")
tanh = _operator("tanh", "Tanh")
transpose = _operator("transpose", "Transpose")
average_pool = _image_operator("average_pool", "AveragePool")
lrn = _image_operator("lrn", "LRN", "_scale")
max_pool = _image_operator("max_pool", "MaxPool")
add_weight_decay = helper(optimizer.add_weight_decay)


@helper
def dropout(
    model: Any, blob_in: Blob, blob_out: Blob, is_test: bool | None = None, **kwargs: Any
) -> Any:
    if is_test is None:
        raise BuildError("dropout must know whether it trains.", fix="pass is_test=True or False")
    outputs = [blob_out, "_" + blob_out + "_mask"]
    return model.net.Dropout(blob_in, outputs, is_test=int(is_test), **kwargs)[0]


@helper
def concat(
    model: Any, blobs_in: Iterable[Blob], blob_out: Blob, order: str = "NCHW", **kwargs: Any
) -> Any:
    """Joins along `axis`, or else along the channels."""
    if "axis" not in kwargs:
        kwargs["order"] = order
    return model.net.Concat(blobs_in, [blob_out, "_" + blob_out + "_concat_dims"], **kwargs)[0]


@helper
def depth_concat(model: Any, blobs_in: Iterable[Blob], blob_out: Blob, **kwargs: Any) -> Any:
    return concat(model, blobs_in, blob_out, **kwargs)


@helper
def iter(model: Any, blob_out: Blob, **kwargs: Any) -> Any:
    """A blob that counts the runs of the net."""
    model.param_init_net.ConstantFill([], blob_out, shape=[1], value=0, dtype=core.DataType.INT64)
    return model.net.Iter(blob_out, blob_out, **kwargs)


@helper
def db_input(model: Any, blobs_out: Any, batch_size: int, db: str, db_type: str) -> Any:
    """Reads a batch from a database at each run."""
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)


@helper
def cond(
    model: Any,
    cond_blob: Blob,
    external_blobs: Iterable[Blob],
    then_model: Any,
    else_model: Any = None,
) -> None:
    """Runs one of two models' nets. Of what they write, `external_blobs` are seen outside."""
    otherwise = else_model and else_model.net
    control_flow.add_if_op(model.net, cond_blob, external_blobs, then_model.net, otherwise)


@helper
def loop(
    model: Any,
    cond_blob: Blob,
    external_blobs: Iterable[Blob],
    loop_model: Any,
    cond_model: Any = None,
) -> None:
    """Runs a model's net while `cond_blob` holds. `cond_model` runs before each test."""
    test = cond_model and cond_model.net
    control_flow.add_while_op(model.net, cond_blob, external_blobs, loop_model.net, test)
