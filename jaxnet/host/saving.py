"""Save and Load: blobs in minidb files, as Caffe2 writes and reads them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxnet.engine import KEEP, HostContext, host_operator, to_host
from jaxnet.errors import DataError
from jaxnet.host import minidb
from jaxnet.host.blobs import holding, path_in
from jaxnet.host.databases import FileReader
from jaxnet.host.serialization import blob_protos, value_of
from jaxnet.ops.checks import expect
from jaxnet.ops.signature import nearest
from jaxnet.proto import caffe2_pb2
from jaxnet.proto.reading import parse_binary

_CHUNK_MARK = "#%"  # a tensor's keys are `<name>#%<chunk>`
_DEFAULT_CHUNK = 1_000_000
_NO_CHUNKS, _NO_CHUNKS_IN_OPTIONS = 0, -1


def _layout(name: str, chunk_size: int, options: bytes) -> tuple[int, bool]:
    """Elements per chunk (0: all), and whether floats are halved. The first matching rule wins."""
    size = _DEFAULT_CHUNK if chunk_size < 0 else chunk_size
    for rule in parse_binary(caffe2_pb2.SerializationOptions, options, "'options'").options:
        if not rule.blob_name_regex or re.fullmatch(rule.blob_name_regex, name):
            size = (
                _NO_CHUNKS if rule.chunk_size == _NO_CHUNKS_IN_OPTIONS else rule.chunk_size or size
            )
            return size, rule.float_format == rule.FLOAT_BFLOAT16
    return size, False


def write_blobs(
    path: str, blobs: Mapping[str, Any], chunk_size: int = -1, options: bytes = b""
) -> None:
    def records() -> Iterator[tuple[bytes, bytes]]:
        for name, value in blobs.items():
            for at, proto in enumerate(
                blob_protos(name, value, *_layout(name, chunk_size, options))
            ):
                key = f"{name}{_CHUNK_MARK}{at}" if isinstance(value, np.ndarray) else name
                yield key.encode(), proto.SerializeToString()

    minidb.write_records(path, records())


def read_blobs(path: str, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, Any]:
    chunks: dict[str, list[caffe2_pb2.BlobProto]] = {}
    for key, value in minidb.read_records(path):
        name = key.decode(errors="replace").partition(_CHUNK_MARK)[0]
        if wanted(name):
            proto = parse_binary(caffe2_pb2.BlobProto, value, f"record {name!r:.80} of {path}")
            chunks.setdefault(name, []).append(proto)
    blobs = {}
    for name in list(chunks):
        try:
            blobs[name] = value_of(chunks.pop(name))
        except DataError as error:
            raise DataError(f"blob {name!r:.80} of {path} is damaged: {error.what}") from None
    return blobs


def _after(prefix: str, name: str) -> str:
    return name.split(prefix, 1)[-1] if prefix else name


def _expect_distinct(names: Iterable[str]) -> None:
    seen: set[str] = set()
    for name in names:
        expect(name not in seen, f"blob '{name}' occurs twice")
        seen.add(name)


@host_operator("Save", ignore=("db_options",))
def save(
    *blobs: Any,
    db: str,
    db_type: str,
    absolute_path: bool = False,
    strip_prefix: str = "",
    blob_name_overrides: Sequence[str] = (),
    chunk_size: int = -1,
    options: bytes = b"",
    context: HostContext,
) -> None:
    """Writes the inputs to a file, which is replaced only when the new one is whole."""
    minidb.require_minidb(db_type)
    expect(not (strip_prefix and blob_name_overrides), "give strip_prefix or blob_name_overrides")
    names = blob_name_overrides or [_after(strip_prefix, name) for name in context.op.input]
    expect(len(names) == len(blobs), "blob_name_overrides must name each input")
    _expect_distinct(names)
    path = path_in(context.store, db, absolute_path)
    write_blobs(path, dict(zip(names, blobs)), chunk_size, options)


@host_operator("Checkpoint")
def checkpoint(
    iteration: np.ndarray,
    *blobs: Any,
    db: str,
    db_type: str,
    every: int = 1,
    absolute_path: bool = False,
    context: HostContext,
) -> None:
    """Saves the inputs at each `every`-th iteration, to `db % iteration`."""
    minidb.require_minidb(db_type)
    expect(every > 0, "every must be positive", got=str(every))
    count = int(holding(iteration, np.ndarray).ravel()[0])
    if count % every == 0:
        name = re.sub(r"%(\d*)l*[diu]", lambda field: format(count, f"{field[1]}d"), db)
        path = path_in(context.store, name, absolute_path)
        write_blobs(path, dict(zip(context.op.input, (iteration, *blobs))))


@host_operator("Load", ignore=("keep_device", "db_options", "shape"))
def load(
    *readers: FileReader,
    db: str = "",
    dbs: Sequence[str] = (),
    db_type: str = "minidb",
    absolute_path: bool = False,
    add_prefix: str = "",
    strip_prefix: str = "",
    load_all: bool = False,
    allow_incomplete: bool = False,
    source_blob_names: Sequence[str] = (),
    context: HostContext,
) -> tuple[Any, ...]:
    """Reads the outputs, or with `load_all` every blob, from files. A failure changes no blob."""
    minidb.require_minidb(db_type)
    paths = [holding(reader, FileReader, "CreateDB").source for reader in readers]
    expect(paths or dbs or db, "give 'db', 'dbs' or a reader")
    paths = paths or [path_in(context.store, name, absolute_path) for name in dbs or [db]]
    names = source_blob_names or context.op.output
    expect(len(names) == len(context.op.output), "source_blob_names must name each output")
    _expect_distinct(names)
    wanted, offered = set(names), []

    def renamed(stored: str) -> str:
        return add_prefix + _after(strip_prefix, stored)

    def is_wanted(stored: str) -> bool:
        offered.append(renamed(stored))
        return load_all or offered[-1] in wanted

    found = [(renamed(n), v) for path in paths for n, v in read_blobs(path, is_wanted).items()]
    _expect_distinct(name for name, _ in found)
    blobs = dict(found)
    if not allow_incomplete and (missing := [name for name in names if name not in blobs]):
        what = f"{', '.join(paths)} holds no blob '{missing[0]}'"
        raise DataError(what, fix=nearest(missing[0], set(offered)))
    if not offered and not allow_incomplete:
        raise DataError(f"{', '.join(paths)} holds no blobs")
    for name in blobs.keys() - wanted:
        context.store.put(name, blobs[name])
    return tuple(blobs.get(name, KEEP) for name in names)


def _visible_names(context: HostContext, include_shared: bool) -> list[str]:
    names = context.store.names() if include_shared else context.store.local_names()
    return list(dict.fromkeys([*names, *context.op.output]))


@host_operator("GetAllBlobNames")
def get_all_blob_names(*, include_shared: bool = True, context: HostContext) -> np.ndarray:
    """The names of the workspace's blobs."""
    return np.array([name.encode() for name in _visible_names(context, include_shared)], object)


