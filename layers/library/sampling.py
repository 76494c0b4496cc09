"""Layers that train on a sample of the outputs or of the batch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.layers.library import inputs
from jaxnet.layers.library.linear import SamplingTrainableMixin
from jaxnet.layers.model_layer import ModelLayer, get_layer_class

__all__ = ["FCWithBootstrap", "SamplingTrain", "UniformSampling"]


class UniformSampling(ModelLayer):
    """The batch's own ids, then others from [0, num_elements) to make `num_samples` in all.

    The output has the fields `samples` and `sampling_prob`.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        num_samples: int,
        num_elements: int,
        name: str = "uniform_sampling",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        inputs.dense(self, input_record, rank=0)
        if not 0 < num_samples < num_elements:
            raise self.error(
                "needs 0 < num_samples < num_elements", got=f"{num_samples} and {num_elements}"
            )
        self.num_elements, count = num_elements, np.array([num_samples], np.int64)
        chance = inputs.filled(num_samples / num_elements)
        self.count = self.create_param("num_examples", [1], count, model.NoOptim)
        self.prob = self.create_param("prob", [num_samples], chance, model.NoOptim)
        self.output_schema = schema.Struct(
            ("samples", self.new_output((), "samples", input_record.field_type().base)),
            ("sampling_prob", schema.Scalar(np.float32, self.prob)),
        )

    def add_ops(self, net: core.Net) -> None:
        given, samples = self.input_record(), self.output_schema.samples()
        net.StopGradient(self.prob, self.prob)
        missing = net.Sub([self.count, net.Shape(given, "given")], "missing")
        drawn = net.UniqueUniformFill(
            [missing, given],
            "drawn",
            min=0,
            max=self.num_elements - 1,
            input_as_shape=True,
            dtype=schema.data_type_for_dtype(self.input_record.field_type().base),
        )
        net.Concat([given, drawn], [samples, "split_info"], axis=0)
        net.StopGradient(samples, samples)


class SamplingTrain(ModelLayer):
    """A wide layer, of which training computes only the outputs `indices`.

    The input has the fields `input` and `indices`, and for `subtract_log_odd` also
    `sampling_prob`. Further arguments go to the layer that `prediction_layer` names.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        prediction_layer: str,
        output_dims: int,
        subtract_log_odd: bool = True,
        name: str = "sampling_train",
        tags: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, tags=tags)
        x, self.indices = inputs.fields(self, "input", "indices")
        self.chances = inputs.fields(self, "sampling_prob")[0] if subtract_log_odd else None
        kind: Any = get_layer_class(prediction_layer)
        if not issubclass(kind, SamplingTrainableMixin) or kwargs.get("transposed"):
            raise self.error("needs a layer with a row for each output", got=prediction_layer)
        self._prediction_layer: Any = kind(model, x, output_dims=output_dims, **kwargs)
        inner = self._prediction_layer
        inner.train_param_blobs = [
            inner.get_next_blob_reference(blob.GetUnscopedName() + "_sampled")
            for blob in inner.param_blobs
        ]
        self.params, self.output_schema = inner.params, inner.output_schema

    def add_ops(self, net: core.Net) -> None:
        self._prediction_layer.add_ops(net)

    def add_train_ops(self, net: core.Net) -> None:
        inner, output = self._prediction_layer, self.output_schema()
        for whole, sampled in zip(inner.param_blobs, inner.train_param_blobs):
            net.Gather([whole, self.indices()], sampled)
        inner.add_train_ops(net)
        if self.chances is not None:
            net.Sub([output, net.Log(self.chances(), "log_q")], output, broadcast=1)


class FCWithBootstrap(ModelLayer):
    """Several `FC`s, each trained on its own resampling of the batch.

    For each, the output has the rows drawn (`bootstrap_iteration_<i>/indices`) and the results
    (`bootstrap_iteration_<i>/preds`). Outside training the results are for the batch as it is.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dims: int,
        num_bootstrap: int,
        weight_init: Any = None,
        bias_init: Any = None,
        weight_optim: Any = None,
        bias_optim: Any = None,
        name: str = "fc_with_bootstrap",
        weight_reg: Any = None,
        bias_reg: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        width = math.prod(inputs.floats(self, input_record))
        count, fill = inputs.size(self, "output_dims", output_dims), inputs.uniform(width**-0.5)
        w_fill, b_fill = inputs.or_default(weight_init, fill), inputs.or_default(bias_init, fill)
        self.heads, fields = [], []
        for at in range(inputs.size(self, "num_bootstrap", num_bootstrap)):
            head = f"bootstrap_iteration_{at}/"
            w = self.create_param(
                head + "w", [count, width], w_fill, weight_optim, None, weight_reg
            )
            b = self.create_param(head + "b", [count], b_fill, bias_optim, None, bias_reg)
            rows = self.new_output((), head + "indices", np.int32)
            results = self.new_output([count], head + "preds")
            self.heads.append((w, b, rows(), results()))
            fields += [(head + "indices", rows), (head + "preds", results)]
        self.output_schema = schema.Struct(*fields)

    def add_train_ops(self, net: core.Net) -> None:
        self._add_heads(net, resample=True)

    def add_ops(self, net: core.Net) -> None:
        self._add_heads(net, resample=False)

    def _add_heads(self, net: core.Net, resample: bool) -> None:
        x = self.input_record()
        shape = net.Shape(x, "input_shape")
        first = net.GivenTensorInt64Fill([], "batch_axis", shape=[1], values=[0])
        size = net.Gather([shape, first], "batch_size")
        least = net.GivenTensorIntFill([], "lower_bound", shape=[1], values=[0])
        one = net.GivenTensorIntFill([], "one", shape=[1], values=[1])
        most = net.Sub([net.Cast(size, "int_size", to=core.DataType.INT32), one], "upper_bound")
        for at, (w, b, rows, results) in enumerate(self.heads):
            net.UniformIntFill([size, least, most], rows, input_as_shape=1)
            net.FC([net.Gather([x, rows], f"resampled_{at}") if resample else x, w, b], results)
