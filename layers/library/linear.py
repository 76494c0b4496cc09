"""Layers that multiply by a matrix or add a vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jaxnet import core
from jaxnet.layers.library import inputs
from jaxnet.layers.library.inputs import or_default
from jaxnet.layers.model_layer import ModelLayer

__all__ = ["FC", "AddBias", "Conv", "FCWithoutBias", "SamplingTrainableMixin"]


class SamplingTrainableMixin:
    """For a layer with one row of each parameter per output, so `SamplingTrain` can pick rows.

    The layer defines `param_blobs` and `_add_ops(net, params)`.
    """

    param_blobs: Any
    _add_ops: Any
    train_param_blobs: list[core.BlobReference] | None = None

    def add_ops(self, net: core.Net) -> None:
        self._add_ops(net, self.param_blobs)

    def add_train_ops(self, net: core.Net) -> None:
        self._add_ops(net, self.train_param_blobs or self.param_blobs)


class FC(SamplingTrainableMixin, ModelLayer):
    """`x @ w.T + b`, with `w` and `b` drawn uniformly from +-1/sqrt(inputs).

    Args:
        clip_param: `(least, most)` for the parameters as they are used; either may be None.
        max_fc_size: Splits `w` into blobs of at most this many elements.
        axis: The input's axes from this one on are flattened; 0 is the batch.
        transposed: Stores `w` as [inputs, outputs].
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dims: int,
        weight_init: Any = None,
        bias_init: Any = None,
        weight_optim: Any = None,
        bias_optim: Any = None,
        name: str = "fc",
        weight_reg: Any = None,
        bias_reg: Any = None,
        clip_param: Sequence[float | None] | None = None,
        max_fc_size: int | None = None,
        axis: int = 1,
        transposed: bool = False,
        uniform_weight_init_scale_numerator: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.floats(self, input_record)
        outputs = inputs.size(self, "output_dims", output_dims)
        if not 1 <= axis <= len(shape):
            raise self.error(f"needs an axis from 1 to {len(shape)}", got=f"axis={axis}")
        self.axis, self.transposed = axis, transposed
        bounds = zip(("min", "max"), clip_param or ())
        self.clip = {end: float(bound) for end, bound in bounds if bound is not None}
        width = math.prod(shape[axis - 1 :])
        fill = inputs.uniform(math.sqrt(uniform_weight_init_scale_numerator / width))
        most = max(1, max_fc_size // width) if max_fc_size and max_fc_size > 0 else outputs
        self.param_blobs = []
        for part, start in enumerate(range(0, outputs, most)):
            rows, tail = min(most, outputs - start), "" if most >= outputs else f"_sub_{part}"
            w_shape = [width, rows] if transposed else [rows, width]
            w_fill, b_fill = or_default(weight_init, fill), or_default(bias_init, fill)
            self.param_blobs += [
                self.create_param("w" + tail, w_shape, w_fill, weight_optim, None, weight_reg),
                self.create_param("b" + tail, [rows], b_fill, bias_optim, None, bias_reg),
            ]
        self.w, self.b = self.param_blobs[:2]
        self.output_schema = self.new_output((*shape[: axis - 1], outputs))

    def _add_ops(self, net: core.Net, params: list[Any]) -> None:
        if self.clip:
            params = [net.Clip(p, f"clipped_{at}", **self.clip) for at, p in enumerate(params)]
        multiply = net.FCTransposed if self.transposed else net.FC
        x, output = self.input_record(), self.output_schema()
        if len(params) == 2:
            multiply([x, *params], output, axis=self.axis)
            return
        pairs = enumerate(zip(params[::2], params[1::2]))
        parts = [multiply([x, *pair], f"output_sub_{at}", axis=self.axis) for at, pair in pairs]
        net.Concat(parts, [output, output + "_concat_dims"], axis=self.axis)


class FCWithoutBias(SamplingTrainableMixin, ModelLayer):
    """`x @ w.T`."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dims: int,
        weight_init: Any = None,
        weight_optim: Any = None,
        name: str = "fc_without_bias",
        uniform_weight_init_scale_numerator: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        (width,) = inputs.floats(self, input_record, rank=1)
        outputs = inputs.size(self, "output_dims", output_dims)
        fill = inputs.uniform(math.sqrt(uniform_weight_init_scale_numerator / width))
        self.w = self.create_param(
            "w", [outputs, width], or_default(weight_init, fill), weight_optim
        )
        self.param_blobs = [self.w]
        self.output_schema = self.new_output([outputs])

    def _add_ops(self, net: core.Net, params: list[Any]) -> None:
        net.MatMul([self.input_record(), *params], self.output_schema(), trans_b=1)


class AddBias(ModelLayer):
    """`x + b`, where `b` has the shape of a row."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        bias_init: Any = None,
        bias_optim: Any = None,
        name: str = "add_bias",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.floats(self, input_record)
        fill = or_default(bias_init, inputs.uniform(shape[0] ** -0.5))
        self.b = self.create_param("b", shape, fill, bias_optim)
        self.output_schema = self.new_output(shape, dtype=input_record.field_type().base)

    def add_ops(self, net: core.Net) -> None:
        net.Add([self.input_record(), self.b], self.output_schema(), broadcast=1)


class Conv(ModelLayer):
    """A 2-D convolution. A padding of None is half the kernel, rounded down.

    As in Caffe2 the output record declares only the channels. Call `set_type` on it with the
    whole shape before giving it to another layer.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dim: int,
        kernel_h: int,
        kernel_w: int,
        stride_h: int,
        stride_w: int,
        pad_b: int | None = None,
        pad_l: int | None = None,
        pad_r: int | None = None,
        pad_t: int | None = None,
        order: str = "NHWC",
        kernel_init: Any = None,
        bias_init: Any = None,
        kernel_optim: Any = None,
        bias_optim: Any = None,
        name: str = "conv",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.floats(self, input_record, rank=3)
        outputs, window = inputs.size(self, "output_dim", output_dim), [kernel_h, kernel_w]
        if order not in ("NHWC", "NCHW"):
            raise self.error("needs the order NHWC or NCHW", got=repr(order))
        kernel = [outputs, *window, shape[2]] if order == "NHWC" else [outputs, shape[0], *window]
        pads = {"pad_t": pad_t, "pad_l": pad_l, "pad_b": pad_b, "pad_r": pad_r}
        self.arguments: dict[str, Any] = {
            side: (size - 1) // 2 if pad is None else pad
            for (side, pad), size in zip(pads.items(), window * 2)
        }
        self.arguments.update(kernel_h=kernel_h, kernel_w=kernel_w, order=order)
        self.arguments.update(stride_h=stride_h, stride_w=stride_w)
        kernel_fill = or_default(kernel_init, ("XavierFill", {}))
        bias_fill = or_default(bias_init, inputs.filled(0.0))
        self.kernel = self.create_param("conv_kernel", kernel, kernel_fill, kernel_optim)
        self.bias = self.create_param("conv_bias", [outputs], bias_fill, bias_optim)
        self.output_schema = self.new_output([outputs])

    def add_ops(self, net: core.Net) -> None:
        operands = [self.input_record(), self.kernel, self.bias]
        net.Conv(operands, self.output_schema(), **self.arguments)
