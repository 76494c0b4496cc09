"""Hashing, counting and finding keys, by the native loops and without them."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from jaxnet.data.features import Encoded, Target, Vocabulary, cells, fit_encoder, loops
from jaxnet.data.features.background import Crew
from jaxnet.data.features.counting import KeyCounts
from jaxnet.data.features.dense import Number
from jaxnet.data.features.hashing import hash_key, hash_keys, salted
from jaxnet.data.features.vocabulary import MISSING
from jaxnet.data.files.notation import Notation


@pytest.fixture(params=["native", "numpy"], autouse=True)
def way(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(loops, "available", lambda: False)
    elif not loops.available():
        pytest.skip("the kernel is not in use")


def drawn(values, count=3000):
    places = (len(values) ** np.random.default_rng(0).random(count)).astype(int) - 1
    return [values[place] for place in places]


TEXTS = [None, "", " 7", "7", "7.0", "NULL", "True", "é", "e\u0301", "x" * 17]
TEXTS += [f"key{n}" for n in range(2000)]
NUMBERS = [None, 0, -1, 2**63 - 1, -(2**63), 10**7, 10**8, *range(1, 900)]
COLUMNS = {
    "text": pa.array(drawn(TEXTS)),
    "large_text": pa.array(drawn(TEXTS), pa.large_string()),
    "dictionary": pa.array(drawn(TEXTS[:60])).dictionary_encode(),
    "narrow_dictionary": pa.array(drawn(TEXTS[:60])).cast(pa.dictionary(pa.int8(), pa.string())),
    "large_dictionary": pa.array(drawn(TEXTS)).dictionary_encode(),
    "int64": pa.array(drawn(NUMBERS)),
    "int8": pa.array(drawn([None, *range(-128, 127)]), pa.int8()),
    "uint64": pa.array(drawn([None, 2**64 - 1, *range(50)]), pa.uint64()),
    "float": pa.array(drawn([None, 1.5, *map(float, range(50))])),
    "nulls": pa.nulls(3000),
}


@pytest.mark.parametrize("kind", ["text", "int64", "int8", "uint64"])
@pytest.mark.parametrize("start", [0, 3, 2999, 3000])
def test_hashes_match_the_plain_one(kind, start):
    column = COLUMNS[kind][start:]
    expected = [hash_key("" if value is None else str(value)) for value in column.to_pylist()]
    assert hash_keys(column).tolist() == expected


def test_salted_numbers_never_change():
    assert salted(np.arange(2), 0).tolist() == [11742436619413162174, 7251937728403519920]


@pytest.mark.parametrize("kind", COLUMNS)
def test_counts_and_rows_match_those_of_single_cells(kind):
    column, counts = COLUMNS[kind], KeyCounts(10_000)
    keys = [cells.key(value, Notation()) for value in column.to_pylist()]
    for start in range(0, 2500, 250):  # the rest stays unknown, though a dictionary holds it
        counts.add(counts.sight(column[start : start + 250], Notation()))
    found, met = counts.result()
    assert dict(zip(found.to_pylist(), met)) == Counter(keys[:2500])
    assert (counts.total, counts.empty) == (2500, keys[:2500].count(""))
    rows = {key: row for row, key in enumerate(found.to_pylist(), 1)} | {"": MISSING}
    vocabulary = Vocabulary(found, np.zeros(len(found) + 1, np.int64))
    assert vocabulary.rows_of_column(column[5:], Notation()).tolist() == [
        rows.get(key, 0) for key in keys[5:]
    ]


def test_a_list_is_noticed_whose_text_came_earlier_in_a_dictionary():
    values = pa.array(["a", "b"] * 20_000 + ["a|b", "b|a|b"] * 5000).dictionary_encode()
    encoder = fit_encoder(pa.table({"x": values, "y": [0, 1] * 25_000}), Target("y"))
    assert [feature.name for feature in encoder.lists] == ["x"]


def test_a_column_on_a_log_scale_gives_what_its_cells_do():
    sizes = [0, 1, 0.5, 1e-30, 2, 2047, 2047.5, 2048, 2**31, 3e38, math.nan]
    values = np.float32([*sizes, *(-x for x in sizes)])
    number = Number("x", log=True, center=1.5, scale=2.5, low=-30, high=8)
    expected = [number.encode_cell(float(x))[0] for x in values]
    for step in (1, 2):
        np.testing.assert_allclose(number.encode(values[::step])[0], expected[::step], rtol=1e-14)


def test_many_rows_are_taken_as_numpy_takes_them():
    draw = np.random.default_rng(0)
    rows = Encoded(draw.random((500, 70), np.float32), draw.integers(9, size=(500, 3), dtype="i4"))
    for lowest in (0, -500):
        places = draw.integers(lowest, 500, 10_000)[::2]
        for found, whole in zip(rows.take(places).arrays(), rows.arrays()):
            np.testing.assert_array_equal(found, whole[places], strict=True)
    with pytest.raises(IndexError):
        rows.take(np.arange(5000))


def test_a_crew_keeps_the_order_of_results_and_of_errors():
    with Crew(3) as crew:
        assert crew.each(lambda n: n * n, range(50)) == [n * n for n in range(50)]
        with pytest.raises(KeyError, match="7"):
            crew.each(dict.fromkeys(range(7)).__getitem__, range(50))
