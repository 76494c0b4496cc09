"""Losses for choosing among classes or candidates, and the smoothing of labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.layers.library import inputs
from jaxnet.layers.library.inputs import as_vector, converted
from jaxnet.layers.model_layer import ModelLayer
from jaxnet.layers.records import shape_of
from jaxnet.layers.tags import Tags

__all__ = ["BPRLoss", "BatchSoftmaxLoss", "LabelSmooth", "MarginRankLoss"]


def _smoothing_matrix(layer: ModelLayer, matrix: Any) -> core.BlobReference:
    matrix = np.asarray(matrix, np.float32)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise layer.error("needs a square smoothing matrix", got=f"the shape {matrix.shape}")
    return layer.model.add_global_constant(f"{layer.name}_label_smoothing_matrix", matrix)


def _smooth(net: core.Net, label: Any, matrix: Any, output: Any) -> Any:
    classes = as_vector(net, converted(net, label, "int64_label", np.int64), label, "label")
    return net.Gather([matrix, classes], output)


class LabelSmooth(ModelLayer):
    """Replaces class i by row i of a square matrix; or, given two values, 0 and 1 by those."""

    def __init__(
        self, model: Any, label: Any, smooth_matrix: Any, name: str = "label_smooth", **kwargs: Any
    ) -> None:
        super().__init__(model, name, label, **kwargs)
        inputs.dense(self, label, rank=0)
        self.values = np.asarray(smooth_matrix, np.float32)
        self.matrix = None if self.values.size == 2 else _smoothing_matrix(self, self.values)
        shape = shape_of(label) if self.matrix is None else self.values.shape[:1]
        self.output_schema = self.new_output(shape, "smoothed_label")

    def add_ops(self, net: core.Net) -> None:
        if self.matrix is not None:
            _smooth(net, self.input_record, self.matrix, self.output_schema())
            return
        low, high = self.values.ravel().tolist()
        label = converted(net, self.input_record, "float_label")
        net.StumpFunc(label, self.output_schema(), threshold=0.5, low_value=low, high_value=high)


class BatchSoftmaxLoss(ModelLayer):
    """Cross entropy of the logits `prediction` against `label`, with an optional `weight`.

    The output has the fields `softmax` and `loss`. The label is a class, or with `label_prob` a
    distribution. The loss is divided by the sum of the weights, unless `average_by_batch_size`.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "batch_softmax_loss",
        label_smoothing_matrix: Any = None,
        label_prob: bool = False,
        scale: float = 1.0,
        average_by_batch_size: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        found = inputs.fields(self, "label", "prediction", optional=("weight",))
        self.label, self.prediction, self.weight = found
        shape = inputs.floats(self, self.prediction)
        self.matrix = None
        if label_smoothing_matrix is not None:
            self.matrix = _smoothing_matrix(self, label_smoothing_matrix)
        self.label_prob, self.scale = label_prob, float(scale)
        self.average_by_batch_size = average_by_batch_size
        self.output_schema = schema.Struct(
            ("softmax", self.new_output(shape, "softmax")), ("loss", self.new_output(name="loss"))
        )

    def add_ops(self, net: core.Net) -> None:
        if self.matrix is not None:
            label = _smooth(net, self.label, self.matrix, "smoothed_label")
        else:
            label = converted(net, self.label, "label", np.float32 if self.label_prob else np.int32)
        operands = [self.prediction(), label]
        if self.weight is not None:
            weight = converted(net, self.weight, "weight")
            operands.append(as_vector(net, weight, self.weight, "weight"))
        net.SoftmaxWithLoss(
            operands,
            self.output_schema.field_blobs(),
            label_prob=int(self.label_prob or self.matrix is not None),
            scale=self.scale,
            average_by_batch_size=int(self.average_by_batch_size),
        )


class _PairLoss(ModelLayer):
    """Pairs each example's `pos_prediction` with each score in its list `neg_prediction`."""

    def __init__(self, model: Any, input_record: Any, name: str, **kwargs: Any) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self.positive, self.negatives = inputs.fields(self, "pos_prediction", "neg_prediction")
        one_score = inputs.floats(self, self.positive, rank=0) in ((), (1,))
        if not (one_score and isinstance(self.negatives, schema.List)):
            raise self.error("takes one positive score, and a list of negative ones")
        self.tags.add(Tags.EXCLUDE_FROM_PREDICTION)
        self.output_schema = self.new_output()

    def _pairs(self, net: core.Net) -> list[Any]:
        positive = as_vector(net, self.positive(), self.positive, "positive")
        repeated = net.LengthsTile([positive, self.negatives.lengths()], "pos_score_repeated")
        items = self.negatives.items
        return [repeated, as_vector(net, items(), items, "negative")]


class BPRLoss(_PairLoss):
    """The sum of `softplus(negative - positive)` over `pos_prediction` and `neg_prediction`."""

    def __init__(
        self, model: Any, input_record: Any, name: str = "bpr_loss", **kwargs: Any
    ) -> None:
        super().__init__(model, input_record, name, **kwargs)

    def add_ops(self, net: core.Net) -> None:
        lead = net.Sub(self._pairs(net)[::-1], "negative_lead")
        net.ReduceFrontSum(net.Softplus(lead, "pair_losses"), self.output_schema())


class MarginRankLoss(_PairLoss):
    """The sum of `max(0, negative - positive + margin)`, or with `average_loss` the mean."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "margin_rank_loss",
        margin: float = 0.1,
        average_loss: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, input_record, name, **kwargs)
        self.margin, self.average = float(margin), average_loss

    def add_ops(self, net: core.Net) -> None:
        pairs = self._pairs(net)
        signs = net.ConstantFill(pairs[1], "signs", value=1, dtype=core.DataType.INT32)
        losses = net.MarginRankingCriterion([*pairs, signs], "rank_loss", margin=self.margin)
        (net.AveragedLoss if self.average else net.ReduceFrontSum)(losses, self.output_schema())
