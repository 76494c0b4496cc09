"""What all optimizers share: the iteration counter, the learning rate, and slots of state."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.layers.modeling.parameter_info import ParameterInfo
from jaxnet.layers.nets import beside

__all__ = ["AuxOptimizerParams", "Optimizer", "reset_optimizer_instance_count"]

_optimizer_instance_count: collections.Counter[str] = collections.Counter()


class AuxOptimizerParams(NamedTuple):
    """An optimizer's blobs: those kept for one parameter, and those shared by all."""

    local: list[core.BlobReference]
    shared: list[core.BlobReference]


def reset_optimizer_instance_count() -> None:
    _optimizer_instance_count.clear()


def iteration_counter(net: core.Net, init_net: core.Net, start: int = 0) -> core.BlobReference:
    """The one counter of training steps, which the first caller adds to the nets."""
    counter = core.BlobReference("optimizer_iteration")
    if not init_net.BlobIsDefined(counter):
        init_net.ConstantFill([], counter, shape=[1], value=start, dtype=core.DataType.INT64)
        mutex = init_net.CreateMutex([], core.BlobReference("iteration_mutex"))
        net.AtomicIter([mutex, counter], counter)
    return counter


def constant(init_net: core.Net, name: str, value: float) -> core.BlobReference:
    """A blob of one float, made once. Another value under the same name gets a number."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    while init_net.BlobIsDefined(blob := core.BlobReference(next(names))):
        fills = (op for op in init_net.Proto().op if str(blob) in op.output)
        if any(a.name == "value" and a.f == np.float32(value) for op in fills for a in op.arg):
            return blob
    return init_net.ConstantFill([], blob, shape=[1], value=float(value))


@contextlib.contextmanager
def numbered_in_order(optimizers: Iterable[Any]) -> Iterator[None]:
    """Names blobs by each optimizer's place here, so that equal models give equal nets."""
    numbers = {o: o._instance_num for o in optimizers if isinstance(o, Optimizer)}
    places: collections.Counter[str] = collections.Counter()
    for optimizer in numbers:
        optimizer._instance_num = places[type(optimizer).__name__]
        places[type(optimizer).__name__] += 1
    try:
        yield
    finally:
        for optimizer, number in numbers.items():
            optimizer._instance_num = number


