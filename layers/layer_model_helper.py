"""`LayerModelHelper`: a model as a list of layers between records."""

from __future__ import annotations

import contextlib
import difflib
import functools
import inspect
import itertools
from collections.abc import Callable, Container, Iterator
from typing import Any

from jaxnet import core, engine, origins, schema
from jaxnet.errors import BuildError, JaxnetError
from jaxnet.layers.functions import FunctionalModel
from jaxnet.layers.layer_model_instantiator import as_struct
from jaxnet.layers.library.functional import operator_layer
from jaxnet.layers.model_layer import LAYERS, ModelLayer
from jaxnet.layers.nets import unmet_inputs
from jaxnet.layers.parameters import ModelParameters
from jaxnet.layers.records import describe, is_request_only_scalar, set_request_only
from jaxnet.layers.shapes import ShapeTracker
from jaxnet.layers.tags import InstantiationContext, Tags

__all__ = ["LayerModelHelper"]


class LayerModelHelper(FunctionalModel, ModelParameters):
    """Calling a layer or an operator on the model adds it, and returns its output record.

    Set `output_schema`, `loss` and `default_optimizer`; then `layer_model_instantiator` makes
    nets of the model, and `functions` makes pure functions of it.

    Args:
        input_feature_schema: What the model predicts from.
        trainer_extra_schema: What only training and evaluation see: labels and weights.
        keep_blobs: Use the blobs that the two schemas already hold, instead of new ones.
    """

    def __init__(
        self,
        name: str,
        input_feature_schema: Any,
        trainer_extra_schema: Any = None,
        keep_blobs: bool = False,
        use_attribution: bool = True,
    ) -> None:
        super().__init__(name)
        self.layers: list[ModelLayer] = []
        self.output_schema: Any = None
        self.loss: Any = None
        self.metrics_schema: Any = schema.Struct()
        self.prediction: list[tuple[Any, float]] = []
        self.ad_hoc_plot_blobs: list[core.BlobReference] = []
        self.post_grad_net_modifiers: list[Callable[..., None]] = []
        self.final_net_modifiers: list[Callable[..., None]] = []
        self.seed: int | None = None
        self.sequence_seed = True
        self.shapes = ShapeTracker(self.global_constant_initializers)
        self._names: set[str] = set()
        extra = schema.Struct() if trainer_extra_schema is None else trainer_extra_schema
        self.input_feature_schema = self._new_input(input_feature_schema, keep_blobs)
        self.trainer_extra_schema = self._new_input(extra, keep_blobs)

    def _new_input(self, fields: Any, keep_blobs: bool = False) -> Any:
        if not isinstance(fields, schema.Field):
            raise BuildError(
                "A model's inputs are described by a schema.",
                where=origins.caller(),
                got=describe(fields),
                fix="pass schema.Struct(('name', field), ...)",
            )
        record = fields.clone() if keep_blobs else schema.NewRecord(self.net, fields)
        self.shapes.declare(record)
        return record

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        op_type = name.removeprefix("FunctionalLayer")
        if name in LAYERS:
            return self._adder(LAYERS[name], name)
        if core.IsOperator(op_type):
            return self._adder(operator_layer(op_type), op_type)
        near = difflib.get_close_matches(name, dir(self))
        advice = f" Did you mean {' or '.join(near)}?" if near else ""
        raise AttributeError(f"There is no layer or operator '{name}'.{advice}")

    def _adder(self, make: Callable[..., ModelLayer], name: str) -> Callable[..., Any]:
        def add(*args: Any, **kwargs: Any) -> Any:
            with self._all_or_nothing(f"{name}, added at {origins.caller()}"):
                return self.add_layer(make(self, *args, **kwargs))

        # For `model.FC?` and `help`.
        functools.update_wrapper(add, make, updated=())
        signature = inspect.signature(make)
        without_model = list(signature.parameters.values())[1:]
        vars(add)["__signature__"] = signature.replace(parameters=without_model)
        return add

    @contextlib.contextmanager
    def _all_or_nothing(self, place: str) -> Iterator[None]:
        """A layer that fails names the user's line, and frees its names for the next try."""
        names, constants, layers = set(self._names), set(self.global_constants), len(self.layers)
        try:
            yield
        except Exception as error:
            if len(self.layers) == layers:
                self._names = names
                for name in set(self.global_constants) - constants:
                    del self.global_constant_initializers[self.global_constants.pop(name)]
            if isinstance(error, JaxnetError):
                error.where = error.where or place
            else:
                error.add_note(f"  where: {place}")
            raise

    def __dir__(self) -> list[str]:
        return sorted({*object.__dir__(self), *LAYERS, *engine.operator_names()})

    def __repr__(self) -> str:
        trained = [p for n, p in self._parameters.items() if self.optimizer_of(n) != self.NoOptim]
        counts = f"{len(self.layers)} layers, {sum(p.size for p in trained):,} parameters"
        return f"<{type(self).__name__} '{self.name}': {counts}>"

    def _repr_html_(self) -> str:
        from jaxnet.layers.model_view import layer_model_view

        return layer_model_view(self)

    def unique_name(self, name: str) -> str:
        """Reserves `name`, or if that is taken the first free `<name>_auto_<n>`."""
        name = _first_free(name, self._names)
        self._names.add(name)
        return name

    def next_layer_name(self, prefix: str) -> str:
        return self.unique_name(core.ScopedName(prefix))

    def add_layer(self, layer: ModelLayer) -> Any:
        """Checks that the layer fits its inputs, appends it and returns its output record."""
        if not isinstance(layer.output_schema, schema.Field):
            raise layer.error(
                "has no output record", fix="set self.output_schema = self.new_output(shape)"
            )
        self.shapes.add(layer)
        self.layers.append(layer)
        self._adopt(layer.get_parameters())
        if is_request_only_scalar(layer.input_record):
            set_request_only(layer.output_schema)
        return layer.output_schema

    def get_parameter_blobs(self) -> list[core.BlobReference]:
        """All that must be saved to predict: the parameters, and the constants that layers read."""
        net = core.Net("reads")
        for layer in self.layers:
            if Tags.EXCLUDE_FROM_PREDICTION not in layer.tags:
                layer.add_operators(net, context=InstantiationContext.PREDICTION)
        read = unmet_inputs(net.Proto().op)
        return self.params + [blob for blob in self.global_constants.values() if str(blob) in read]

    def has_loss(self) -> bool:
        return self.loss is not None

    def add_loss(self, loss: Any, name: str = "unnamed") -> None:
        """Training minimizes the sum of all losses."""
        if not isinstance(loss, schema.Field):
            raise BuildError("A loss is a record.", where=origins.caller(), got=describe(loss))
        losses: Any = schema.Struct() if self.loss is None else self.loss
        if isinstance(losses, schema.Scalar):
            losses = schema.Struct(("unnamed", losses))
        self.loss = losses + schema.Struct((_first_free(name, losses.fields), loss))

    def add_output_schema(self, name: str, value: Any) -> None:
        outputs = schema.Struct() if self.output_schema is None else self.output_schema
        self.output_schema = _with_field(as_struct(outputs, "output"), name, value, "an output")

    def clear_output_schema(self) -> None:
        self.output_schema = None

    def add_metric_field(self, name: str, value: Any) -> None:
        """Adds a field to the outputs of the train and eval nets."""
        self.metrics_schema = _with_field(self.metrics_schema, name, value, "a metric")

    def filter_metrics_schema(self, white_set: Container[str]) -> None:
        fields = zip(self.metrics_schema.field_names(), self.metrics_schema.all_scalars())
        self.metrics_schema = schema.Struct(*[pair for pair in fields if pair[0] in white_set])

    def add_ad_hoc_plot_blob(self, blob: core.BlobReference, dtype: Any = None) -> None:
        self.add_metric_field(str(blob), schema.Scalar(dtype or ("float32", (1,)), blob))
        self.ad_hoc_plot_blobs.append(blob)

    def add_trainer_extra_schema(self, trainer_extra_schema: Any) -> None:
        self.trainer_extra_schema += self._new_input(trainer_extra_schema)

    def add_prediction(self, prediction: Any, weight: float = 1.0) -> None:
        self.prediction.append((prediction, weight))

    def add_post_grad_net_modifiers(self, modifier: Callable[..., None]) -> None:
        """The modifier changes the training net between its gradients and its updates."""
        self.post_grad_net_modifiers = [*self.post_grad_net_modifiers, modifier]

    def add_final_net_modifiers(self, modifier: Callable[..., None]) -> None:
        """The modifier changes the finished training net."""
        self.final_net_modifiers = [*self.final_net_modifiers, modifier]

    def store_seed(self, seed: int, sequence_seed: bool = True) -> None:
        """Fixes the initial values of the parameters in the training init net."""
        self.seed, self.sequence_seed = seed, sequence_seed

    def apply_seed(self, net: core.Net) -> None:
        if self.seed is not None:
            net.set_rand_seed(self.seed, self.sequence_seed)


def _first_free(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}_auto_{number}" for number in itertools.count())
    return next(free for free in itertools.chain([name], numbered) if free not in taken)


def _with_field(record: Any, name: str, value: Any, role: str) -> Any:
    if name in record:
        raise BuildError(f"The model already has {role} '{name}'.", where=origins.caller())
    return record + schema.Struct((name, value))
