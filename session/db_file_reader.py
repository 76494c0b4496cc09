"""Reads a dataset that was saved with a blob for each column."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from jaxnet import core, schema
from jaxnet.host import minidb
from jaxnet.host.saving import read_blobs
from jaxnet.session.dataset import Dataset
from jaxnet.session.streams import Blobs, Reader, new_blobs

__all__ = ["DBFileReader"]


class DBFileReader(Reader):
    """Loads the file when its stage starts. The columns are `field_names`, or all in the file."""

    def __init__(
        self,
        db_path: str | os.PathLike[str],
        db_type: str,
        name: str | None = None,
        batch_size: int = 100,
        loop_over: bool = False,
        field_names: Sequence[str] | None = None,
    ) -> None:
        minidb.require_minidb(db_type)
        self.db_path, self.db_type = os.path.expanduser(db_path), db_type
        self.name = name or "db_file_reader"
        self.batch_size, self.loop_over = batch_size, loop_over
        super().__init__(self._stored_schema(field_names))

    def _stored_schema(self, field_names: Sequence[str] | None) -> schema.Field:
        return schema.from_column_list(field_names or list(read_blobs(self.db_path)))

    def _dataset(self, net: core.Net) -> Dataset:
        blobs = new_blobs(net, self.schema().field_names())
        return Dataset(schema.from_blob_list(self.schema(), blobs), self.name)

    def _file(self) -> dict[str, Any]:
        return {"db": self.db_path, "db_type": self.db_type, "absolute_path": True}

    def setup_ex(self, init_net: core.Net, finish_net: core.Net) -> None:
        dataset = self._dataset(init_net)
        init_net.Load([], dataset.get_blobs(), source_blob_names=dataset.fields, **self._file())
        make = dataset.random_reader if self.loop_over else dataset.reader
        options: dict[str, Any] = {"loop_over": True} if self.loop_over else {}
        self._reader = make(batch_size=self.batch_size, **options)
        self._reader.setup_ex(init_net, finish_net)

    def read(self, read_net: core.Net) -> tuple[Any, Blobs]:
        return self._reader.read(read_net)
