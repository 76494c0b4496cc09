"""`Net`: a list of operators under construction."""

from __future__ import annotations

import functools
import sys
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxnet import origins
from jaxnet.core import operator_table
from jaxnet.core.blob_reference import BlobReference, blob_references
from jaxnet.core.devices import DeviceOption
from jaxnet.core.gradients import GradientRegistry, GradientSlice
from jaxnet.core.net_composition import ComposableNet
from jaxnet.core.operator_def import CreateOperator, MakeArgument, listeners
from jaxnet.core.python_ops import python_arguments
from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2

__all__ = ["Net", "get_net_name", "output_to_list"]


def _call_site() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxnet."):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}:{frame.f_code.co_name}"


def _filler_for(dtype: np.dtype) -> str:
    if dtype.kind in "iu":
        return "GivenTensorIntFill" if np.can_cast(dtype, np.int32) else "GivenTensorInt64Fill"
    if dtype.kind in "SUO":
        return "GivenTensorStringFill"
    return "GivenTensorBoolFill" if dtype.kind == "b" else "GivenTensorFill"


class Net(ComposableNet):
    """Operators that run in order. Every operator type is a method:

        y = net.FC(["x", "w", "b"], "y", axis=1)

    The second parameter names the outputs, or counts them; by default there is one. The result is
    a `BlobReference`, or a tuple of them. A net's name is made unique within the process.
    """

    def __init__(self, name_or_proto: str | caffe2_pb2.NetDef, inplace: bool = False) -> None:
        super().__init__(name_or_proto, inplace)
        self._call_sites: dict[str, str] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        operator_table.require_attribute("Net", op_type)
        return functools.partial(self._CreateAndAddToSelf, op_type)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *operator_table.RegisteredOperators()]

    def _CreateAndAddToSelf(
        self, op_type: str, /, inputs: Any, outputs: Any = None, **kwargs: Any
    ) -> Any:
        inputs = blob_references(inputs)
        if outputs is None:
            outputs = self.NextName(op_type)
        elif isinstance(outputs, int):
            outputs = [self.NextName(op_type, output_id) for output_id in range(outputs)]
        op = CreateOperator(op_type, inputs, outputs, **kwargs)
        for name in op.input:
            if not self.BlobIsDefined(name):
                self._add_input(name)
        self.extend_ops([op])
        self._call_sites[origins.key(op.type, op.input, op.output)] = _call_site()
        results = tuple(BlobReference(name, self) for name in op.output)
        return results[0] if len(results) == 1 else results or None

    def PopulateProtoWithFileName(self) -> None:
        """Names each operator `file:line:function`, after the call that added it."""
        for op in self._net.op:
            op.name = self._call_sites.get(origins.key(op.type, op.input, op.output), op.name)

    def AddArgument(self, arg_name: str, arg_value: Any) -> None:
        self._net.arg.append(MakeArgument(arg_name, arg_value))

    def Const(self, array: Any, blob_out: Any = None, dtype: DTypeLike | None = None) -> Any:
        """A constant: float32, int32, int64, bool or strings, whichever holds `array`'s kind."""
        outputs = 1 if blob_out is None else blob_out
        if isinstance(array, bool):
            return self.ConstantFill([], outputs, dtype=caffe2_pb2.TensorProto.BOOL, value=array)
        array = np.asarray(array, dtype)
        return getattr(self, _filler_for(array.dtype))([], outputs, shape=array.shape, values=array)

    def LogInfo(self, *msg_or_blobs: Any) -> None:
        """Prints messages and blobs when the net runs."""
        for item in msg_or_blobs:
            if not isinstance(item, BlobReference):
                item = self.Const(str(item), self.NextName("log"))
            self.Print(item, [])

    def Python(
        self,
        f: Any,
        grad_f: Any = None,
        python_func_type: Callable[..., Any] | None = None,
        pass_workspace: bool = False,
        grad_output_indices: Iterable[int] | None = None,
        grad_input_indices: Iterable[int] | None = None,
    ) -> Callable[..., Any]:
        """An operator type that calls `f(inputs, outputs)`: `net.Python(f)(["x"], ["y"])`.

        Both are lists of tensors; read `inputs[0].data` and call `outputs[0].feed(array)`.
        `grad_f` reads the inputs, the outputs and the gradients of the outputs
        `grad_output_indices`, and writes those of the inputs `grad_input_indices` (default: all).
        With `pass_workspace` both also get the workspace. The net is compiled around the call.
        """
        arguments = python_arguments(
            f, grad_f, python_func_type, pass_workspace, grad_output_indices, grad_input_indices
        )
        return functools.partial(self._CreateAndAddToSelf, "Python", **arguments)

    def AddGradientOperators(self, ys: Any, skip: int = 0) -> dict[BlobReference, Any]:
        """Appends the backward pass of all but the first `skip` operators.

        `ys` lists the losses, or maps each to the blob that holds its gradient. Returns each
        blob's gradient: a `BlobReference`, or a `GradientSlice` for a table that was looked up.
        """
        ops, gradients = GradientRegistry.GetBackwardPass(self._net.op[skip:], ys)
        for op in ops:
            for listener in listeners:
                listener(op)
        self.extend_ops(ops)
        return gradients

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """A slice in which each row occurs once, with the sum or mean of its gradients."""
        if aggregator.lower() not in ("sum", "mean"):
            raise BuildError("the aggregator must be 'sum' or 'mean'", got=repr(aggregator))
        rows, segments = self.Unique([g.indices], 2)
        reduce = getattr(self, f"UnsortedSegment{aggregator.capitalize()}")
        return GradientSlice(indices=rows, values=reduce([g.values, segments], 1))

    def set_rand_seed(
        self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False
    ) -> None:
        """Seeds the operators added so far: by position, by content, or all with `seed` itself."""
        if sequence_seed and seed_on_op_def:
            raise BuildError("seed by position or by content", fix="pass sequence_seed=False")
        for position, op in enumerate(self._net.op):
            op.device_option.ClearField("random_seed")
            offset = zlib.crc32(op.SerializeToString()) if seed_on_op_def else 0
            op.device_option.random_seed = (seed + (position if sequence_seed else offset)) % 2**32

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        """Selects accelerator `gpu_id`. Without one, the net runs on the CPU after a warning."""
        self._net.device_option.CopyFrom(DeviceOption(caffe2_pb2.CUDA, gpu_id))

    def RunAllOnMKL(self) -> None:
        """Selects the CPU."""
        self._net.device_option.CopyFrom(DeviceOption(caffe2_pb2.CPU))

    RunAllOnIDEEP = RunAllOnMKL


def get_net_name(netlike: Net | caffe2_pb2.NetDef) -> str:
    return netlike.name if isinstance(netlike, caffe2_pb2.NetDef) else str(netlike)


def output_to_list(op_output: Any) -> list[BlobReference]:
    """What adding an operator returned, as a list."""
    return [op_output] if isinstance(op_output, BlobReference) else list(op_output or [])
