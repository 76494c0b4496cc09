"""`ModelHelper`: a net, the net that initializes it, and the list of its parameters."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxnet import core, engine
from jaxnet.errors import BuildError, RunError
from jaxnet.layers.contexts import DEFAULT_OPTIM, OptimizerContext
from jaxnet.layers.modeling.parameter_info import ParameterInfo, ParameterTags
from jaxnet.layers.modeling.parameter_sharing import as_scope, parameter_sharing_context
from jaxnet.layers.nets import unmet_inputs
from jaxnet.layers.predictor_net import ExtractPredictorNet
from jaxnet.layers.tags import as_tags

__all__ = ["ExtractPredictorNet", "ModelHelper"]

_INIT_MARK = "/param_init_net"


class ModelHelper:
    """Holds `net` and `param_init_net`. Operators called on the model are added to `net`.

    Args:
        init_params: False leaves the parameters to be fed or loaded.
        param_model: Another model, whose parameters and init net this one shares.
        arg_scope: Default arguments for `brew`'s helpers.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.net = core.Net(self.name)
        self.init_params, self.allow_not_known_ops = init_params, allow_not_known_ops
        self.skip_sparse_optim = skip_sparse_optim
        self.gradient_ops_added = False
        self.weights: list[core.BlobReference] = []
        self.biases: list[core.BlobReference] = []
        defaults = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False}
        self.arg_scope: dict[str, Any] = {**defaults, **(arg_scope or {})}
        owner = param_model
        self.param_init_net: core.Net = (
            owner.param_init_net if owner else core.Net(self.name + "_init")
        )
        self.params: list[core.BlobReference] = owner.params if owner else []
        self.param_to_grad: dict[Any, Any] = owner.param_to_grad if owner else {}
        self._computed_params: list[core.BlobReference] = owner._computed_params if owner else []
        self._parameters_info: dict[str, ParameterInfo] = owner._parameters_info if owner else {}

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_") or "net" not in vars(self):
            raise AttributeError(op_type)
        if not core.IsOperator(op_type) and hasattr(self.net, op_type):
            raise AttributeError(f"A model has no '{op_type}', but model.net has.")
        return getattr(self.net, op_type)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *engine.operator_names()})

    def __repr__(self) -> str:
        counts = f"{len(self.Proto().op)} operators, {len(self.params)} parameter blobs"
        return f"<{type(self).__name__} '{self.name}': {counts}>"

    def _repr_html_(self) -> str:
        from jaxnet.layers.model_view import model_view

        return model_view(self)

    def get_name(self) -> str:
        return self.name

    def Proto(self) -> Any:
        return self.net.Proto()

    def InitProto(self) -> Any:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        self.param_init_net.RunAllOnGPU(*args, **kwargs)
        self.net.RunAllOnGPU(*args, **kwargs)

    def create_param(
        self, param_name: Any, shape: Sequence[int], initializer: Any, tags: Any = None
    ) -> Any:
        """Makes a parameter, or returns the one that already has its name after sharing."""
        if isinstance(param_name, str):
            param_name = parameter_sharing_context.get_parameter_name(param_name)
        blob = core.BlobReference(str(param_name))
        if known := self._parameters_info.get(str(blob)):
            if tuple(known.shape or ()) != tuple(shape or ()):
                raise BuildError(
                    f"Got inconsistent shapes for the shared parameter '{blob}'.",
                    got=f"{list(shape)}, where it was made with {known.shape}",
                    fix="give the layers different names, or the same sizes",
                )
            return known.blob
        info = initializer.create_param(param_name=blob, init_net=self.param_init_net, shape=shape)
        chosen = OptimizerContext.current()
        for tag in (DEFAULT_OPTIM, *as_tags(tags)):
            if chosen.has(tag):
                info.optimizer = chosen.get(tag)
        self._parameters_info[str(blob)] = info
        self.AddParameter(info.blob, tags)
        return info.blob

    def get_param_info(self, param: core.BlobReference) -> ParameterInfo | None:
        return self._parameters_info.get(str(param))

    def AddParameter(self, param: core.BlobReference, tags: Any = None) -> None:
        tags = as_tags(tags)
        computed = ParameterTags.COMPUTED_PARAM in tags
        (self._computed_params if computed else self.params).append(param)
        if ParameterTags.WEIGHT in tags:
            self.weights.append(param)
        if ParameterTags.BIAS in tags:
            self.biases.append(param)

    def GetParams(
        self, namescope: str | None = None, top_scope: bool = False
    ) -> list[core.BlobReference]:
        """The trained parameters in `namescope`, by default the current one."""
        return _in_scope(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[core.BlobReference]:
        return _in_scope(self._computed_params, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[core.BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def Validate(self) -> None:
        if repeated := self._Validate():
            raise BuildError("Parameters are listed more than once.", got=", ".join(repeated))

    def _Validate(self) -> list[str]:
        counts = collections.Counter(map(str, self.params))
        return sorted(name for name, count in counts.items() if count > 1)

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        """Adds the backward pass to `net`, and notes each parameter's gradient."""
        if self.gradient_ops_added:
            raise RunError(f"Model '{self.name}' already has its gradient operators.")
        self.Validate()
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        self.param_to_grad = self.get_param_to_grad(self.params)
        return self.grad_map

    def get_param_to_grad(self, params: Iterable[core.BlobReference]) -> dict[Any, Any]:
        self._require_gradients()
        return {param: self.grad_map[param] for param in params if param in self.grad_map}

    def GetOptimizationParamInfo(
        self, params: Iterable[core.BlobReference] | None = None
    ) -> list[ParameterInfo]:
        """Those of `params` (default: all) that have a gradient, each with it."""
        self._require_gradients()
        found = []
        pairs = self.get_param_to_grad(params) if params else self.param_to_grad
        for param, grad in pairs.items():
            if not (self.skip_sparse_optim and isinstance(grad, core.GradientSlice)):
                found.append(self.get_param_info(param) or ParameterInfo(None, param))
                found[-1].grad = grad
        return found

    def _require_gradients(self) -> None:
        if not self.gradient_ops_added:
            raise RunError(
                f"Model '{self.name}' has no gradients yet.",
                fix="call model.AddGradientOperators([loss]) first",
            )

    def CreateDB(self, blob_out: Any, db: str, db_type: str, **kwargs: Any) -> core.BlobReference:
        return self.param_init_net.CreateDB([], blob_out, db=db, db_type=db_type, **kwargs)

    def TensorProtosDBInput(
        self,
        unused_blob_in: Any,
        blob_out: Any,
        batch_size: int,
        db: str,
        db_type: str,
        **kwargs: Any,
    ) -> Any:
        reader = self.CreateDB("dbreader_" + db, db, db_type)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size, **kwargs)

    def GetCompleteNet(self) -> core.Net:
        """Both nets as one, which `ConstructInitTrainNetfromNet` can part again."""
        whole = self.param_init_net.Clone(self.name + "_complete_net")
        for op in whole.Proto().op:
            op.debug_info += _INIT_MARK
        whole.AppendNet(self.net)
        if self.Proto().HasField("type"):
            whole.Proto().type = self.Proto().type
        return whole

    def ConstructInitTrainNetfromNet(self, net: core.Net) -> None:
        self.param_init_net, self.net = core.Net(self.name + "_init"), core.Net(self.name)
        for part, marked in ((self.param_init_net, True), (self.net, False)):
            part.extend_ops(
                [op for op in net.Proto().op if (_INIT_MARK in op.debug_info) == marked]
            )
            part.AddExternalInput(*unmet_inputs(part.Proto().op))
            if net.Proto().HasField("type"):
                part.Proto().type = net.Proto().type


def _in_scope(blobs: list[core.BlobReference], scope: str | None) -> list[core.BlobReference]:
    start = core.ScopedName("") if scope is None else as_scope(scope)
    return [blob for blob in blobs if str(blob).startswith(start)]
