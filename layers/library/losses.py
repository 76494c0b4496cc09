"""Losses that compare each example's prediction with its label.

Each takes a struct. Its optional field `weight` scales each example's loss.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jaxnet import core
from jaxnet.layers.library import inputs
from jaxnet.layers.library.inputs import as_matrix, as_vector, converted, filled
from jaxnet.layers.library.loss_weights import step_counter
from jaxnet.layers.model_layer import ModelLayer
from jaxnet.layers.records import shape_of
from jaxnet.layers.tags import Tags

__all__ = ["BatchHuberLoss", "BatchLRLoss", "BatchMSELoss", "BatchSigmoidCrossEntropyLoss"]


class _ExampleLoss(ModelLayer):
    """The mean, over the batch, of what `_example_losses` gives for two matrices of one shape."""

    def __init__(
        self,
        model: Any,
        name: str,
        input_record: Any,
        scores: str = "prediction",
        output: str = "output",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        found = inputs.fields(self, "label", scores, optional=("weight",))
        self.label, self.scores, self.weight = found
        wanted, given = inputs.dense(self, self.label, 0), inputs.floats(self, self.scores, 0)
        # Caffe2's programs declare (1,) for a label of any width. The trace settles that case.
        if wanted != (1,) and (wanted or (1,)) != (given or (1,)):
            raise self.error(f"needs a label and a {scores} of one shape")
        if self.weight is not None and math.prod(inputs.dense(self, self.weight, 0)) != 1:
            raise self.error("needs one weight for each example")
        self.average = True
        self.tags.add(Tags.EXCLUDE_FROM_PREDICTION)
        self.output_schema = self.new_output(name=output)

    def add_ops(self, net: core.Net) -> None:
        scores = self.scores()
        if not shape_of(self.scores):
            scores = net.ExpandDims(scores, "expanded_scores", dims=[1])
        losses = self._example_losses(net, scores, self._labels(net))
        if self.weight is not None:
            weight = as_vector(net, converted(net, self.weight, "weight"), self.weight, "weight")
            weight = net.StopGradient(weight, "weight_stop_gradient")
            losses = net.Mul([losses, weight], "weighted_losses")
        (net.AveragedLoss if self.average else net.ReduceFrontSum)(losses, self.output_schema())

    def _labels(self, net: core.Net) -> Any:
        label = as_matrix(net, converted(net, self.label, "label"), self.label, "expanded_label")
        return net.StopGradient(label, "stopped_label")

    def _example_losses(self, net: core.Net, scores: Any, labels: Any) -> Any:
        raise NotImplementedError


class BatchMSELoss(_ExampleLoss):
    """Half the squared distance between `prediction` and `label`."""

    def __init__(
        self, model: Any, input_record: Any, name: str = "batch_mse_loss", **kwargs: Any
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)

    def _example_losses(self, net: core.Net, scores: Any, labels: Any) -> Any:
        return net.SquaredL2Distance([labels, scores], "l2")


class BatchHuberLoss(_ExampleLoss):
    """Half the squared error of `prediction` up to an error of `delta`, and linear beyond."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "batch_huber_loss",
        delta: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        if delta <= 0:
            raise self.error("needs a positive delta", got=repr(delta))
        self.delta = float(delta)

    def _example_losses(self, net: core.Net, scores: Any, labels: Any) -> Any:
        error = net.L1Distance([labels, scores], "abs_error")
        near = net.Clip(error, "near_error", max=self.delta)
        square = net.Scale(net.Sqr(near, "square"), "quadratic_term", scale=0.5)
        line = net.Scale(net.Sub([error, near], "far_error"), "linear_term", scale=self.delta)
        return net.Add([square, line], "huber_dist")