# Messages store small integers and half floats as varints, and strings vary: these are guesses.
_BYTES_PER_ELEMENT = {"uint16": 3, "int16": 3, "float16": 3, "uint8": 2, "int8": 2, "object": 50}
_BYTES_PER_CHUNK = 50


@host_operator("EstimateAllBlobSizes")
def estimate_all_blob_sizes(
    *, include_shared: bool = True, options: bytes = b"", context: HostContext
) -> tuple[np.ndarray, np.ndarray]:
    """The names of the workspace's blobs, and about how many bytes Save would write for each."""
    listed = _visible_names(context, include_shared)
    names, sizes = np.array([name.encode() for name in listed], object), np.zeros(len(listed), int)
    own = dict(zip(context.op.output, (names, sizes)))
    for at, name in enumerate(listed):
        value = own[name] if name in own else to_host(context.store.get(name))
        if isinstance(value, np.ndarray):
            chunk_size, halved = _layout(name, -1, options)
            chunks = max(math.ceil(value.size / chunk_size), 1) if chunk_size else 1
            width = _BYTES_PER_ELEMENT.get(value.dtype.name, value.itemsize)
            width = 2 if halved and value.dtype == np.float32 else width
            sizes[at] = chunks * (len(name) + _BYTES_PER_CHUNK) + value.size * width
        elif isinstance(value, bytes):
            sizes[at] = len(name) + _BYTES_PER_CHUNK + len(value)
    return names, sizes