class Optimizer:
    """Adds to a net the operators that update a parameter.

    A subclass overrides `_run(net, param_init_net, param_info)`. Keyword arguments that an
    optimizer does not name go to the `LearningRate` operator, with `policy`.
    """

    _rate_attribute: ClassVar[str] = "alpha"

    def __init__(self) -> None:
        self._aux_params = AuxOptimizerParams([], [])
        self._instance_num = _optimizer_instance_count[type(self).__name__]
        _optimizer_instance_count[type(self).__name__] += 1
        self._lr_multiplier: core.BlobReference | None = None

    def __call__(
        self, net: core.Net, param_init_net: core.Net, param: Any, grad: Any = None
    ) -> None:
        """`param` is a `ParameterInfo` that holds its gradient, or a blob."""
        if not isinstance(param, ParameterInfo):
            param = ParameterInfo(None, core.BlobReference(str(param)), grad=grad)
        if param.grad is None:
            raise BuildError(f"The parameter '{param}' has no gradient to follow.")
        self._run(net, param_init_net, param)

    def __repr__(self) -> str:
        rate = getattr(self, self._rate_attribute, None)
        return f"{type(self).__name__}({'' if rate is None else f'{self._rate_attribute}={rate}'})"

    @property
    def attributes(self) -> dict[str, Any]:
        """The optimizer's settings."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        return self._aux_params

    def scale_learning_rate(self, scale: float) -> None:
        """Applies to nets that are made afterwards."""
        setattr(self, self._rate_attribute, getattr(self, self._rate_attribute) * scale)

    def add_lr_multiplier(self, lr_multiplier: core.BlobReference) -> None:
        """The rate of later updates is multiplied by this blob."""
        self._lr_multiplier = lr_multiplier

    def make_unique_blob_name(self, base_str: str) -> str:
        return f"{type(self).__name__}_{self._instance_num}_{base_str}_cpu"

    def build_lr(
        self,
        net: core.Net,
        param_init_net: core.Net,
        base_learning_rate: float,
        learning_rate_blob: Any = None,
        policy: str = "fixed",
        iter_val: int = 0,
        **kwargs: Any,
    ) -> tuple[core.BlobReference, core.BlobReference]:
        """The blobs of the learning rate and of the iteration. A net computes each once."""
        iteration = iteration_counter(net, param_init_net, iter_val)
        rate = core.BlobReference(str(learning_rate_blob or self.make_unique_blob_name("lr")))
        if not net.BlobIsDefined(rate):
            base = float(base_learning_rate)
            net.LearningRate(iteration, rate, base_lr=base, policy=policy, **kwargs)
        if self._lr_multiplier is None:
            return rate, iteration
        scaled = core.BlobReference(self.make_unique_blob_name("scaled_lr"))
        if not net.BlobIsDefined(scaled):
            net.Mul([rate, self._lr_multiplier], scaled, broadcast=1)
        return scaled, iteration

    @staticmethod
    def dedup(net: core.Net, sparse_dedup_aggregator: str | None, grad: Any) -> Any:
        """Every sparse update sums the gradients of a repeated id, so only a mean needs work."""
        if sparse_dedup_aggregator in (None, "sum"):
            return grad
        return net.DeduplicateGradientSlices(grad, aggregator=sparse_dedup_aggregator)

    def _run(self, net: core.Net, param_init_net: core.Net, param_info: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define _run")


class Update:
    """The update of one parameter, while a built-in optimizer adds it."""

    def __init__(self, optimizer: Any, net: core.Net, init_net: core.Net, info: Any) -> None:
        self.optimizer, self.net, self.init_net = optimizer, net, init_net
        self.param, self.shape = info.blob, getattr(info, "shape", None)
        self.sparse = isinstance(info.grad, core.GradientSlice)
        self.grad: Any = info.grad
        self.indices: Any = None
        if self.sparse:
            aggregator = getattr(optimizer, "sparse_dedup_aggregator", None)
            self.indices, self.grad = optimizer.dedup(net, aggregator, info.grad)

    def require(self, sparse: bool, feature: str = "", fix: str = "") -> None:
        if sparse != self.sparse:
            needed, found = ("sparse", "dense") if sparse else ("dense", "sparse")
            raise BuildError(
                f"{type(self.optimizer).__name__}{feature} needs a {needed} gradient.",
                got=f"'{self.param}', whose gradient is {found}",
                fix=fix or "give this parameter another optimizer",
            )

    def shared(self, blob: core.BlobReference) -> core.BlobReference:
        _note(self.optimizer.get_auxiliary_parameters().shared, blob)
        return blob

    def one(self) -> core.BlobReference:
        return constant(self.init_net, "ONE_0_0", 1.0)

    def iteration(self) -> core.BlobReference:
        return self.shared(iteration_counter(self.net, self.init_net))

    def slot(
        self, name: str, value: float = 0.0, shape: Sequence[int] | None = None, **fill: Any
    ) -> core.BlobReference:
        """State named after the parameter, by default of its shape."""
        if shape is None:
            return self._fill([self.param], name, value=value, **fill)
        return self._fill([], name, value=value, shape=list(shape), **fill)

    def row_slot(self, name: str, value: float = 0.0, **fill: Any) -> core.BlobReference:
        """State with one number for each row of the parameter."""
        if self.shape:
            return self.slot(name, value, self.shape[:1], **fill)
        shape = self.init_net.Shape(self.param, beside(self.param, "_shape"))
        rows = self.init_net.Slice(shape, beside(self.param, "_numrows"), starts=[0], ends=[1])
        return self._fill([rows], name, value=value, input_as_shape=1, **fill)

    def _fill(self, inputs: list[Any], name: str, **arguments: Any) -> core.BlobReference:
        blob = self.init_net.ConstantFill(inputs, beside(self.param, f"_{name}"), **arguments)
        _note(self.optimizer.get_auxiliary_parameters().local, blob)
        return blob

    def rate(self, sign: float = -1.0) -> core.BlobReference:
        """The learning rate. Most update operators add their step, so it is negative."""
        owner = self.optimizer
        base = getattr(owner, owner._rate_attribute)
        if base < 0:
            raise BuildError(f"{owner!r} has a negative learning rate.", fix="pass a positive one")
        rate, _ = owner.build_lr(
            self.net, self.init_net, sign * base, policy=owner.policy, **owner.init_kwargs
        )
        return rate if getattr(owner, "lars", None) is None or self.sparse else self._lars(rate)

    def _lars(self, rate: core.BlobReference) -> core.BlobReference:
        """Scales the rate by the ratio of the parameter's norm to its gradient's."""
        settings = {"weight_decay": 0.0, "trust": 1.0, "lr_max": float(np.finfo(np.float32).max)}
        inputs = [constant(self.init_net, name, value) for name, value in settings.items()]
        ratio, offset = beside(self.param, "_lars"), float(self.optimizer.lars)
        self.net.Lars([self.param, self.grad, *inputs], ratio, offset=offset, lr_min=0.0)
        return self.net.Mul([rate, ratio], beside(self.param, "_scaled_lr"), broadcast=1)

    def step(
        self,
        op_type: str,
        slots: Sequence[core.BlobReference],
        after: Sequence[core.BlobReference] = (),
        reports: Sequence[str] = (),
        **arguments: Any,
    ) -> None:
        """Adds `op_type(param, *slots, [indices,] grad, *after) -> param, *slots, *reports`.

        A sparse gradient puts "Sparse" into the name, at `{}` if it is there.
        """
        name = op_type if "{}" in op_type else "{}" + op_type
        state, indices = [self.param, *slots], [self.indices] if self.sparse else []
        outputs = [*state, *(beside(self.param, f"_{report}") for report in reports)]
        add = getattr(self.net, name.format("Sparse" if self.sparse else ""))
        add([*state, *indices, self.grad, *after], outputs, **arguments)


def _note(blobs: list[core.BlobReference], blob: core.BlobReference) -> None:
    if blob not in blobs:
        blobs.append(blob)
