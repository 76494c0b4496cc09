"""Several readers, each with a share of the rows, give the batches that one would."""

import dataclasses
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from jaxnet.data.features import (
    Encoder,
    FeatureOptions,
    Stream,
    Target,
    blocks,
    fit_encoder,
    grow_encoder,
    labels,
    split,
    stream,
    survey,
)
from jaxnet.data.files import ReadOptions, columnar, open_source, text
from jaxnet.errors import DataError, RunError
from jaxnet.mesh.team import Team

ROWS = 9001


@dataclasses.dataclass(frozen=True)
class Threads(Team):
    """A team whose members are threads."""

    board: list = None
    barrier: threading.Barrier = None

    def buffers(self, own):
        self.board[self.index] = own
        self.barrier.wait()
        everyone = list(self.board)
        self.barrier.wait()
        return everyone

    def values(self, own):
        return [json.loads(value) for value in self.buffers(json.dumps(own))]


def in_each(size, work):
    board, barrier = [None] * size, threading.Barrier(size, timeout=60)
    with ThreadPoolExecutor(size) as pool:
        return [pool.submit(work, Threads(at, size, board, barrier)) for at in range(size)]


@pytest.fixture(scope="module")
def table():
    """Each row's weight is its number."""
    draw = np.random.default_rng(0)
    history = ["|".join(f"item{i % 7 + j}" for j in range(i % 4)) for i in range(ROWS)]
    columns = {"row": np.arange(ROWS), "user_id": draw.integers(300, size=ROWS)}
    return pa.table({**columns, "history": history, "y": draw.integers(2, size=ROWS)})


@pytest.fixture(scope="module")
def encoder(table):
    return fit_encoder(table, Target("y", weight="row", group="user_id"))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(stream, "WINDOW_BYTES", 150_000)
    monkeypatch.setattr(blocks, "MEMORY_BYTES", 50_000)
    monkeypatch.setattr(columnar, "BATCH_ROWS", 700)
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 15_000)


def saved(table, form, folder):
    if form == "in memory":
        return table
    files = 5 if form.endswith("files") else 1
    for at, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        if "csv" in form:
            pyarrow.csv.write_csv(table.take(rows), folder / f"{at}.csv")
        else:
            size = 1000 if form == "row groups" else None
            pq.write_table(table.take(rows), folder / f"{at}.parquet", row_group_size=size)
    return folder


def contents(encoder, source, readers=None):
    with Stream(encoder, source, 500, seed=3, grouped=True, readers=readers) as rows:
        batches = [*rows.epoch(0), *rows.epoch(1, start_step=7), *rows.in_order()]
        return rows.rows, [batch.to_bytes() for batch in batches]


SELECTIONS = {
    "all": lambda source: source,
    "held out": lambda source: split(source, 0.3)[1],
    "none": lambda source: split(source, 0)[1],
    "by group, then at random": lambda source: split(split(source, group="user_id")[0])[0],
}


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize(
    ("form", "size"),
    [("in memory", 2), ("row groups", 3), ("parquet files", 7), ("csv", 3), ("csv files", 2)],
)
def test_the_batches_are_those_of_one_reader(table, encoder, tmp_path, form, size, selection):
    data = saved(table, form, tmp_path)

    def read(readers=None):
        return contents(encoder, SELECTIONS[selection](open_source(data)), readers)

    expected = read()
    assert all(found.result() == expected for found in in_each(size, read))


@pytest.fixture(scope="module")
def mixed(table):
    """Columns of every role, with some that are dropped, and one whose role changes on the way."""
    draw = np.random.default_rng(1)
    amount = draw.lognormal(size=ROWS)
    columns = {
        "amount": amount,
        "copy": amount,
        "price": pa.array(draw.normal(size=ROWS), mask=draw.random(ROWS) < 0.1),
        "seen": pa.array(draw.integers(10**9, 10**9 + 10**7, ROWS), pa.timestamp("s")),
        "item": [f"item{i}" for i in draw.integers(12, size=ROWS)],
        "vector": list(draw.normal(size=(ROWS, 3))),
        "review": [f"this is what we made of film number {i % 900}, all told" for i in range(ROWS)],
        "late": [None] * 8000 + ["a", "b", "c"] * 333 + ["a", None],
        "same": ["x"] * ROWS,
        "uuid": [f"{i:032x}u" for i in range(ROWS)],
        "empty": pa.nulls(ROWS, pa.string()),
    }
    return pa.table({**dict(zip(table.column_names, table.columns)), **columns})


