"""Keeps what a slow reader gives in a file, and reads that from then on."""

from __future__ import annotations

import os
from collections.abc import Sequence

from jaxnet import core, schema
from jaxnet.session.db_file_reader import DBFileReader
from jaxnet.session.pipeline import pipe
from jaxnet.session.streams import Reader
from jaxnet.session.task import TaskGroup

__all__ = ["CachedReader"]


class CachedReader(DBFileReader):
    """Run `build_cache_step()` once, then use it as a reader."""

    def __init__(
        self,
        original_reader: Reader,
        db_path: str | os.PathLike[str],
        db_type: str = "minidb",
        name: str | None = None,
        batch_size: int = 100,
        loop_over: bool = False,
    ) -> None:
        self.original_reader = original_reader
        super().__init__(db_path, db_type, name or "cached_reader", batch_size, loop_over)

    def _stored_schema(self, field_names: Sequence[str] | None) -> schema.Field:
        return self.original_reader.schema().clone_schema()

    def build_cache_step(self, overwrite: bool = False) -> core.ExecutionStep:
        """A step that copies all the data to the file; an empty one if that exists already."""
        if os.path.exists(self.db_path) and not overwrite:
            return core.execution_step("build_cache", [])
        init_net, save_net = core.Net("cache_init"), core.Net("cache_save")
        dataset = self._dataset(init_net)
        schema.InitEmptyRecord(init_net, dataset.content())
        with TaskGroup() as copying:
            pipe(self.original_reader, dataset.writer())
        save_net.Save(dataset.get_blobs(), [], blob_name_overrides=dataset.fields, **self._file())
        return core.execution_step(
            "build_cache", [init_net, copying, save_net], create_workspace=True
        )
