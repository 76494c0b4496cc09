"""Layers that pick rows, records or features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.layers.library import inputs
from jaxnet.layers.model_layer import ModelLayer
from jaxnet.layers.records import AccessedFeatures
from jaxnet.layers.tags import InstantiationContext

__all__ = ["FeatureSparseToDense", "GatherRecord", "SelectRecordByContext"]


class GatherRecord(ModelLayer):
    """The rows `indices` of the input's field `record`, lists and all."""

    def __init__(
        self, model: Any, input_record: Any, name: str = "gather_record", **kwargs: Any
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self.indices, self.record = inputs.fields(self, "indices", "record")
        self.output_schema = schema.NewRecord(model.net, self.record.clone_schema())

    def add_ops(self, net: core.Net) -> None:
        self._gather(net, self.record, self.output_schema, None)

    def _gather(self, net: core.Net, field: Any, output: Any, counts: Any) -> None:
        """`counts` says how many rows of `field` belong to each example, if not one."""
        if isinstance(field, schema.Struct):
            for child, child_output in zip(field, output):
                self._gather(net, child, child_output, counts)
        elif isinstance(field, schema.List):
            self._gather(net, field.lengths, output.lengths, counts)
            inner = field.lengths()
            if counts is not None:
                inner = net.LengthsSum([inner, counts], f"{inner}_per_example")
            self._gather(net, field["values"], output["values"], inner)
        elif counts is None:
            net.Gather([field(), self.indices()], output())
        else:
            net.LengthsGather([field(), counts, self.indices()], output())


class SelectRecordByContext(ModelLayer):
    """In each kind of net, the input's field that is named after that `InstantiationContext`."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        name: str = "select_record_by_context",
        check_field_metas: bool = True,
        use_copy: bool = False,
        default_output_record_field: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        choices = list(input_record) if isinstance(input_record, schema.Struct) else []
        alike = [
            schema.equal_schemas(c, choices[0], True, True, check_field_metas) for c in choices
        ]
        if len(choices) < 2 or not all(alike):
            raise self.error("takes a struct of two or more records of one schema")
        self.use_copy, self.default = use_copy, default_output_record_field
        self.output_schema = schema.NewRecord(model.net, choices[0].clone_schema())

    @property
    def predict_input_record(self) -> Any:
        choices = self.input_record
        return choices.get(
            InstantiationContext.PREDICTION, choices.get(self.default or "", choices)
        )

    def add_ops(self, net: core.Net) -> None:
        self._select(net, InstantiationContext.PREDICTION)

    def add_eval_ops(self, net: core.Net) -> None:
        self._select(net, InstantiationContext.EVAL)

    def add_train_ops(self, net: core.Net) -> None:
        self._select(net, InstantiationContext.TRAINING)

    def add_ops_to_accumulate_pred(self, net: core.Net) -> None:
        self._select(net, InstantiationContext.ACCUMULATE_PRED)

    def _select(self, net: core.Net, context: str) -> None:
        chosen = context if context in self.input_record or not self.default else self.default
        (record,) = inputs.fields(self, chosen)
        for source, output in zip(record.field_blobs(), self.output_schema.field_blobs()):
            (net.Copy if self.use_copy else net.Alias)(source, output)


# What the ranges of each type of list feature index into.
_PARTS = {"ID_LIST": ["values"], "ID_SCORE_LIST": ["ids", "scores"], "EMBEDDING": ["values"]}


class FeatureSparseToDense(ModelLayer):
    """Picks features, by id, out of maps from feature ids to values.

    `input_specs` pairs each column with a `FeatureSpec`. "FLOAT" features become a vector, with
    0 or NaN (`default_dense_value`) where one is absent. "ID_LIST", "ID_SCORE_LIST" and
    "EMBEDDING" features become `ranges`, a (start, length) for each, into the column's values.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        input_specs: Sequence[tuple[str, Any]],
        name: str = "feature_sparse_to_dense",
        default_dense_value: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self.input_specs = list(input_specs)
        inputs.fields(self, *[column for column, _ in self.input_specs])
        if default_dense_value and not np.isnan(default_dense_value):
            raise self.error("can default only to 0 or NaN", got=repr(default_dense_value))
        self.absent = model.global_constants["NAN" if default_dense_value else "ZERO"]
        outputs = [(column, self._output_for(column, spec)) for column, spec in self.input_specs]
        self.output_schema = schema.Struct(*outputs)

    def _output_for(self, column: str, spec: Any) -> Any:
        count = len(spec.feature_ids)
        if spec.feature_type == "FLOAT":
            output = self.new_output([count], f"{column}_output")
        elif spec.feature_type in _PARTS:
            sources = self.input_record[column].values["values"].all_scalars()
            parts = [
                (part, self.new_output((), f"{column}_{part}", source.field_type().base))
                for part, source in zip(_PARTS[spec.feature_type], sources)
            ]
            ranges = self.new_output([count, 2], f"{column}_ranges", np.int32)
            output = schema.Struct(("ranges", ranges), *parts)
        else:
            raise self.error("has no such feature type", got=repr(spec.feature_type))
        schema.attach_metadata_to_scalars(output, schema.Metadata(feature_specs=spec))
        return output

    def add_ops(self, net: core.Net) -> None:
        for column, spec in self.input_specs:
            features, output = self.input_record[column], self.output_schema[column]
            dense, *parts = output.field_blobs()
            if parts:
                lengths, *sources = features.values.field_blobs()
                values = net.LengthsToRanges(lengths, f"{column}_all_ranges")
                absent = self.model.global_constants["ZERO_RANGE"]
            else:
                values, absent, sources = features.values(), self.absent, []
            operands = [features.keys(), values, absent, features.lengths()]
            net.SparseToDenseMask(operands, dense, mask=list(spec.feature_ids))
            for source, part in zip(sources, parts):
                net.Alias(source, part)

    def get_accessed_features(self) -> dict[str, list[Any]]:
        accessed: dict[str, list[Any]] = {}
        for column, spec in self.input_specs:
            features = AccessedFeatures(spec.feature_type, set(spec.feature_ids))
            accessed.setdefault(column, []).append(features)
        return accessed