@pytest.mark.parametrize("size", [2, 3, 16])
def test_the_encoder_is_that_of_one_reader(mixed, tmp_path, monkeypatch, size):
    monkeypatch.setattr(survey, "_EVIDENCE_ROWS", 1000)
    monkeypatch.setattr(labels, "_SUMMED_ROWS", 1024)
    monkeypatch.setattr(columnar, "BATCH_CELLS", 900)  # so that lists make batches shorter
    data = saved(mixed, "row groups", tmp_path)
    target = Target(("amount", "y"), {"amount": "regression"}, weight="row")
    options = FeatureOptions(share_guessed=True, hashed={"user_id": 50})

    def fit(team=None):
        old, new = split(data, 0.5)
        first = fit_encoder(old, target, options, readers=team)
        encoders = first, grow_encoder(first, new, readers=team)
        return [(dataclasses.replace(x, notices=[]).files(), sorted(x.notices)) for x in encoders]

    expected = fit()
    assert all(found.result() == expected for found in in_each(size, fit))
    said = " ".join(expected[0][1])
    assert all(words in said for words in ("is a copy", "changes at", "Constant", "unique in"))


def test_a_column_is_counted_by_one_reader(mixed, monkeypatch):
    counted, summary_of = [], survey.summary_of
    monkeypatch.setattr(survey, "summary_of", lambda f, n: counted.append(f) or summary_of(f, n))
    data = mixed.select(["y", "price", "item", "history", "review"])
    for found in in_each(3, lambda team: fit_encoder(data, Target("y"), readers=team)):
        assert len(found.result().features) == len(counted) == 4


def test_readers_of_a_first_pass_fail_together(table):
    def fit(team):
        roles = {"history": "number"} | ({"user_id": "number"} if differ and team.index else {})
        return fit_encoder(table, Target("y"), FeatureOptions(roles), readers=team)

    differ = True
    for found in in_each(2, fit):
        with pytest.raises(RunError, match="do not agree on the roles"):
            found.result()
    differ = False
    for found in in_each(2, fit):
        with pytest.raises((DataError, RunError), match="history"):
            found.result()


def test_a_reader_decodes_only_its_own_row_groups(table, encoder, tmp_path, monkeypatch):
    data, decoded, encoded = saved(table, "row groups", tmp_path), [], []
    iter_batches, encode_rows = pq.ParquetFile.iter_batches, Encoder.encode_rows

    def decoding(file, size, groups, *rest, **options):
        decoded.extend(groups)
        return iter_batches(file, size, groups, *rest, **options)

    def encoding(encoder, rows, *rest):
        encoded.extend(rows.positions)
        return encode_rows(encoder, rows, *rest)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", decoding)
    monkeypatch.setattr(Encoder, "encode_rows", encoding)
    for found in in_each(3, lambda team: contents(encoder, split(data)[0], team)):
        assert found.result()[0] == len(encoded)
    assert sorted(decoded) == list(range(10)) and len(set(encoded)) == len(encoded)


@pytest.fixture
def spoiled(table, tmp_path):
    values = [7 if row in (1500, 2500) else 1 for row in range(ROWS)]
    return saved(table.set_column(3, "y", pa.array(values)), "row groups", tmp_path)


def test_a_bad_row_in_one_share_stops_all(encoder, spoiled):
    for found in in_each(2, lambda team: contents(encoder, spoiled, team)):
        with pytest.raises(DataError, match=r"row [12]501"):
            found.result()
    with pytest.raises(RunError, match=r"(?s)process 1 failed.*row 1501"):
        in_each(3, lambda team: contents(encoder, spoiled, team))[0].result()


def test_every_reader_hears_of_all_skipped_rows(encoder, spoiled):
    def read(team=None):
        source = open_source(spoiled, ReadOptions(skip_bad_rows=True))
        return contents(encoder, source, team), source.skipped

    assert [found.result() for found in in_each(2, read)] == [read()] * 2 and read()[1] == 2


def test_readers_with_other_files_are_refused(table, encoder):
    for found in in_each(2, lambda team: contents(encoder, table[team.index :], team)):
        with pytest.raises(RunError, match="do not agree on the size of the data"):
            found.result()
