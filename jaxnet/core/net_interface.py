"""The half of `Net` that keeps its names, external blobs and records."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from jaxnet.core import records
from jaxnet.core.blob_reference import BlobReference, ScopedBlobReference, ScopedName, text_of
from jaxnet.core.context import NetNamer
from jaxnet.core.records import Record
from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2

_naming = threading.Lock()
_last_suffix: dict[str, int] = {}  # holds every net name given out


def _unused_net_name(wanted: str) -> str:
    name = wanted
    with _naming:
        while name in _last_suffix:
            _last_suffix[wanted] += 1
            name = f"{wanted}_{_last_suffix[wanted]}"
        _last_suffix[name] = 0
    return name


class NetInterface:
    def __init__(self, name_or_proto: str | caffe2_pb2.NetDef, inplace: bool = False) -> None:
        if isinstance(name_or_proto, str):
            self._net = caffe2_pb2.NetDef(name=name_or_proto)
        elif not isinstance(name_or_proto, caffe2_pb2.NetDef):
            raise BuildError("a Net is made from a name or a NetDef", got=f"{name_or_proto!r:.80}")
        elif inplace:
            self._net = name_or_proto
        else:
            self._net = caffe2_pb2.NetDef()
            self._net.CopyFrom(name_or_proto)
        parts = (self.current_prefix(), self._net.name)
        self._net.name = _unused_net_name("/".join(filter(None, parts)))
        self._input_record: Any = None
        self._output_record: Any = None
        self._attr_dict: defaultdict[str, list[Any]] = defaultdict(list)
        self._reserved: set[str] = set()
        self._serials: Counter[str] = Counter()
        self._taken: Counter[str] = Counter()
        self._index: tuple[set[str], set[str]] | None = None

    @staticmethod
    def current_prefix() -> str:
        namer = NetNamer.current(required=False)
        return namer.name if namer is not None else ""

    def Name(self) -> str:
        return self._net.name

    def __str__(self) -> str:
        return self._net.name

    def __repr__(self) -> str:
        return f"<Net '{self._net.name}' of {len(self._net.op)} operators>"

    def _repr_html_(self) -> str:
        from jaxnet.core.net_view import net_view

        return net_view(self._net)

    def Proto(self) -> caffe2_pb2.NetDef:
        """The net's own message. Edits to it take effect at the next `CreateNet`."""
        self._index = None
        return self._net

    def add_attribute(self, name: str, obj: Any) -> None:
        """Attaches an object that a builder higher up collects, such as a task's setup."""
        self._attr_dict[name].append(obj)

    def get_attributes(self, name: str) -> list[Any]:
        return self._attr_dict.get(name, [])

    def _scan(self) -> tuple[set[str], set[str]]:
        return set(self._net.external_input), {name for op in self._net.op for name in op.output}

    def _inputs_and_written(self) -> tuple[set[str], set[str]]:
        if self._index is None:
            self._index = self._scan()
        return self._index

    def _CheckLookupTables(self) -> None:
        if self._inputs_and_written() != self._scan():
            raise BuildError(f"net '{self}' was edited through a message kept from earlier")

    def BlobIsDefined(self, blob: object) -> bool:
        """Whether the blob is an external input or some operator's output."""
        name, (inputs, written) = text_of(blob), self._inputs_and_written()
        return name in inputs or name in written

    def is_external_input(self, blob: object) -> bool:
        return text_of(blob) in self._inputs_and_written()[0]

    def UsesBlob(self, blob: object) -> bool:
        """Whether the blob is an external input or some operator's input."""
        return self.is_external_input(blob) or any(text_of(blob) in op.input for op in self._net.op)

    def UsedBlobNames(self) -> set[str]:
        names = {name for op in self._net.op for name in (*op.input, *op.output)}
        return names | {*self._net.external_input, *self._net.external_output}

    def GetBlobRef(self, blob_name: object) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"net '{self}' does not define blob '{text_of(blob_name)}'")
        return BlobReference(blob_name, self)

    def _numbered(self, stem: str) -> str:
        self._serials[stem] += 1
        return f"{stem}{self._serials[stem] - 1}"

    def NextBlob(self, prefix: object = "unnamed") -> BlobReference:
        """Reserves a name that this net has not used: `prefix`, or `prefix_auto_<n>`."""
        name = wanted = text_of(prefix)
        while name in self._reserved or self.BlobIsDefined(name):
            name = self._numbered(f"{wanted}_auto_")
        self._reserved.add(name)
        return BlobReference(name)

    def NextScopedBlob(self, prefix: object = "unnamed") -> BlobReference:
        return self.NextBlob(ScopedName(text_of(prefix)))

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """An unscoped name for a new output, which begins with the net's name."""
        tail = "" if output_id is None else f":{output_id}"
        # Each search goes on from where the last ended, or a long net would take quadratic time.
        search = ScopedName(f"{prefix}{tail}")
        while True:
            mark = f"_{self._taken[search] + 1}" if self._taken[search] else ""
            name = f"{self}/{prefix}{mark}{tail}" if prefix else self._numbered(f"{self}_blob_")
            if not self.BlobIsDefined(ScopedName(name)):
                return name
            self._taken[search] += 1

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self._net.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self._net.external_output]

    def AddExternalInput(self, *inputs: object) -> Any:
        """Declares blobs that come from outside. Returns a reference, or a list of several."""
        for name in map(text_of, inputs):
            if self.is_external_input(name):
                raise BuildError(f"net '{self}' already has the external input '{name}'")
            self._add_input(name)
        references = [BlobReference(blob, self) for blob in inputs]
        return references[0] if len(references) == 1 else references

    def _add_input(self, name: str) -> None:
        self._inputs_and_written()[0].add(name)
        self._net.external_input.append(name)

    def AddExternalOutput(self, *outputs: object) -> None:
        self._require_defined(outputs)
        self._net.external_output.extend(map(text_of, outputs))

    def _require_defined(self, blobs: Iterable[object]) -> None:
        for blob in blobs:
            if not self.BlobIsDefined(blob):
                raise BuildError(
                    f"net '{self}' neither computes nor takes the blob '{text_of(blob)}'",
                    fix="add the operator that writes it first",
                )

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    def AddScopedExternalInputs(self, *inputs: object) -> list[BlobReference]:
        return [self.AddExternalInput(ScopedBlobReference(name)) for name in inputs]

    def AddScopedExternalOutputs(self, *outputs: object) -> None:
        self.AddExternalOutput(*map(ScopedBlobReference, outputs))

    def input_record(self) -> Any:
        return self._input_record

    def output_record(self) -> Any:
        return self._output_record

    def _refuse_other_record(self, role: str, old: Record | None, new: Record) -> None:
        if old is not None and not (
            new.has_blobs() and set(new.field_blobs()) == set(old.field_blobs())
        ):
            raise BuildError(f"net '{self}' already has another {role} record")

    def set_input_record(self, input_record: Record) -> Any:
        """Makes a record's blobs external inputs. One without blobs gets `<net>/<field>`."""
        self._refuse_other_record("input", self._input_record, input_record)
        if not input_record.has_blobs():
            fields = (name or "unnamed_scalar" for name in input_record.field_names())
            blobs = [self.NextScopedBlob(f"{self}/{field}") for field in fields]
            input_record = input_record.with_blobs(blobs)
        for blob in input_record.field_blobs():
            if not self.is_external_input(blob):
                self._add_input(str(blob))
        self._input_record = input_record
        return input_record

    def set_output_record(self, record: Record) -> None:
        self._refuse_other_record("output", self._output_record, record)
        self._require_defined(record.field_blobs())
        for name in map(str, record.field_blobs()):
            if name not in self._net.external_output:
                self._net.external_output.append(name)
        self._output_record = record

    def AppendOutputRecordField(self, field_name: str, record: Record) -> None:
        if self._output_record is None:
            raise BuildError(f"net '{self}' has no output record", fix="call set_output_record")
        self.AddExternalOutput(*record.field_blobs())
        self._output_record = self._output_record + type(self._output_record)((field_name, record))

    def recover_input_record_by_prefix(self, prefix: str) -> None:
        if (record := records.record_of_prefixed(self._net.external_input, prefix)) is not None:
            self.set_input_record(record)

    def recover_output_record_by_prefix(self, prefix: str) -> None:
        if (record := records.record_of_prefixed(self._net.external_output, prefix)) is not None:
            self.set_output_record(record)
