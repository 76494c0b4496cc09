"""The HTML view of a schema or record: a row for each column."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from jaxnet.schema import reprs
from jaxnet.schema.field import Field, Scalar
from jaxnet.views import markup

_MOST_VALUES = 6


def field_view(field: Field) -> str:
    columns = list(zip(field.field_names(), field.all_scalars()))
    header = ["column", "type", "blob", "shape", "values", "metadata"]
    table = markup.table(header, columns, lambda column: [column[0], *_facts(column[1])])
    return markup.view(type(field).__name__, [markup.counted(len(columns), "column")], table)


def _facts(scalar: Scalar) -> list[str]:
    held: Any = scalar.get() if scalar.has_blobs() else ""
    kind = reprs.type_name(scalar.dtype)
    if isinstance(held, np.ndarray):
        kind = kind or reprs.type_name(held.dtype)
        content = ["", str(list(held.shape)), _first_values(held)]
    else:
        content = [str(held), "", ""]
    known = scalar.metadata._asdict().items() if scalar.metadata else ()
    metadata = [f"{key}={reprlib.repr(value)}" for key, value in known if value is not None]
    return [kind or "unknown", *content, ", ".join(metadata)]


def _first_values(array: np.ndarray) -> str:
    values = array.flat[:_MOST_VALUES].tolist()
    shown = [f"{x:.4g}" if isinstance(x, float) else reprlib.repr(x) for x in values]
    return ", ".join(shown + ["…"] * (array.size > _MOST_VALUES))
