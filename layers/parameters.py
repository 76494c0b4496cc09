"""A layer model's parameters and constants, and the updates that train them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet import core, origins
from jaxnet.errors import BuildError
from jaxnet.layers.model_helper import ModelHelper
from jaxnet.layers.modeling.initializers import Initializer
from jaxnet.layers.modeling.parameter_info import ParameterInfo
from jaxnet.layers.modeling.parameter_sharing import parameter_sharing_context
from jaxnet.layers.nets import attributed, given_fill
from jaxnet.layers.optimizer.base import Optimizer, numbered_in_order
from jaxnet.layers.regularizer import RegularizationBy

__all__ = ["LayerParameter", "LayerPsParam"]


class LayerPsParam(NamedTuple):
    """Which ids look a table up, and how many there are in an average list."""

    sparse_key: Any
    average_length: float | None


@dataclasses.dataclass(eq=False)
class LayerParameter:
    """A parameter's blob, the operator that fills it, and what trains it.

    An `optimizer` of None stands for the model's default one.
    """

    parameter: Any = None
    optimizer: Any = None
    initializer: Any = None
    ps_param: LayerPsParam | None = None
    regularizer: Any = None
    shape: tuple[int, ...] | None = None
    origin: str = ""

    def __post_init__(self) -> None:
        if self.shape is None and self.initializer is not None:
            shapes = [tuple(arg.ints) for arg in self.initializer.arg if arg.name == "shape"]
            self.shape = shapes[0] if shapes else None

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<LayerParameter '{self.parameter}' {list(self.shape or ())}>"


class ModelParameters(ModelHelper):
    """The part of `LayerModelHelper` that keeps parameters and constants."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.default_optimizer: Any = None
        self.param_to_optim: dict[str, Any] = {}
        self.param_to_reg: dict[Any, Any] = {}
        self.global_constants: dict[str, core.BlobReference] = {}
        self.global_constant_initializers: dict[Any, Any] = {}
        self._parameters: dict[str, LayerParameter] = {}
        self._initialize_params = True
        self.add_global_constant("ONE", 1.0)
        self.add_global_constant("NAN", math.nan)
        self.add_global_constant("ZERO", 0.0)
        self.add_global_constant("ZERO_RANGE", [0, 0], dtype=np.int32)

    @staticmethod
    def NoOptim(*args: Any, **kwargs: Any) -> None:
        """Give this as a parameter's optimizer to keep it from being trained."""

    def set_initialize_params(self, initialize_params: bool) -> None:
        """With False, later layers leave their parameters to be fed or loaded."""
        self._initialize_params = initialize_params

    def add_global_constant(
        self, name: str, array: Any = None, dtype: Any = None, initializer: Any = None
    ) -> core.BlobReference:
        """Adds a blob to the init net: an array (float32 by default), or `initializer(blob)`."""
        if name in self.global_constants:
            raise BuildError(
                f"The model already has a constant '{name}'.",
                fix="pick another name, or call maybe_add_global_constant",
            )
        blob = self.net.NextBlob(name)
        self.global_constant_initializers[blob] = _constant(blob, array, dtype, initializer)
        self.global_constants[name] = blob
        return blob

    def maybe_add_global_constant(self, name: str, *args: Any, **kwargs: Any) -> core.BlobReference:
        """As `add_global_constant`, but the same constant may be added again."""
        if name not in self.global_constants:
            return self.add_global_constant(name, *args, **kwargs)
        blob = self.global_constants[name]
        known, new = self.global_constant_initializers[blob], _constant(blob, *args, **kwargs)
        if (known.type, str(known.arg)) != (new.type, str(new.arg)):
            raise BuildError(f"The model already has a constant '{name}', with another value.")
        return blob

    def create_init_net(self, name: str) -> core.Net:
        """A net that makes the constants."""
        net = core.Net(name)
        net.extend_ops(self.global_constant_initializers.values())
        return net

    def create_param(
        self,
        param_name: Any,
        shape: Sequence[int] | None,
        initializer: Any,
        optimizer: Any = None,
        ps_param: LayerPsParam | None = None,
        regularizer: Any = None,
    ) -> LayerParameter:
        """Describes a parameter, and checks it against an earlier one of the same name.

        `initializer` is `(operator name, arguments)`, an `Initializer`, or an array of values.
        """
        if isinstance(param_name, str):
            param_name = parameter_sharing_context.get_parameter_name(param_name)
        blob = core.BlobReference(str(param_name))
        if not (optimizer is None or callable(optimizer)):
            raise BuildError(
                f"The optimizer of '{blob}' is not one of jaxnet's.",
                got=type(optimizer).__name__,
                fix="use jaxnet.layers.optimizer; optax goes to model.functions(dense_optimizer=)",
            )
        sizes = None if shape is None else tuple(int(size) for size in shape)
        fill = _fill(blob, sizes, initializer) if self._initialize_params else None
        param = LayerParameter(
            blob, optimizer, fill, ps_param, regularizer, sizes, origins.caller()
        )
        if known := self._parameters.get(str(blob)):
            self._check_shared(known, param)
        return param

    def _check_shared(self, known: LayerParameter, new: LayerParameter) -> None:
        if known.shape != new.shape:
            raise BuildError(
                f"Got inconsistent shapes for the shared parameter '{new.parameter}'.",
                got=f"{new.shape}, where the layer at {known.origin} has {known.shape}",
            )
        first, second = (p.optimizer or self.default_optimizer for p in (known, new))
        alike = isinstance(first, Optimizer) and type(first) is type(second)
        if not (first.attributes == second.attributes if alike else first is second):
            raise BuildError(
                f"Got inconsistent optimizers for the shared parameter '{new.parameter}'.",
                got=f"{second!r}, where the layer at {known.origin} has {first!r}",
            )

    def _adopt(self, params: Iterable[LayerParameter]) -> None:
        for param in params:
            name = str(param.parameter)
            if name not in self._parameters:
                self._parameters[name] = param
                self.params.append(param.parameter)
                self.param_to_optim[name] = param.optimizer or self.default_optimizer
            if param.regularizer is not None:
                self.param_to_reg.setdefault(core.BlobReference(name), param.regularizer)

    def optimizer_of(self, param: Any) -> Any:
        """The parameter's own optimizer, or the default when its layer was added, or now."""
        return self.param_to_optim[str(param)] or self.default_optimizer

    def penalties(self, train_net: core.Net, train_init_net: core.Net) -> list[core.BlobReference]:
        """Adds the regularizers' terms of the loss to the net, and returns them."""
        terms = [
            regularizer(train_net, train_init_net, param, by=RegularizationBy.ON_LOSS)
            for param, regularizer in self.param_to_reg.items()
            if train_init_net.BlobIsDefined(param) or train_net.UsesBlob(param)
        ]
        return [term for term in terms if term is not None]

    def apply_optimizers(
        self,
        train_net: core.Net,
        train_init_net: core.Net,
        grad_map: Mapping[Any, Any],
        blob_to_device: Any = None,
    ) -> None:
        """Adds the update of each parameter that has a gradient in `grad_map`."""
        trained = {name: self.optimizer_of(name) for name in self._parameters if name in grad_map}
        with numbered_in_order(trained.values()):
            for name, optimizer in trained.items():
                param = self._parameters[name]
                if optimizer is None:
                    raise BuildError(
                        f"The parameter '{name}' has no optimizer.",
                        where=f"the layer added at {param.origin}",
                        fix="set model.default_optimizer, or give the layer one (or model.NoOptim)",
                    )
                blob, grad = core.BlobReference(name), grad_map[name]
                with attributed(param.origin, train_net, train_init_net):
                    if isinstance(optimizer, Optimizer):
                        info = ParameterInfo(None, blob, shape=param.shape, grad=grad)
                        optimizer(train_net, train_init_net, info)
                    else:
                        optimizer(train_net, train_init_net, blob, grad)

    def apply_regularizers_after_optimizer(
        self,
        train_net: core.Net,
        train_init_net: core.Net,
        grad_map: Mapping[Any, Any],
        blob_to_device: Any = None,
    ) -> None:
        by = RegularizationBy.AFTER_OPTIMIZER
        for param, regularizer in self.param_to_reg.items():
            if param in grad_map:
                with attributed(self._parameters[str(param)].origin, train_net):
                    regularizer(train_net, train_init_net, param, grad=grad_map[param], by=by)


