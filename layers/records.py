"""Questions that layers ask about the records they are given."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from jaxnet import schema
from jaxnet.errors import BuildError

__all__ = [
    "AccessedFeatures",
    "IdList",
    "IdListWithEvicted",
    "IdScoreList",
    "IdScoreListWithEvicted",
    "almost_equal_schemas",
    "get_avg_length",
    "get_categorical_limit",
    "get_key",
    "is_request_only_scalar",
    "set_request_only",
]

IdList = schema.List(np.int64)
IdScoreList = schema.Map(np.int64, np.float32)
IdListWithEvicted = schema.ListWithEvicted(np.int64)
IdScoreListWithEvicted = schema.MapWithEvicted(np.int64, np.float32)

AccessedFeatures = collections.namedtuple("AccessedFeatures", ["type", "ids"])


def describe(record: Any) -> str:
    """A record's types in one line, for messages: `{ids: list of int64, x: float32[3]}`."""
    if isinstance(record, schema.Scalar):
        kind = record.field_type()
        name = "unknown" if kind.base.kind == "V" else kind.base.name
        return name + (str(list(kind.shape)) if kind.shape else "")
    if isinstance(record, schema.List):
        return f"list of {describe(record['values'])}"
    if isinstance(record, schema.Struct):
        fields = [f"{name}: {describe(child)}" for name, child in record.get_children()]
        return "{" + ", ".join(fields) + "}"
    return f"a {type(record).__name__}, which is not a record"


def blobs_of(record: Any) -> list[str]:
    """The names of the record's blobs. Fields that have none are passed over."""
    return [str(field.get()) for field in record.all_scalars() if field.has_blobs()]


def shape_of(field: Any) -> tuple[int, ...]:
    """The shape of one row of a `Scalar`."""
    return field.field_type().shape


def is_integer(field: Any) -> bool:
    return isinstance(field, schema.Scalar) and field.field_type().base.kind in "iu"


def is_id_list(record: Any) -> bool:
    return isinstance(record, schema.List) and is_integer(record["values"])


def is_id_score_list(record: Any) -> bool:
    return (
        isinstance(record, schema.List)
        and record["values"].field_names() == ["keys", "values"]
        and is_integer(record.keys)
    )


def almost_equal_schemas(
    record: Any,
    original_schema: Any,
    check_field_names: bool = True,
    check_field_types: bool = True,
    check_field_metas: bool = False,
) -> bool:
    """Whether `record` is an `IdList` or an `IdScoreList`, with or without evicted ids."""
    with_evicted = IdListWithEvicted if original_schema == IdList else IdScoreListWithEvicted
    checks = (check_field_names, check_field_types, check_field_metas)
    return any(schema.equal_schemas(record, s, *checks) for s in (original_schema, with_evicted))


def get_key(record: Any) -> Any:
    """The field of an id list, or of a list of ids with scores, that holds the ids."""
    if is_id_list(record):
        return record["values"]
    if is_id_score_list(record):
        return record.keys
    raise BuildError("Expected a list of ids, or of ids with scores.", got=describe(record))


def get_categorical_limit(record: Any) -> int:
    """The number of distinct ids that the record's metadata declares."""
    ids = record if is_integer(record) else get_key(record)
    if ids.metadata is None or ids.metadata.categorical_limit is None:
        raise BuildError(
            "The ids do not say how many there can be.",
            got=describe(record),
            fix="declare them as Scalar(np.int64, metadata=Metadata(categorical_limit=N))",
        )
    return int(ids.metadata.categorical_limit)


def get_avg_length(record: Any) -> float | None:
    return record.lengths.metadata and record.lengths.metadata.expected_value


def set_request_only(field: Any) -> None:
    """Marks a record as being the same for all candidates of one request."""
    for scalar in field.all_scalars():
        metadata = scalar.metadata or schema.Metadata()
        specs = metadata.feature_specs or schema.FeatureSpec()
        marked = specs._replace(feature_is_request_only=True)
        scalar.set_metadata(metadata._replace(feature_specs=marked))


def is_request_only_scalar(scalar: Any) -> bool:
    specs = [metadata and metadata.feature_specs for metadata in scalar.field_metadata()]
    return bool(specs) and all(spec and spec.feature_is_request_only for spec in specs)
