"""Stores an encoder as JSON and an Arrow file."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from jaxnet.data.features.dense import Number, Time, Vector
from jaxnet.data.features.description import Profile
from jaxnet.data.features.hashing import hash_keys
from jaxnet.data.features.options import Target
from jaxnet.data.features.sentences import Sentence
from jaxnet.data.features.sparse import Category, IdList
from jaxnet.data.features.text import Text
from jaxnet.data.features.vocabulary import Vocabulary
from jaxnet.errors import DataError

if TYPE_CHECKING:
    from jaxnet.data.features.encoder import Encoder

_FEATURES, _VOCABULARIES = "features.json", "vocabularies.arrow"
_FORMAT = 2
_SCHEMA = pa.schema([("key", pa.string()), ("count", pa.int64()), ("idle", pa.int32())])
_DENSE: dict[str, Any] = {kind.role: kind for kind in (Number, Time, Vector, Sentence)}
_LISTS = {"text": Text}
_FACTS = (
    "pairs", "rows", "label_means", "label_scales", "sorted_by_label", "notices",
    "label_shares", "class_shares", "mean_weight",
)  # fmt: skip


def _definition(encoder: Encoder) -> dict[str, Any]:
    return {
        "target": dataclasses.asdict(encoder.target),
        "dense": [{"role": f.role, **dataclasses.asdict(f)} for f in encoder.dense],
        "categories": [dataclasses.asdict(feature) for feature in encoder.categories],
        "lists": [{"role": f.role, **dataclasses.asdict(f)} for f in encoder.lists],
        "tables": [{"name": n, "buckets": v.buckets} for n, v in encoder.vocabularies.items()],
    }


def fingerprint(encoder: Encoder) -> str:
    digest = hashlib.sha256(json.dumps(_definition(encoder), sort_keys=True).encode())
    for vocabulary in encoder.vocabularies.values():
        digest.update(len(vocabulary).to_bytes(8, "little"))
        digest.update(hash_keys(vocabulary.keys).astype("<u8").tobytes())
    return digest.hexdigest()


def to_files(encoder: Encoder) -> dict[str, bytes]:
    sink = io.BytesIO()
    with pa.ipc.new_file(sink, _SCHEMA) as writer:
        for vocabulary in encoder.vocabularies.values():
            keys = pa.concat_arrays([pa.nulls(1, pa.string()), vocabulary.keys])
            facts = [keys, vocabulary.counts[: len(keys)], vocabulary.idle]
            writer.write_batch(pa.record_batch(facts, _SCHEMA))
    content = {
        "format": _FORMAT,
        **_definition(encoder),
        **{name: getattr(encoder, name) for name in _FACTS},
        "profiles": [profile._asdict() for profile in encoder.profiles],
    }
    return {_FEATURES: json.dumps(content, indent=1).encode(), _VOCABULARIES: sink.getvalue()}


def from_files(files: Mapping[str, bytes]) -> dict[str, Any]:
    """The fields of a saved encoder."""
    try:
        content = json.loads(files[_FEATURES])
        if content["format"] <= _FORMAT:
            return _fields(content, files[_VOCABULARIES])
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise DataError(
            "the model's features are damaged or incomplete",
            got=f"{type(error).__name__}: {error}",
            fix="copy the whole model folder again, or train again",
        ) from None
    raise DataError(
        "the model was saved by a newer version of jaxnet",
        got=f"features of format {content['format']}, where this version reads up to {_FORMAT}",
        fix="upgrade jaxnet",
    )


def _fields(content: dict[str, Any], stored: bytes) -> dict[str, Any]:
    vocabularies = {}
    reader = pa.ipc.open_file(pa.py_buffer(stored))
    for place, table in enumerate(content["tables"]):
        batch = reader.get_batch(place)
        batch.validate(full=True)
        idle = np.array(batch["idle"]) if "idle" in batch.column_names else None
        vocabularies[table["name"]] = (
            Vocabulary.hashed(table["buckets"])
            if table["buckets"]
            else Vocabulary(batch["key"][1:], np.array(batch["count"]), idle=idle)
        )
    return {
        **_with_tuples({name: content[name] for name in _FACTS if name in content}),
        "notices": content["notices"],
        "target": Target(**content["target"]),
        "dense": tuple(_DENSE[f.pop("role")](**_with_tuples(f)) for f in content["dense"]),
        "categories": tuple(Category(**feature) for feature in content["categories"]),
        "lists": tuple(_LISTS.get(f.pop("role", ""), IdList)(**f) for f in content["lists"]),
        "vocabularies": vocabularies,
        "profiles": tuple(Profile(**profile) for profile in content["profiles"]),
    }


def feature_from(kind: str, fields: Mapping[str, Any]) -> Any:
    """From the name of its class, and its fields as JSON gives them back."""
    kinds = {x.__name__: x for x in (*_DENSE.values(), *_LISTS.values(), Category, IdList)}
    return kinds[kind](**_with_tuples(fields))


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