def _constant(blob: Any, array: Any = None, dtype: Any = None, initializer: Any = None) -> Any:
    if (array is None) == (initializer is None):
        raise BuildError(f"The constant '{blob}' needs either an array or an initializer.")
    if initializer is not None:
        return initializer(blob)
    op_type, arguments = given_fill(array, dtype or np.float32)
    return core.CreateOperator(op_type, [], blob, **arguments)


def _fill(blob: core.BlobReference, shape: tuple[int, ...] | None, initializer: Any) -> Any:
    if isinstance(initializer, Initializer):
        initializer = (initializer.operator_name, initializer.operator_kwargs)
    elif hasattr(initializer, "dtype"):
        if shape not in (None, initializer.shape):
            raise BuildError(
                f"The values given for '{blob}' have the wrong shape.",
                got=f"{initializer.shape}, for a parameter of shape {shape}",
            )
        is_float = np.issubdtype(initializer.dtype, np.floating)
        initializer = given_fill(initializer, np.float32 if is_float else None)
    match initializer:
        case [str(op_type)]:
            arguments = {}
        case [str(op_type), Mapping() as given]:
            arguments = dict(given)
        case _:
            raise BuildError(
                f"The initializer of '{blob}' is not understood.",
                got=repr(initializer),
                fix="pass an operator and its arguments, as in ('GaussianFill', {'std': 0.1})",
            )
    if shape is not None:
        arguments["shape"] = list(shape)
    return core.CreateOperator(op_type, [], blob, **arguments)
