import numpy as np
import pyarrow as pa
import pytest

from jaxnet import schema
from jaxnet.errors import DataError
from jaxnet.schema.arrow import from_arrow, to_arrow

TABLE = pa.table(
    {
        "id": [2**53 + 1, 2, 3],
        "flag": [True, False, True],
        "text": ["a", "", "é"],
        "raw": [b"a\0", b"\xff", b""],
        "vector": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        "visits": [[[1], []], [], [[2, 3]]],
        "events": [[{"at": 1, "tags": ["x"]}], [{"at": 2, "tags": []}], []],
    }
)


def columns(array):
    return [column.tolist() for column in from_arrow(pa.table({"x": array})).field_blobs()]


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view])
def test_a_sliced_list_starts_at_its_own_first_row(kind):
    lists = pa.array([[1], [2, 3], None, [4]], kind(pa.int64()))
    assert columns(lists[1:]) == [[2, 0, 1], [2, 3, 4]]


def test_a_missing_list_hides_the_items_beneath_it():
    lists = pa.ListArray.from_arrays([0, 2, 3], [7, 8, 9], mask=pa.array([True, False]))
    assert columns(lists) == [[0, 1], [9]]


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE[1:], TABLE[:0], pa.concat_tables([TABLE[2:], TABLE]), TABLE.to_batches()[0]],
    ids=["whole", "sliced", "empty", "chunked", "batch"],
)
def test_tables_come_back_as_they_were(table):
    assert to_arrow(from_arrow(table)).to_pylist() == table.to_pylist()


def test_maps_dictionaries_and_vectors():
    pairs = pa.array([[(1, 0.5)], None, [(2, 1.5), (3, 2.5)]], pa.map_(pa.int32(), pa.float32()))
    assert columns(pairs[1:]) == [[0, 2], [2, 3], [1.5, 2.5]]
    assert columns(pa.array(["b", None, "b"]).dictionary_encode()) == [["b", "", "b"]]
    assert from_arrow(TABLE).vector.dtype == np.dtype((np.float32, (2,)))


def test_a_missing_integer_is_refused_rather_than_made_a_float():
    assert np.isnan(columns([1.0, None])[0][1])
    with pytest.raises(DataError, match="'x' has missing values"):
        columns([[2**53 + 1, None]])


def test_lengths_must_add_up():
    fields = schema.Struct(("ids", schema.List(np.int64)))
    with pytest.raises(DataError, match="'ids:lengths' must add up"):
        to_arrow(schema.from_blob_list(fields, [[1, 1], [5, 6, 7]]))
