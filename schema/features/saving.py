"""Stores an encoder as JSON and an Arrow file, with digests that reveal any damage."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from jaxnet.errors import DataError
from jaxnet.schema.features.dense import Number, Time, Vector
from jaxnet.schema.features.description import Profile
from jaxnet.schema.features.hashing import hash_keys
from jaxnet.schema.features.options import Target
from jaxnet.schema.features.sparse import Category, IdList
from jaxnet.schema.features.vocabulary import Vocabulary

if TYPE_CHECKING:
    from jaxnet.schema.features.encoder import Encoder

FEATURES, VOCABULARIES = "features.json", "vocabularies.arrow"
_FORMAT = 1
_SCHEMA = pa.schema([("key", pa.string()), ("count", pa.int64())])
_DENSE: dict[str, Any] = {kind.role: kind for kind in (Number, Time, Vector)}
_FACTS = ("pairs", "rows", "label_means", "label_scales", "sorted_by_label", "notices")


def _definition(encoder: Encoder) -> dict[str, Any]:
    return {
        "target": dataclasses.asdict(encoder.target),
        "dense": [{"role": f.role, **dataclasses.asdict(f)} for f in encoder.dense],
        "categories": [dataclasses.asdict(feature) for feature in encoder.categories],
        "lists": [dataclasses.asdict(feature) for feature in encoder.lists],
        "tables": [{"name": n, "buckets": v.buckets} for n, v in encoder.vocabularies.items()],
    }


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(encoder: Encoder) -> str:
    digest = hashlib.sha256(_digest(_definition(encoder)).encode())
    for vocabulary in encoder.vocabularies.values():
        digest.update(len(vocabulary).to_bytes(8, "little"))
        digest.update(hash_keys(vocabulary.keys).astype("<u8").tobytes())
    return digest.hexdigest()


def save(encoder: Encoder, folder: str | os.PathLike[str]) -> None:
    path = Path(folder, VOCABULARIES)
    with path.open("wb") as file, pa.ipc.new_file(file, _SCHEMA) as writer:
        for vocabulary in encoder.vocabularies.values():
            keys = pa.concat_arrays([pa.nulls(1, pa.string()), vocabulary.keys])
            writer.write_batch(pa.record_batch([keys, vocabulary.counts[: len(keys)]], _SCHEMA))
    content = {
        "format": _FORMAT,
        **_definition(encoder),
        **{name: getattr(encoder, name) for name in _FACTS},
        "profiles": [profile._asdict() for profile in encoder.profiles],
        "vocabularies_sha256": _file_digest(path),
    }
    text = json.dumps({**content, "sha256": _digest(content)}, indent=1)
    Path(folder, FEATURES).write_text(text + "\n", "utf-8")


def load(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of a saved encoder."""
    path = Path(folder, FEATURES)
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > _FORMAT:
            raise DataError(
                "The model was saved by a newer version of jaxnet.",
                where=str(path),
                got=f"format {content['format']}, where this version reads up to {_FORMAT}",
                fix="upgrade jaxnet",
            )
        if content.pop("sha256") != _digest(content):
            raise ValueError("it has changed since it was saved")
        path = Path(folder, VOCABULARIES)
        if content["vocabularies_sha256"] != _file_digest(path):
            raise ValueError("it has changed since it was saved")
        return _fields(content, path)
    except DataError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RecursionError, pa.ArrowException) as error:
        raise DataError(
            "The model is damaged or incomplete.",
            where=str(path),
            got=getattr(error, "strerror", None) or str(error),
            fix="copy the whole model folder again, or train again",
        ) from None


def _fields(content: dict[str, Any], path: Path) -> dict[str, Any]:
    vocabularies = {}
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        for place, table in enumerate(content["tables"]):
            batch = reader.get_batch(place)
            batch.validate(full=True)
            vocabularies[table["name"]] = (
                Vocabulary.hashed(table["buckets"])
                if table["buckets"]
                else Vocabulary(batch["key"][1:], np.array(batch["count"]))
            )
    return {
        **_with_tuples({name: content[name] for name in _FACTS}),
        "notices": content["notices"],
        "target": Target(**content["target"]),
        "dense": tuple(_DENSE[f.pop("role")](**_with_tuples(f)) for f in content["dense"]),
        "categories": tuple(Category(**feature) for feature in content["categories"]),
        "lists": tuple(IdList(**feature) for feature in content["lists"]),
        "vocabularies": vocabularies,
        "profiles": tuple(Profile(**profile) for profile in content["profiles"]),
    }


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
