"""The forms in which `model.batch` takes rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jaxnet import core, schema
from jaxnet.errors import DataError
from jaxnet.layers.rows import feeds_of

BIG = 2**53 + 1
FIELDS = schema.Struct(
    ("user:age", np.float32),
    ("vector", (np.float32, (2,))),
    ("ids", schema.List(np.int64)),
    ("tags", schema.Map(np.int64, np.float32)),
)
RECORD = schema.NewRecord(core.Net("rows"), FIELDS)
FLAT = [[1, 2, 3], [[1, 2], [3, 4], [5, 6]], [2, 0, 1], [BIG, 5, 6], [1, 0, 0], [4], [0.5]]
COLUMNS = {
    "user": [{"age": 1}, {"age": 2}, {"age": 3}],
    "vector": FLAT[1],
    "ids": [[BIG, 5], None, [6]],
    "tags": [[{"keys": 4, "values": 0.5}], [], []],
    "unused": ["a", "b", "c"],
}
ROWS = [dict(zip(COLUMNS, row)) for row in zip(*COLUMNS.values())]
ARROW_MAP = pa.array([[(4, 0.5)], [], None], pa.map_(pa.int64(), pa.float32()))

FORMS = {
    "columns": COLUMNS,
    "pairs": COLUMNS | {"ids": (FLAT[2], FLAT[3]), "tags": tuple(FLAT[4:])},
    "arrays": COLUMNS | {"ids": [np.int64([BIG, 5]), np.array([]), np.int64([6])]},
    "flat_names": dict(zip(FIELDS.field_names(), FLAT)),
    "record": schema.from_blob_list(FIELDS, FLAT),
    "dicts": ROWS,
    "dict_of_scores": COLUMNS | {"tags": [{4: 0.5}, {}, None]},
    "arrow": pa.table(COLUMNS),
    "arrow_map": pa.table(COLUMNS | {"tags": ARROW_MAP}),
    "arrow_chunks_sliced": pa.concat_tables([pa.table(COLUMNS)] * 2).slice(2).slice(1),
    "pandas": pd.DataFrame(COLUMNS, index=[7, 8, 9]),
}


@pytest.mark.parametrize("form", FORMS)
def test_all_forms_give_the_same_arrays(form):
    feeds = feeds_of(RECORD, FORMS[form])
    assert {name: array.tolist() for name, array in feeds.items()} == dict(
        zip(FIELDS.field_names(), FLAT)
    )
    assert [a.dtype for a in feeds.values()] == [kind.base for kind in FIELDS.field_types()]


@pytest.mark.parametrize(
    "column", [np.int64([4, 5]), [4, 5], pa.array([4, 5]), np.int8([[4], [5]])]
)
def test_one_id_for_each_row_is_a_list_of_one(column):
    assert [a.tolist() for a in feeds_of(RECORD, {"ids": column}).values()] == [[1, 1], [4, 5]]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"ids": [[1.5]]}, "1.5"),
        ({"ids": [[BIG, 1.0]]}, "not exactly"),
        ({"ids": [[2**63]]}, "'ids' cannot be read"),
        ({"ids": [["a"]]}, "text"),
        ({"ids": ([1, 1], [1, 2, 3])}, "add up to 2"),
        ({"vector": [[1, 2, 3]]}, "wrong shape"),
        ({"vector": [[1, 2], [3]]}, "'vector' cannot be read"),
        ({"user": {"age": [1, None]}}, "missing"),
        ({"user": {"age": pa.array([1, None])}}, "missing"),
        ({"vector": [[1, 2]], "ids": [[], []]}, "1 in 'vector', 2 in 'ids'"),
    ],
)
def test_bad_columns_are_named(columns, words):
    with pytest.raises(DataError, match=words):
        feeds_of(RECORD, columns)
