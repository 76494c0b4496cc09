"""Layers that weigh several losses into one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet import core
from jaxnet.layers.library import inputs
from jaxnet.layers.model_layer import ModelLayer
from jaxnet.layers.regularizer import BoundedGradientProjection, LogBarrier, Regularizer

__all__ = ["AdaptiveWeight", "ConstantWeight", "HomotopyWeight"]


def step_counter(layer: ModelLayer) -> list[core.BlobReference]:
    """The inputs of an `AtomicIter` that counts the layer's training steps."""
    frozen, zero = layer.model.NoOptim, inputs.filled(0, dtype=core.DataType.INT64)
    mutex = layer.create_param("mutex", None, ("CreateMutex", {}), frozen)
    return [mutex, layer.create_param("steps", [1], zero, frozen)]


class _Mixture(ModelLayer):
    def __init__(
        self, model: Any, name: str, input_record: Any, output: str, **kwargs: Any
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self.terms = [field() for field in inputs.columns(self)]
        self.output_schema = self.new_output(name=output)

    def _weights(self, weights: Sequence[float] | None) -> np.ndarray:
        count = len(self.terms)
        values = np.full(count, 1 / count) if weights is None else np.asarray(weights, float)
        if values.shape != (count,):
            raise self.error(f"needs {count} weights", got=str(weights))
        return values


class ConstantWeight(_Mixture):
    """The sum of the fields, each times a fixed weight; by default their mean."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        weights: Sequence[float] | None = None,
        name: str = "constant_weight",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, "constant_weight", **kwargs)
        self.weights = [
            model.add_global_constant(f"{self.name}_weight_{at}", weight)
            for at, weight in enumerate(self._weights(weights))
        ]

    def add_ops(self, net: core.Net) -> None:
        net.WeightedSum(inputs.interleaved(self.terms, self.weights), self.output_schema())


class AdaptiveWeight(_Mixture):
    """Learns the losses' weights: the sum of `w * loss - log(2 * w) / 2`.

    Args:
        weights: Their first values.
        enable_diagnose: Adds each weight to the model's metrics.
        estimation_method: Learns `-log(2 * w)` ("log_std") or `2 * w` ("inv_var").
        pos_optim_method: What keeps the latter positive: "log_barrier" or "pos_grad_proj".
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "adaptive_weight",
        optimizer: Any = None,
        weights: Sequence[float] | None = None,
        enable_diagnose: bool = False,
        estimation_method: str = "log_std",
        pos_optim_method: str = "log_barrier",
        reg_lambda: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, "adaptive_weight", **kwargs)
        doubled = 2 * self._weights(weights)
        guards: dict[str, Regularizer] = {
            "log_barrier": LogBarrier(reg_lambda),
            "pos_grad_proj": BoundedGradientProjection(lb=0, left_open=True),
        }
        if estimation_method not in ("log_std", "inv_var") or pos_optim_method not in guards:
            raise self.error("has no such method", got=f"{estimation_method}, {pos_optim_method}")
        if doubled.min() <= 0:
            raise self.error("needs positive weights", got=str(weights))
        self.by_log = estimation_method == "log_std"
        if self.by_log:
            self.learned = self.create_param("mu", doubled.shape, -np.log(doubled), optimizer)
        else:
            guard = guards[pos_optim_method]
            self.learned = self.create_param("k", doubled.shape, doubled, optimizer, None, guard)
        shown = range(len(self.terms) if enable_diagnose else 0)
        self.shown = [self.get_next_blob_reference(f"adaptive_weight_{at}") for at in shown]
        for blob in self.shown:
            model.add_ad_hoc_plot_blob(blob)

    def add_ops(self, net: core.Net) -> None:
        parts = [
            net.Reshape(term, [f"loss_{at}", f"loss_{at}_shape"], shape=[1])[0]
            for at, term in enumerate(self.terms)
        ]
        losses, _ = net.Concat(parts, ["losses", "losses_dims"], axis=0)
        if self.by_log:
            doubled = net.Exp(net.Negative(self.learned, "log_doubled"), "doubled")
            penalty = net.Scale(self.learned, "penalty", scale=0.5)
        else:
            doubled = self.learned
            penalty = net.Scale(net.Log(doubled, "log_doubled"), "penalty", scale=-0.5)
        weights = net.Scale(doubled, "weight", scale=0.5)
        terms = net.Add([net.Mul([weights, losses], "weighted"), penalty], "terms")
        net.SumElements(terms, self.output_schema())
        if self.shown:
            net.Split(weights, self.shown, axis=0)


class HomotopyWeight(_Mixture):
    """Shifts weight from the first of two losses to the second as training goes on.

    The first one's weight falls from `max_weight` towards `min_weight`: half of the way after
    `half_life` steps, and three quarters after `quad_life`. The second one's rises likewise.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "homotopy_weight",
        min_weight: float = 0.0,
        max_weight: float = 1.0,
        half_life: float = 1e6,
        quad_life: float = 3e6,
        atomic_iter: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, "homotopy_weight", **kwargs)
        if len(self.terms) != 2:
            raise self.error("takes two losses")
        if not (0 < 2 * half_life < quad_life and min_weight < max_weight):
            raise self.error("needs 0 < 2 * half_life < quad_life, and min_weight < max_weight")
        self.least, self.span = float(min_weight), float(max_weight - min_weight)
        # (1 + gamma * t) ** -power is 1/2 at half_life and 1/4 at quad_life.
        self.gamma = (quad_life - 2 * half_life) / half_life**2
        self.power = math.log(2) / math.log1p(self.gamma * half_life)
        self.counter = step_counter(self) if atomic_iter is None else None
        self.steps = self.counter[1] if self.counter else atomic_iter

    def add_train_ops(self, net: core.Net) -> None:
        if self.counter:
            net.AtomicIter(self.counter, self.steps)
        self.add_ops(net)

    def add_ops(self, net: core.Net) -> None:
        fading = {"policy": "inv", "gamma": self.gamma, "power": self.power}
        left = net.LearningRate(self.steps, "left", base_lr=self.span, **fading)
        least = net.ConstantFill([], "least", shape=[1], value=self.least)
        most = net.ConstantFill([], "most", shape=[1], value=self.least + self.span)
        weights = [net.Add([least, left], "alpha"), net.Sub([most, left], "beta")]
        net.WeightedSum(inputs.interleaved(self.terms, weights), self.output_schema())
