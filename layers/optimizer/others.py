"""Adadelta, RMSProp, STORM and FTRL."""

from __future__ import annotations

from typing import Any

from jaxnet import core
from jaxnet.layers.nets import beside
from jaxnet.layers.optimizer.base import Optimizer, Update

__all__ = [
    "AdadeltaOptimizer",
    "FtrlOptimizer",
    "GFtrlOptimizer",
    "RmsPropOptimizer",
    "StormOptimizer",
]


class AdadeltaOptimizer(Optimizer):
    """Scales each step by the ratio of the recent steps' size to the recent gradients'."""

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 0.95,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.alpha, self.policy, self.init_kwargs = alpha, policy, kwargs
        self.epsilon, self.decay = epsilon, decay
        self.sparse_dedup_aggregator = sparse_dedup_aggregator

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        update = Update(self, net, param_init_net, param_info)
        slots = [update.slot("squared_moment"), update.slot("squared_moment_update")]
        update.step("Adadelta", slots, [update.rate()], epsilon=self.epsilon, decay=self.decay)


class RmsPropOptimizer(Optimizer):
    """Divides each gradient by the root of its recent mean square. Not for tables."""

    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.alpha, self.policy, self.init_kwargs = alpha, policy, kwargs
        self.decay, self.momentum, self.epsilon = decay, momentum, epsilon

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        update = Update(self, net, param_init_net, param_info)
        update.require(sparse=False)
        param, scaled = update.param, beside(update.param, "_grad_o")
        squares, velocity = update.slot("mean_squares"), update.slot("momentum")
        rate = update.rate(sign=1.0)
        net.RmsProp(
            [update.grad, squares, velocity, update.one()],
            [scaled, squares, velocity],
            decay=float(self.decay),
            momentum=float(self.momentum),
            epsilon=float(self.epsilon),
        )
        net.MomentumSGDUpdate([scaled, velocity, rate, param], [scaled, velocity, param])


class StormOptimizer(Optimizer):
    """Momentum with variance reduction, whose rate falls as the gradients add up."""

    _rate_attribute = "lr"

    def __init__(
        self,
        lr: float = 0.1,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.lr, self.policy, self.init_kwargs, self.lars = lr, policy, kwargs, lars
        self.momentum, self.beta, self.grad_sq_init = momentum, beta, grad_sq_init
        self.sparse_dedup_aggregator = sparse_dedup_aggregator

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        update = Update(self, net, param_init_net, param_info)
        squares = update.slot("grad_sq_sum", float(self.grad_sq_init), [1])
        state = [update.param, update.slot("moment"), squares]
        add, indices = (net.SparseStorm, [update.indices]) if update.sparse else (net.Storm, [])
        inputs = [*state, update.grad, *indices, update.rate()]
        add(inputs, state, momentum=float(self.momentum), beta=float(self.beta))


class FtrlOptimizer(Optimizer):
    """Follow the regularized leader. `lambda1` drives weights to exactly zero."""

    _op_type = "Ftrl"

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0,
        lambda2: float = 0,
        sparse_dedup_aggregator: str | None = None,
        engine: str | None = "",
    ) -> None:
        super().__init__()
        self.alpha, self.beta, self.lambda1, self.lambda2 = alpha, beta, lambda1, lambda2
        self.sparse_dedup_aggregator = sparse_dedup_aggregator

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        update = Update(self, net, param_init_net, param_info)
        slots = [update.slot(f"{self._op_type.lower()}_nz", extra_shape=[2])]
        names = ("alpha", "beta", "lambda1", "lambda2")
        settings: dict[str, Any] = {name: float(getattr(self, name)) for name in names}
        update.step(self._op_type, slots, **settings)


class GFtrlOptimizer(FtrlOptimizer):
    """FTRL that drives whole columns of a weight matrix to zero. Not for tables."""

    _op_type = "GFtrl"

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        Update(self, net, param_init_net, param_info).require(sparse=False)
        super()._run(net, param_init_net, param_info)
