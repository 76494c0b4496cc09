"""A layer model as pure functions over pytrees, for a loop of the user's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from jaxnet import core, schema
from jaxnet.errors import DataError
from jaxnet.functional import Batch, NetFunctions, State
from jaxnet.layers import layer_model_instantiator as nets
from jaxnet.layers.rows import feeds_of

__all__ = ["ModelFunctions"]


class ModelFunctions(NetFunctions):
    """`init`, `apply`, `train_step`, `batch` and `check` for a model as it stands now.

    `apply` returns the fields of `output_schema` by name. `train_step` returns those, the metric
    fields and "loss": the sum of the model's losses and its regularizers' penalties.
    """

    def __init__(self, model: Any, dense_optimizer: Any = None) -> None:
        predict_net = nets.generate_predict_net(model)
        self._record = nets.trainer_inputs(model)
        self._labels = {str(blob) for blob in model.trainer_extra_schema.field_blobs()}
        train_net, train_outputs, gradients = None, {}, None
        if model.has_loss():
            training = nets.build_training(model, update_dense=dense_optimizer is None)
            init_net, train_net, losses, gradients = training
            train_outputs = {**_named(train_net.output_record()), "loss": _total(train_net, losses)}
        else:
            init_net, _ = nets.generate_training_nets_forward_only(model)
        self._trains = train_net is not None
        super().__init__(
            init_net,
            predict_net,
            train_net,
            inputs=[str(blob) for blob in self._record.field_blobs()],
            outputs=_named(predict_net.output_record()),
            train_outputs=train_outputs,
            lists=_list_values(self._record),
            gradients=gradients,
            dense_optimizer=dense_optimizer,
        )

    def batch(
        self, data: Any, rows: int | None = None, train: bool | None = None, check_ids: bool = True
    ) -> Batch:
        """Checks rows of data on the host, and packs them for `apply` and `train_step`.

        Args:
            data: A mapping from field names to columns, a list of dicts, a record holding arrays,
                an Arrow table or a DataFrame. A list column is a list of lists or a tuple
                `(lengths, values)`. Other columns than the model's are ignored.
            rows: Pads the batch to this many rows, so that a short one needs no new compilation.
            train: Whether `train_step` can take the batch. By default it can if there are labels.
            check_ids: False leaves the range check of int32 ids to the compiled step.
        """
        feeds = feeds_of(self._record, data)
        if not feeds:
            raise DataError(
                "The data has none of the model's fields.",
                fix=f"give columns named {', '.join(self._record.fields)}",
            )
        if train is None:
            train = self._trains and (not self._labels or not self._labels.isdisjoint(feeds))
        return super().batch(feeds, rows, train, check_ids)


class FunctionalModel:
    """The part of `LayerModelHelper` that offers the functions as methods of the model."""

    _made: tuple[list[Any], list[Any], ModelFunctions] | None = None

    def functions(self, dense_optimizer: Any = None) -> ModelFunctions:
        """The model as pure functions.

        Args:
            dense_optimizer: An optax optimizer for the parameters whose gradient is dense. Tables
                keep their own optimizers, which touch only the rows that a batch looks up.
        """
        return ModelFunctions(self, dense_optimizer)

    # These are the methods of `functions()`, not wrappers around them: `jax.jit` remembers its
    # trace of a function, so a changed model must hand out new ones.

    @property
    def init(self) -> Callable[[Any], State]:
        """`init(key)`: the first state, with parameters, optimizer slots and a random key."""
        return self._current().init

    @property
    def apply(self) -> Callable[[Mapping[str, Any], Batch], dict[str, Any]]:
        """`apply(state.params, batch)`: the model's outputs, by name."""
        return self._current().apply

    @property
    def train_step(self) -> Callable[[State, Batch], tuple[State, dict[str, Any]]]:
        """`train_step(state, batch)`: the next state, and the outputs with "loss"."""
        return self._current().train_step

    @property
    def batch(self) -> Callable[..., Batch]:
        """`batch(data, rows=None)`: see `ModelFunctions.batch`."""
        return self._current().batch

    @property
    def check(self) -> Callable[[State], None]:
        """`check(state)`: raises the error, if any, that a compiled step has met."""
        return self._current().check

    def _current(self: Any) -> ModelFunctions:
        """The functions are made anew only when the model has changed."""
        parts = [value for name, value in vars(self).items() if name != "_made"]
        optimizers = dict.fromkeys([self.default_optimizer, *self.param_to_optim.values()])
        settings = [len(self.layers), *(getattr(o, "attributes", o) for o in optimizers)]
        made = self._made
        if not made or made[1] != settings or list(map(id, made[0])) != list(map(id, parts)):
            made = self._made = (parts, settings, self.functions())
        return made[2]


def _list_values(field: Any) -> list[str]:
    """The blobs that have a row for each item of a list, not for each example."""
    if isinstance(field, schema.List):
        return [str(blob) for blob in field["values"].field_blobs()]
    children = field if isinstance(field, schema.Struct) else ()
    return [blob for child in children for blob in _list_values(child)]


def _named(record: schema.Field) -> dict[str, str]:
    record = nets.as_struct(record, "output")
    return dict(zip(record.field_names(), map(str, record.field_blobs())))


def _total(net: core.Net, losses: list[core.BlobReference]) -> str:
    with core.NameScope("total_loss", reset=True):
        terms = [net.SumElements(loss, f"term_{at}") for at, loss in enumerate(losses)]
        return str(terms[0] if len(terms) == 1 else net.Sum(terms, "sum"))
