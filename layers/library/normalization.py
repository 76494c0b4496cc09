"""Layers that behave differently in training, and layer normalization."""

from __future__ import annotations

from typing import Any

from jaxnet import core
from jaxnet.layers.library import inputs
from jaxnet.layers.library.inputs import filled
from jaxnet.layers.model_layer import ModelLayer

__all__ = ["BatchNormalization", "Dropout", "LayerNormalization"]


class Dropout(ModelLayer):
    """In training, zeroes a share `ratio` of the elements and scales the rest up."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "dropout",
        ratio: float = 0.5,
        dropout_for_eval: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        if not 0 <= ratio < 1:
            raise self.error("needs a ratio from 0 up to 1", got=repr(ratio))
        self.ratio, self.dropout_for_eval = float(ratio), dropout_for_eval
        inputs.floats(self, input_record, rank=0)
        self.output_schema = input_record.with_blobs([self.get_next_blob_reference("output")])

    def add_train_ops(self, net: core.Net) -> None:
        self._drop(net, is_test=False)

    def add_ops(self, net: core.Net) -> None:
        self._drop(net, is_test=not self.dropout_for_eval)

    def _drop(self, net: core.Net, is_test: bool) -> None:
        outputs = [self.output_schema(), "d_mask"]
        net.Dropout(self.input_record(), outputs, ratio=self.ratio, is_test=int(is_test))


class BatchNormalization(ModelLayer):
    """Normalizes each channel over the batch in training, and by running averages otherwise."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "batch_normalization",
        scale_optim: Any = None,
        bias_optim: Any = None,
        momentum: float = 0.9,
        order: str = "NCHW",
        scale_init_value: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.floats(self, input_record)
        if len(shape) not in (1, 3) or order not in ("NCHW", "NHWC"):
            raise self.error("takes vectors, or images in the order NCHW or NHWC")
        self.momentum, self.order = inputs.share(self, "momentum", momentum), order
        self.flat = len(shape) == 1
        channels = shape[:1] if order == "NCHW" else shape[-1:]
        scale = filled(float(scale_init_value))
        self.scale = self.create_param("scale", channels, scale, scale_optim)
        self.bias = self.create_param("bias", channels, filled(0.0), bias_optim)
        self.rm = self.create_param("running_mean", channels, filled(0.0), model.NoOptim)
        self.riv = self.create_param("running_inv_var", channels, filled(1.0), model.NoOptim)
        self.output_schema = self.new_output(shape)

    def add_train_ops(self, net: core.Net) -> None:
        self._normalize(net, [self.rm, self.riv, "bn_saved_mean", "bn_saved_iv"])

    def add_ops(self, net: core.Net) -> None:
        self._normalize(net, [])

    def _normalize(self, net: core.Net, statistics: list[Any]) -> None:
        x, output = self.input_record(), self.output_schema()
        pixel_axes = [2, 3] if self.order == "NCHW" else [1, 2]
        if self.flat:
            x = net.ExpandDims(x, "image", dims=pixel_axes)
        net.SpatialBN(
            [x, self.scale, self.bias, self.rm, self.riv],
            [output, *statistics],
            momentum=self.momentum,
            is_test=int(not statistics),
            order=self.order,
        )
        if self.flat:
            net.Squeeze(output, output, dims=pixel_axes)


class LayerNormalization(ModelLayer):
    """Normalizes each example from `axis` on, then scales and shifts along that axis.

    `use_layer_norm_op` is accepted for Caffe2's sake; the result does not depend on it.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "layer_normalization",
        scale_optim: Any = None,
        bias_optim: Any = None,
        epsilon: float = 1e-4,
        axis: int = 1,
        use_layer_norm_op: bool = True,
        scale_init_value: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.floats(self, input_record)
        if not 1 <= axis <= len(shape):
            raise self.error(f"needs an axis from 1 to {len(shape)}", got=f"axis={axis}")
        self.axis, self.epsilon, size = axis, float(epsilon), [shape[axis - 1]]
        self.scale = self.create_param("scale", size, filled(float(scale_init_value)), scale_optim)
        self.bias = self.create_param("bias", size, filled(0.0), bias_optim)
        self.output_schema = self.new_output(shape)

    def add_ops(self, net: core.Net) -> None:
        outputs, axis = ["ln_output", "ln_mean", "ln_stdev"], self.axis
        normal, _, _ = net.LayerNorm(self.input_record(), outputs, axis=axis, epsilon=self.epsilon)
        scaled = net.Mul([normal, self.scale], "ln_scaled", broadcast=1, axis=axis)
        net.Add([scaled, self.bias], self.output_schema(), broadcast=1, axis=axis)
