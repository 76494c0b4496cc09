import subprocess
import sys

import numpy as np
import pytest

from jaxnet import core, schema, workspace
from jaxnet.errors import BuildError

FIELDS = schema.Struct(("name", str), ("ids", schema.List(np.int64)), ("x", (np.float32, 2)))
COLUMNS = [["a", "é"], [0, 2], [2**40, 3], [[1, 2], [3, 4]]]


@pytest.fixture
def ws():
    return workspace.C.Workspace()


def fetched(record, ws):
    return [column.tolist() for column in schema.FetchRecord(record, ws).field_blobs()]


@pytest.mark.parametrize("values", [COLUMNS, schema.from_blob_list(FIELDS, COLUMNS)])
def test_what_is_fed_is_fetched(ws, values):
    record = schema.NewRecord(core.Net("net"), FIELDS)
    schema.FeedRecord(record, values, ws)
    assert fetched(record, ws) == COLUMNS
    assert ws.fetch_blob("x").dtype == np.float32


def test_a_record_is_fed_by_name_and_copied(ws):
    record = schema.NewRecord(core.Net("net"), schema.Struct(("a", np.int64), ("b", np.int64)))
    values = schema.Struct(("b", np.array([2])), ("a", np.array([1])))
    schema.FeedRecord(record, values, ws)
    values.a()[0] = 7
    assert fetched(record, ws) == [[1], [2]]


def test_a_bad_feed_changes_nothing(ws):
    record = schema.NewRecord(core.Net("net"), FIELDS)
    with pytest.raises(BuildError, match="'x' cannot hold"):
        schema.FeedRecord(record, [*COLUMNS[:3], ["text"]], ws)
    with pytest.raises(BuildError, match="'name' must hold a blob"):
        schema.FeedRecord(FIELDS, COLUMNS, ws)
    assert not ws.blobs


def test_new_records_never_share_blobs():
    net = core.Net("net")
    first, second = (schema.NewRecord(net, FIELDS).field_blobs() for _ in range(2))
    assert len({*first, *second}) == 8


def test_nets_fill_constant_and_empty_records(ws):
    net = core.Net("net")
    constant = schema.ConstRecord(net, schema.from_blob_list(FIELDS, COLUMNS))
    empty = schema.InitEmptyRecord(net, FIELDS)
    ws.run(net)
    assert fetched(constant, ws) == COLUMNS
    assert [ws.fetch_blob(b).shape for b in empty.field_blobs()] == [(0,), (0,), (0,), (0, 2)]
    assert ws.fetch_blob(empty.ids.items()).dtype == np.int64


@pytest.mark.slow
def test_importing_schema_leaves_arrow_alone():
    code = "import sys, jaxnet.schema; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
