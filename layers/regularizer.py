"""Regularizers add a penalty to the loss, or correct a parameter after its update.

A penalty reads the whole parameter. For a large table use `SparseL2Norm`, `MaxNorm` or the
optimizer's `weight_decay`, which touch only the rows that a batch looks up.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.layers.nets import beside
from jaxnet.layers.optimizer.base import iteration_counter

__all__ = [
    "BoundedGradientProjection",
    "ConstantNorm",
    "ElasticNet",
    "ElasticNetL1NormTrimmed",
    "GroupL1Norm",
    "L0ApproxNorm",
    "L1Norm",
    "L1NormTrimmed",
    "L2Norm",
    "LogBarrier",
    "LpNorm",
    "MaxNorm",
    "RegularizationBy",
    "Regularizer",
    "SparseL1Norm",
    "SparseL2Norm",
    "SparseLpNorm",
]

Net = core.Net


class RegularizationBy:
    AFTER_OPTIMIZER = "after_optimizer"
    ON_LOSS = "on_loss"


class Regularizer:
    """A subclass overrides `_run_on_loss`, `_run_after_optimizer` or both."""

    kEpsilon = 1e-9

    def __call__(
        self, net: Net, param_init_net: Net, param: Any, grad: Any = None, by: str | None = None
    ) -> Any:
        """Adds the part that `by` names, and returns the penalty's blob if there is one."""
        if by not in (RegularizationBy.ON_LOSS, RegularizationBy.AFTER_OPTIMIZER):
            raise BuildError("A regularizer needs `by`, one of RegularizationBy.", got=repr(by))
        run = self._run_on_loss if by == RegularizationBy.ON_LOSS else self._run_after_optimizer
        blob = core.BlobReference(str(param))
        with core.NameScope(f"{blob}_{type(self).__name__}", reset=True):
            return run(net, param_init_net, blob, grad)

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        return None

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> Any:
        return None

    def _at_least_zero(self, name: str, value: float) -> float:
        if value < 0:
            raise BuildError(f"{type(self).__name__} needs {name} >= 0.", got=str(value))
        return float(value)


class _Weighted(Regularizer):
    def __init__(self, reg_lambda: float) -> None:
        self.reg_lambda = self._at_least_zero("reg_lambda", reg_lambda)


def _powers(net: Net, param: Any, p: int, scale: float) -> Any:
    total = net.LpNorm(param, beside(param, f"_l{p}_regularization"), p=p)
    return net.Scale(total, total, scale=scale)


def _trimmed(net: Net, param: Any, k: int, scale: float) -> Any:
    sizes = net.Abs(param, "abs")
    largest, _ = net.TopK(sizes, ["top", "top_indices"], k=k)
    totals = [net.SumElements(sizes, "sum"), net.SumElements(largest, "top_sum")]
    total = net.Sub(totals, beside(param, "_l1_trimmed_regularization"))
    return net.Scale(total, total, scale=scale)


def _column_norms(net: Net, param: Any) -> Any:
    squares = net.ReduceFrontSum(net.Mul([param, param], "squares"), "column_squares")
    return net.Pow(squares, "column_norms", exponent=0.5)


class L1Norm(_Weighted):
    """`reg_lambda * sum(|w|)`."""

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        return _powers(net, param, 1, self.reg_lambda)


class L2Norm(_Weighted):
    """`reg_lambda * sum(w**2)`."""

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        return _powers(net, param, 2, self.reg_lambda)


class L1NormTrimmed(_Weighted):
    """`L1Norm` that spares the `k` largest entries of each row."""

    def __init__(self, reg_lambda: float, k: int) -> None:
        super().__init__(reg_lambda)
        self.k = k

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        return _trimmed(net, param, self.k, self.reg_lambda)


class ElasticNet(Regularizer):
    """`l1 * sum(|w|) + l2 * sum(w**2)`."""

    def __init__(self, l1: float, l2: float) -> None:
        self.l1, self.l2 = self._at_least_zero("l1", l1), self._at_least_zero("l2", l2)

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        terms = [_powers(net, param, 2, self.l2), self._l1_term(net, param)]
        return net.Add(terms, beside(param, "_elastic_net_regularization"))

    def _l1_term(self, net: Net, param: Any) -> Any:
        return _powers(net, param, 1, self.l1)


class ElasticNetL1NormTrimmed(ElasticNet):
    """`ElasticNet` whose L1 part spares the `k` largest entries of each row."""

    def __init__(self, l1: float, l2: float, k: int) -> None:
        super().__init__(l1, l2)
        self.k = k

    def _l1_term(self, net: Net, param: Any) -> Any:
        return _trimmed(net, param, self.k, self.l1)


class LpNorm(_Weighted):
    """The p-norm of the columns' lengths, which for a small p drops whole input features."""

    def __init__(self, reg_lambda: float, p_value: float = 0.5) -> None:
        super().__init__(reg_lambda)
        if p_value <= 0:
            raise BuildError("LpNorm needs p_value > 0.", got=str(p_value))
        self.p_value = float(p_value)

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        powers = net.Pow(_column_norms(net, param), "powers", exponent=self.p_value)
        norm = net.Pow(net.ReduceFrontSum(powers, "sum"), "norm", exponent=1 / self.p_value)
        return net.Scale(norm, "penalty", scale=self.reg_lambda)


