"""Makes the train, eval and predict nets of a layer model. The model is left as it was."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.layers.records import blobs_of, describe
from jaxnet.layers.tags import EXCLUDED_BY, InstantiationContext, Tags, as_tags

__all__ = [
    "generate_eval_net",
    "generate_predict_net",
    "generate_training_nets",
    "generate_training_nets_forward_only",
    "shrink_output_schema",
]


def generate_predict_net(model: Any, include_tags: Iterable[str] | None = None) -> core.Net:
    """`include_tags`, here and below, keeps only the layers that have one of those tags."""
    net = core.Net("predict_net")
    _add_layers(_predicting(model), net, None, InstantiationContext.PREDICTION, include_tags)
    net.set_input_record(model.input_feature_schema.clone())
    net.set_output_record(shrink_output_schema(net, _outputs(model).clone()))
    return net


def generate_eval_net(model: Any, include_tags: Iterable[str] | None = None) -> core.Net:
    net = core.Net("eval_net")
    _add_layers(model.layers, net, None, InstantiationContext.EVAL, include_tags)
    _set_trainer_records(model, net)
    return net


def generate_training_nets_forward_only(
    model: Any, include_tags: Iterable[str] | None = None
) -> tuple[core.Net, core.Net]:
    """The init net, and a training net that computes no gradients and makes no updates."""
    init_net, net = model.create_init_net("train_init_net"), core.Net("train_net")
    _add_layers(model.layers, net, init_net, InstantiationContext.TRAINING, include_tags)
    model.apply_seed(init_net)
    _set_trainer_records(model, net)
    return init_net, net


def generate_training_nets(
    model: Any, include_tags: Iterable[str] | None = None
) -> tuple[core.Net, core.Net]:
    """The init net, and a net that takes one training step."""
    training = build_training(model, include_tags)
    return training.init_net, training.net


class Training(NamedTuple):
    init_net: core.Net
    net: core.Net
    losses: list[core.BlobReference]
    gradients: dict[str, Any]  # of the trained parameters


def build_training(
    model: Any, include_tags: Iterable[str] | None = None, update_dense: bool = True
) -> Training:
    """Without `update_dense`, only parameters with a sparse gradient get an optimizer."""
    if not isinstance(model.loss, schema.Field):
        raise BuildError(
            f"Model '{model.name}' has no loss to train on.",
            got="" if model.loss is None else describe(model.loss),
            fix="set model.loss to a layer's output, such as model.BatchLRLoss(...)",
        )
    init_net, net = generate_training_nets_forward_only(model, include_tags)
    losses = [*dict.fromkeys(model.loss.field_blobs()), *model.penalties(net, init_net)]
    if missing := [str(loss) for loss in losses if not net.BlobIsDefined(loss)]:
        raise BuildError(f"No layer of the training net computes the loss {missing}.")
    grad_map = net.AddGradientOperators(losses)
    for modifier in model.post_grad_net_modifiers:
        modifier(net, init_net, grad_map, modify_output_record=False)
    gradients = {
        str(param): grad_map[param]
        for param in model.params
        if param in grad_map and model.optimizer_of(param) != model.NoOptim
    }
    sparse = {name: g for name, g in gradients.items() if isinstance(g, core.GradientSlice)}
    model.apply_optimizers(net, init_net, gradients if update_dense else sparse)
    updated = len(net.Proto().op)
    model.apply_regularizers_after_optimizer(net, init_net, gradients)
    corrected = {name for op in net.Proto().op[updated:] for name in op.output}
    if not update_dense and (missed := corrected & (gradients.keys() - sparse.keys())):
        raise BuildError(
            f"A regularizer corrects {sorted(missed)} after the update, which optax would skip.",
            fix="leave out dense_optimizer, or drop the regularizer and use optax.projections",
        )
    for modifier in model.final_net_modifiers:
        modifier(net, init_net, grad_map, modify_output_record=True)
    return Training(init_net, net, losses, gradients)


def shrink_output_schema(net: core.Net, out_schema: Any) -> Any:
    """The fields of a record that `net` computes."""
    if not isinstance(out_schema, schema.Struct):
        return out_schema
    kept = []
    for name, field in out_schema.get_children():
        part = shrink_output_schema(net, field)
        emptied = field.all_scalars() and not part.all_scalars()
        if not emptied and all(
            s.has_blobs() and net.BlobIsDefined(s()) for s in part.all_scalars()
        ):
            kept.append((name, part))
    return schema.Struct(*kept)


def as_struct(record: Any, name: str) -> Any:
    return record if isinstance(record, schema.Struct) else schema.Struct((name, record))


def trainer_inputs(model: Any) -> Any:
    features = as_struct(model.input_feature_schema, "input")
    return features + as_struct(model.trainer_extra_schema, "label")


def _outputs(model: Any) -> Any:
    if not isinstance(model.output_schema, schema.Field):
        raise BuildError(
            f"Model '{model.name}' has no outputs.",
            got="" if model.output_schema is None else describe(model.output_schema),
            fix="set model.output_schema = schema.Struct(('name', a layer's output), ...)",
        )
    return model.output_schema


def _predicting(model: Any) -> list[Any]:
    """Leaves out what only builds on layers that prediction lacks, such as a sum of losses."""
    needed = set(blobs_of(_outputs(model)))
    for layer in reversed(model.layers):
        if needed.intersection(blobs_of(layer.output_schema)):
            needed.update(blobs_of(layer.predict_input_record))
    layers, lacking = [], set[str]()
    for layer in model.layers:
        reads, writes = set(blobs_of(layer.predict_input_record)), blobs_of(layer.output_schema)
        if Tags.EXCLUDE_FROM_PREDICTION in layer.tags or (
            reads & lacking and needed.isdisjoint(writes)
        ):
            lacking.update(set(writes) - reads)
        else:
            layers.append(layer)
    return layers


def _add_layers(
    layers: list[Any], net: core.Net, init_net: core.Net | None, context: str, include_tags: Any
) -> None:
    for layer in layers:
        included = include_tags is None or layer.tags.intersection(as_tags(include_tags))
        if included and EXCLUDED_BY[context] not in layer.tags:
            layer.add_operators(net, init_net, context)
        elif included and init_net is not None:
            layer.add_init_params(init_net)  # there is no other init net to fill them


def _set_trainer_records(model: Any, net: core.Net) -> None:
    net.set_input_record(trainer_inputs(model))
    outputs = as_struct(_outputs(model), "output") + model.metrics_schema
    net.set_output_record(shrink_output_schema(net, outputs))