class BatchSigmoidCrossEntropyLoss(_ExampleLoss):
    """The logistic loss of the logits `prediction`, averaged over several labels."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "batch_sigmoid_cross_entropy_loss",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, output="loss", **kwargs)

    def _labels(self, net: core.Net) -> Any:
        return as_matrix(net, converted(net, self.label, "label"), self.label, "expanded_label")

    def _example_losses(self, net: core.Net, scores: Any, labels: Any) -> Any:
        return net.SigmoidCrossEntropyWithLogits([scores, labels], "sigmoid_cross_entropy")


class BatchLRLoss(_ExampleLoss):
    """The logistic loss of `logit` against `label`.

    With a field `log_variance`, each loss becomes
    `(loss * exp(-log_variance) + uncertainty_penalty * log_variance) / 2`. The focal and
    Jensen-Shannon terms read the probability from a field `prediction`.

    Args:
        average_loss: False sums over the batch.
        jsd_weight: The share of the Jensen-Shannon divergence in the loss. With
            `homotopy_weighting` that share grows from 0 as training goes on.
        pos_label_target, neg_label_target: Smoothed values for labels above and up to 0.5.
        focal_gamma: Scales each loss by `|label - prediction| ** focal_gamma`.
        task_gamma: The loss shrinks by this factor at each step, down to `task_gamma_lb`.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "batch_lr_loss",
        average_loss: bool = True,
        jsd_weight: float = 0.0,
        pos_label_target: float = 1.0,
        neg_label_target: float = 0.0,
        homotopy_weighting: bool = False,
        log_D_trick: bool = False,
        unjoined_lr_loss: bool = False,
        uncertainty_penalty: float = 1.0,
        focal_gamma: float = 0.0,
        stop_grad_in_focal_factor: bool = False,
        task_gamma: float = 1.0,
        task_gamma_lb: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, "logit", **kwargs)
        self.average, self.uncertainty_penalty = average_loss, float(uncertainty_penalty)
        self.variant = {"log_D_trick": log_D_trick, "unjoined_lr_loss": unjoined_lr_loss}
        self.low = inputs.share(self, "neg_label_target", neg_label_target)
        self.high = inputs.share(self, "pos_label_target", pos_label_target)
        self.focal_gamma, self.stop_focal_gradient = float(focal_gamma), stop_grad_in_focal_factor
        self.jsd_weight = inputs.share(self, "jsd_weight", jsd_weight)
        self.steps = step_counter(self) if homotopy_weighting else None
        if focal_gamma or jsd_weight or homotopy_weighting:
            (self.prediction,) = inputs.fields(self, "prediction")
        self.task_gamma, self.task_gamma_lb = float(task_gamma), float(task_gamma_lb)
        if task_gamma != 1:
            self.task_weight = self.create_param("task_weight", [1], filled(1.0), model.NoOptim)

    def add_train_ops(self, net: core.Net) -> None:
        if self.steps:
            net.AtomicIter(self.steps, self.steps[1])
        if self.task_gamma != 1:
            net.Scale(self.task_weight, self.task_weight, scale=self.task_gamma)
        self.add_ops(net)

    def _labels(self, net: core.Net) -> Any:
        label = net.Cast(self.label(), "label_float32", to=core.DataType.FLOAT)
        label = as_matrix(net, label, self.label, "expanded_label")
        if (self.low, self.high) == (0, 1):
            return label
        targets = {"low_value": self.low, "high_value": self.high}
        return net.StumpFunc(label, "smoothed_label", threshold=0.5, **targets)

    def _example_losses(self, net: core.Net, scores: Any, labels: Any) -> Any:
        losses = net.SigmoidCrossEntropyWithLogits(
            [scores, labels], "cross_entropy", **self.variant
        )
        if self.focal_gamma:
            losses = net.Mul([losses, self._focal_factor(net, labels)], "focal_losses")
        if self.task_gamma != 1:
            weight = net.Clip(self.task_weight, "task_multiplier", min=self.task_gamma_lb)
            losses = net.Mul([losses, weight], "decayed_losses", broadcast=1)
        if self.jsd_weight or self.steps:
            losses = self._mixed_with_divergence(net, losses, labels)
        if "log_variance" in self.input_record:
            losses = self._discounted(net, losses, self.input_record.log_variance)
        return losses

    def _vectors(self, net: core.Net, labels: Any) -> list[Any]:
        probability = as_vector(net, self.prediction(), self.prediction, "probability")
        return [probability, net.Squeeze(labels, "label_vector", dims=[1])]

    def _focal_factor(self, net: core.Net, labels: Any) -> Any:
        pair = self._vectors(net, labels)
        both = net.Scale(net.Mul(pair, "product"), "twice_product", scale=2.0)
        miss = net.Sub([net.Add(pair, "sum"), both], "miss")
        factor = net.Pow(miss, "focal_factor", exponent=self.focal_gamma)
        return net.StopGradient(factor, "fixed_factor") if self.stop_focal_gradient else factor

    def _mixed_with_divergence(self, net: core.Net, losses: Any, labels: Any) -> Any:
        divergence = net.BernoulliJSD(self._vectors(net, labels), "jsd")
        if self.steps:
            fading = {"policy": "inv", "gamma": 1e-6, "power": 0.1}
            kept = net.LearningRate(self.steps[1], "xent_weight", base_lr=1.0, **fading)
        else:
            kept = net.ConstantFill([], "xent_weight", shape=[1], value=1 - self.jsd_weight)
        rest = net.Sub([self.model.global_constants["ONE"], kept], "jsd_weight")
        return net.WeightedSum([losses, kept, divergence, rest], "mixed_losses")

    def _discounted(self, net: core.Net, losses: Any, field: Any) -> Any:
        log_variance = as_vector(net, converted(net, field, "log_variance"), field, "log_variance")
        largest = math.floor(math.log(np.finfo(np.float32).max))
        power = net.Clip(net.Negative(log_variance, "log_precision"), "power", max=float(largest))
        scaled = net.Mul([net.Exp(power, "precision"), losses], "scaled_losses")
        penalty = net.Scale(log_variance, "penalty", scale=self.uncertainty_penalty)
        return net.Scale(net.Add([scaled, penalty], "penalized"), "halved", scale=0.5)