class L0ApproxNorm(_Weighted):
    """Counts, smoothly, the columns longer than `alpha`, and charges for those over `budget`."""

    def __init__(self, reg_lambda: float, alpha: float = 0.01, budget: float = 0) -> None:
        super().__init__(reg_lambda)
        self.alpha, self.budget = float(alpha), self._at_least_zero("budget", budget)

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        capped = net.Clip(_column_norms(net, param), "capped", max=self.alpha)
        count = net.Scale(net.ReduceFrontSum(capped, "sum"), "count", scale=1 / self.alpha)
        if self.budget:
            budget = net.ConstantFill([], "budget", shape=[1], value=self.budget)
            count = net.Relu(net.Sub([count, budget], "balance"), "excess")
        return net.Scale(count, "penalty", scale=self.reg_lambda)


class GroupL1Norm(_Weighted):
    """The sum of the lengths of groups of columns, each times the root of the group's size."""

    def __init__(
        self, reg_lambda: float, groups: Sequence[int], stabilizing_val: float = 0
    ) -> None:
        super().__init__(reg_lambda)
        self.groups, self.stabilizing_val = list(groups), float(stabilizing_val)

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        shape = [len(self.groups)]
        columns = net.ReduceSum(net.Sqr(param, "squares"), "columns", axes=[0], keepdims=0)
        sizes = net.GivenTensorIntFill([], "sizes", shape=shape, values=self.groups)
        squares = net.LengthsSum([columns, sizes], "groups")
        if self.stabilizing_val:
            offset = net.ConstantFill([], "offset", shape=[], value=self.stabilizing_val)
            squares = net.Add([squares, offset], "stabilized", broadcast=1)
        values = (self.reg_lambda * np.sqrt(self.groups)).tolist()
        weights = net.GivenTensorFill([], "weights", shape=shape, values=values)
        weighted = net.Mul([net.Sqrt(squares, "lengths"), weights], "weighted")
        return net.LpNorm(weighted, "penalty", p=1)


def _rows(regularizer: Regularizer, param: Any, grad: Any) -> list[Any]:
    if not isinstance(grad, core.GradientSlice):
        raise BuildError(
            f"{type(regularizer).__name__} works on the rows of a table that a batch looks up.",
            got=f"'{param}', whose gradient is dense",
        )
    return [param, grad.indices]


class MaxNorm(Regularizer):
    """Shortens the updated rows of a table to length `norm`, if they are longer."""

    _only_shorten = True

    def __init__(self, norm: float = 1.0, dtype: str | None = None) -> None:
        self.norm, self.dtype = self._at_least_zero("norm", norm), dtype

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> Any:
        add = net.Float16SparseNormalize if self.dtype == "fp16" else net.SparseNormalize
        add(_rows(self, param, grad), param, use_max_norm=self._only_shorten, norm=self.norm)


class ConstantNorm(MaxNorm):
    """Scales the updated rows of a table to length `norm`."""

    _only_shorten = False


class SparseLpNorm(_Weighted):
    """Shrinks the updated rows of a table: by `reg_lambda` for p=1, by that share for p=2."""

    def __init__(self, p: float, reg_lambda: float) -> None:
        super().__init__(reg_lambda)
        if p not in (1, 2):
            raise BuildError("SparseLpNorm needs p=1 or p=2.", got=str(p))
        self.p = float(p)

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> Any:
        rows = _rows(self, param, grad)
        net.SparseLpRegularizer(rows, param, p=self.p, reg_lambda=self.reg_lambda)


class SparseL1Norm(SparseLpNorm):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(1, reg_lambda)


class SparseL2Norm(SparseLpNorm):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(2, reg_lambda)


def _keep_within(net: Net, param: Any, grad: Any, **bounds: float) -> None:
    rows = list(grad) if isinstance(grad, core.GradientSlice) else []
    net.EnsureClipped([param, *rows], param, **bounds)


class LogBarrier(_Weighted):
    """Keeps a parameter positive, with `-reg_lambda * sum(log(w))` fading as training goes on."""

    def __init__(
        self,
        reg_lambda: float,
        discount_policy: str = "inv",
        discount_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(reg_lambda)
        self.discount_policy = discount_policy
        self.discount_options = discount_options or {"gamma": 1.0, "power": 1.0}

    def _run_on_loss(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> Any:
        weight = net.LearningRate(
            iteration_counter(net, param_init_net),
            "discount",
            base_lr=-self.reg_lambda,
            policy=self.discount_policy,
            **self.discount_options,
        )
        logs = net.Log(net.Clip(param, "positive", min=self.kEpsilon), "logs")
        return net.Mul([net.SumElements(logs, "sum"), weight], "penalty", broadcast=1)

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> Any:
        _keep_within(net, param, grad, min=self.kEpsilon)


class BoundedGradientProjection(Regularizer):
    """Clips a parameter to [lb, ub] after each update; `epsilon` short of an open end."""

    def __init__(
        self,
        lb: float | None = None,
        ub: float | None = None,
        left_open: bool = False,
        right_open: bool = False,
        epsilon: float | None = None,
    ) -> None:
        gap = self.kEpsilon if epsilon is None else epsilon
        self.bounds: dict[str, float] = {}
        if lb is not None:
            self.bounds["min"] = float(lb + gap * left_open)
        if ub is not None:
            self.bounds["max"] = float(ub - gap * right_open)
        if self.bounds.get("min", -np.inf) > self.bounds.get("max", np.inf):
            raise BuildError("BoundedGradientProjection has an empty range.", got=f"{lb} to {ub}")

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: Any, grad: Any) -> Any:
        _keep_within(net, param, grad, **self.bounds)
