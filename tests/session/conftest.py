import threading

import numpy as np
import pytest

from jaxnet import core, schema, workspace
from jaxnet.session import Dataset, LocalSession


@pytest.fixture(autouse=True)
def ws():
    """A new current workspace. No thread may outlive the test."""
    before = set(threading.enumerate())
    fresh = workspace.C.Workspace()
    with workspace.WorkspaceGuard(fresh):
        yield fresh
    assert set(threading.enumerate()) <= before


@pytest.fixture
def session(ws):
    return LocalSession(ws)


class Data:
    """Makes datasets whose record `i` is `i` and a list of `i % 4` copies of it."""

    fields = schema.Struct(("uid", np.int64), ("ids", schema.List(np.int64)))

    def __init__(self):
        self._names = core.Net("data")

    def of(self, uids):
        uids = np.array(uids, np.int64)
        record = schema.NewRecord(self._names, self.fields)
        schema.FeedRecord(record, [uids, (uids % 4).astype(np.int32), uids.repeat(uids % 4)])
        return Dataset(record)

    def uids(self, source):
        """The records of a dataset or batch, each of which must be whole."""
        record = source.content() if isinstance(source, Dataset) else source
        uids, lengths, ids = schema.FetchRecord(record).field_blobs()
        np.testing.assert_array_equal(lengths, uids % 4)
        np.testing.assert_array_equal(ids, uids.repeat(uids % 4))
        return uids.tolist()


@pytest.fixture
def data():
    return Data()
