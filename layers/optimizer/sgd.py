"""Gradient descent, with and without momentum, and weight decay."""

from __future__ import annotations

from typing import Any

from jaxnet import core
from jaxnet.layers.modeling.parameter_info import ParameterInfo
from jaxnet.layers.nets import beside
from jaxnet.layers.optimizer.base import Optimizer, Update, constant

__all__ = [
    "FP16SgdOptimizer",
    "MultiPrecisionSgdOptimizer",
    "SgdOptimizer",
    "WeightDecayBuilder",
    "YellowFinOptimizer",
]


class SgdOptimizer(Optimizer):
    """`param -= rate * grad`, or with `momentum` its running sum. `lars` adapts the rate."""

    _rate_attribute = "base_learning_rate"

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.base_learning_rate, self.policy, self.init_kwargs = base_learning_rate, policy, kwargs
        self.momentum, self.nesterov, self.lars = momentum, nesterov, lars
        self.sparse_dedup_aggregator = sparse_dedup_aggregator

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        update = Update(self, net, param_init_net, param_info)
        param, grad, one = update.param, update.grad, update.shared(update.one())
        indices = [update.indices] if update.sparse else []
        if self.momentum > 0:
            rate, velocity = update.rate(sign=1.0), update.slot("momentum")
            add = net.SparseMomentumSGDUpdate if update.sparse else net.MomentumSGDUpdate
            add(
                [grad, velocity, rate, param, *indices],
                [grad, velocity, param],
                momentum=float(self.momentum),
                nesterov=int(self.nesterov),
            )
        else:
            add = net.ScatterWeightedSum if update.sparse else net.WeightedSum
            add([param, one, *indices, grad, update.rate()], param)


class MultiPrecisionSgdOptimizer(SgdOptimizer):
    """Updates the float32 copy of a float16 parameter, which `PseudoFP16Initializer` makes."""

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            base_learning_rate, policy, momentum, nesterov, sparse_dedup_aggregator, **kwargs
        )

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        wide = (param_info.blob_copy or {}).get(core.DataType.FLOAT)
        if wide is None:
            self._step(net, param_init_net, param_info)
            return
        Update(self, net, param_init_net, param_info).require(sparse=False)
        grad = net.HalfToFloat(param_info.grad, beside(param_info.grad, "_fp32"))
        self._step(net, param_init_net, ParameterInfo(None, wide, grad=grad))
        net.FloatToHalf(wide, param_info.blob)

    def _step(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        super()._run(net, param_init_net, param_info)


class FP16SgdOptimizer(MultiPrecisionSgdOptimizer):
    """Multi-precision SGD with weight decay."""

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        nesterov: bool = True,
        weight_decay: float = 0.0001,
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            base_learning_rate, momentum, policy, nesterov, sparse_dedup_aggregator, **kwargs
        )
        self.weight_decay = weight_decay

    def _step(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        _decay(Update(self, net, param_init_net, param_info), self.weight_decay)
        super()._step(net, param_init_net, param_info)


class WeightDecayBuilder(Optimizer):
    """Adds `weight_decay * param` to the gradient, for the optimizer that follows."""

    _rate_attribute = "weight_decay"

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        _decay(Update(self, net, param_init_net, param_info), self.weight_decay)


def _decay(update: Update, weight_decay: float) -> None:
    update.require(sparse=False, fix="for a table, use AdagradOptimizer(weight_decay=...)")
    factor = constant(update.init_net, "wd_0_0", weight_decay)
    update.net.WeightedSum([update.grad, update.one(), update.param, factor], update.grad)


class YellowFinOptimizer(Optimizer):
    """Momentum SGD that tunes its rate and momentum, starting from `alpha` and `mu`."""

    def __init__(
        self,
        alpha: float = 0.1,
        mu: float = 0.0,
        beta: float = 0.999,
        curv_win_width: int = 20,
        zero_debias: bool = True,
        epsilon: float = 1e-6,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
    ) -> None:
        super().__init__()
        self.alpha, self.mu, self.beta, self.epsilon = alpha, mu, beta, epsilon
        self.curv_win_width, self.zero_debias, self.policy = curv_win_width, zero_debias, policy

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        update = Update(self, net, param_init_net, param_info)
        update.require(sparse=False)
        slots = [
            update.slot("moment"),
            update.slot("lr_avg", float(self.alpha), [1]),
            update.slot("mu_avg", float(self.mu), [1]),
            update.slot("curv_win", shape=[self.curv_win_width]),
            update.slot("g_avg"),
            update.slot("g2_avg"),
            update.slot("scalars_memory", shape=[5]),
        ]
        update.step(
            "YellowFin",
            slots,
            [update.iteration()],
            beta=self.beta,
            epsilon=self.epsilon,
            curv_win_width=self.curv_win_width,
            zero_debias=self.zero_debias,
        )
