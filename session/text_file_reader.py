"""Reads batches of tab-separated lines."""

from __future__ import annotations

import os
from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.schema import Scalar, Struct, data_type_for_dtype
from jaxnet.session.streams import Blobs, Reader, new_blobs

__all__ = ["TextFileReader"]


class TextFileReader(Reader):
    """Each line has a field for each scalar of `schema`. `init_net` opens the file."""

    def __init__(
        self,
        init_net: core.Net,
        filename: str | os.PathLike[str],
        schema: Struct,
        num_passes: int = 1,
        batch_size: int = 1,
    ) -> None:
        is_flat = isinstance(schema, Struct) and all(
            isinstance(field, Scalar) and not field.dtype.shape for field in schema
        )
        if not is_flat:
            raise BuildError("a text file's schema is a Struct of plain scalars", got=repr(schema))
        super().__init__(schema)
        self._batch_size = batch_size
        self._reader = init_net.CreateTextFileReader(
            [],
            filename=os.fspath(filename),
            num_passes=num_passes,
            field_types=[data_type_for_dtype(dtype) for dtype in schema.field_types()],
        )

    def read(self, read_net: core.Net) -> tuple[Any, Blobs]:
        *blobs, ended = outputs = new_blobs(read_net, [*self.schema().field_names(), "ended"])
        read_net.TextFileReaderRead([self._reader], outputs, batch_size=self._batch_size)
        return ended, blobs
