"""The part of `Net` that copies, cuts and joins nets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

from jaxnet.core import dataflow, records
from jaxnet.core.blob_reference import BlobReference, text_of
from jaxnet.core.net_interface import NetInterface
from jaxnet.errors import BuildError
from jaxnet.proto import caffe2_pb2

__all__ = ["clone_and_bind_net"]

RemapFunctions = Mapping[str, Callable[[caffe2_pb2.OperatorDef, str, dict[str, str]], object]]


def _as_names(remap: Mapping[Any, Any] | None) -> dict[str, str]:
    return {text_of(old): text_of(new) for old, new in (remap or {}).items()}


class ComposableNet(NetInterface):
    def extend_ops(self, new_ops: Iterable[caffe2_pb2.OperatorDef]) -> None:
        """Appends copies of operators, as they are."""
        written = self._inputs_and_written()[1]
        for op in list(new_ops):
            self._net.op.append(op)
            written.update(op.output)

    def AppendNet(
        self, net: NetInterface, device_option: caffe2_pb2.DeviceOption | None = None
    ) -> Self:
        """Appends another net's operators and external blobs."""
        for name in list(net._net.external_input):
            if not self.BlobIsDefined(name):
                self._add_input(name)
        outputs = self._net.external_output
        outputs.extend([name for name in net._net.external_output if name not in outputs])
        first = len(self._net.op)
        self.extend_ops(net._net.op)
        if device_option is not None:
            for op in self._net.op[first:]:
                op.device_option.CopyFrom(device_option)
        return self

    def insert_op_at_idx(self, op: caffe2_pb2.OperatorDef, op_idx: int) -> None:
        self.Proto().op.insert(op_idx, op)
        outputs = self._net.external_output
        outputs.extend([name for name in op.output if name not in outputs])
        for name in dataflow.external_blobs(self._net.op[: op_idx + 1])[0]:
            if name in op.input and not self.is_external_input(name):
                self._add_input(name)

    def reroute_tensor(
        self,
        tensor: object,
        new_producer: caffe2_pb2.OperatorDef,
        can_modify: Iterable[caffe2_pb2.OperatorDef] | None = None,
    ) -> None:
        """Inserts `new_producer`; the operators `can_modify` read its output for `tensor`."""
        old, new = text_of(tensor), new_producer.output[0]
        needed = set(new_producer.input)
        writers = [at for at, op in enumerate(self._net.op) if needed.intersection(op.output)]
        readers = list(can_modify or [])
        for op in self._net.op:
            if op in readers:
                op.input[:] = [new if name == old else name for name in op.input]
        outputs = self._net.external_output
        outputs[:] = [new if name == old else name for name in outputs]
        self.insert_op_at_idx(new_producer, max(writers, default=-1) + 1)

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Any] | None = None,
        op_id_mask: Iterable[int] | None = None,
        remap_funcs: RemapFunctions | None = None,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> Self:
        """A copy with blobs renamed by `blob_remap`, of the operators at `op_id_mask` or all.

        `remap_funcs[type](op, prefix, blob_remap)` may rename blobs that arguments name.
        `update_external_list` works out the external blobs again from the operators kept.
        """
        names = _as_names(blob_remap)
        proto = caffe2_pb2.NetDef()
        proto.CopyFrom(self._net)
        proto.name = name
        if op_id_mask is not None:
            del proto.op[:]
            proto.op.extend(self._net.op[at] for at in op_id_mask)
        dataflow.rename_in_net(proto, names)
        for op in proto.op:
            if remap_funcs and op.type in remap_funcs:
                remap_funcs[op.type](op, f"{name}/" if name else "", names)
        if update_external_list:
            proto.external_input[:], proto.external_output[:] = dataflow.external_blobs(proto.op)
        clone = type(self)(proto, inplace=True)

        def renamed(record: Any) -> Any:
            if record is None or not keep_schema:
                return None
            blobs = [BlobReference(names.get(str(b), b), clone) for b in record.field_blobs()]
            return record.with_blobs(blobs)

        clone._input_record = renamed(self._input_record)
        clone._output_record = renamed(self._output_record)
        clone._attr_dict.update({key: list(items) for key, items in self._attr_dict.items()})
        return clone

    def ClonePartial(
        self,
        name: str,
        inputs: Any,
        outputs: Iterable[object],
        remap_funcs: RemapFunctions | None = None,
    ) -> tuple[Self, list[BlobReference]]:
        """The operators that lead from `inputs` to `outputs`, as a new net, and its outputs.

        `inputs` is a list of blobs, or maps each to a new name. What the operators write is
        renamed to `<name>/<blob>`; other blobs, such as parameters, are shared.
        """
        if not isinstance(inputs, Mapping):
            inputs = dict(item if isinstance(item, tuple) else (item, item) for item in inputs)
        given, wanted = _as_names(inputs), [text_of(blob) for blob in outputs]
        self._require_defined(wanted)
        ssa, versions = dataflow.get_ssa(self._net, dict.fromkeys(given, 0))
        kept = dataflow.get_op_ids_in_path(ssa, versions, given, wanted)
        if both := set(kept).intersection(dataflow.get_op_ids_in_path(ssa, versions, [], given)):
            raise BuildError(
                f"net '{self}' cannot be cut at these inputs",
                got=f"op {min(both)}, {self._net.op[min(both)].type}, leads to one and is needed",
                fix="give all of that operator's outputs as inputs, or none",
            )
        outside = dataflow.external_blobs(self._net.op[at] for at in kept)[0]
        shared = {blob: blob for blob in outside if blob not in given}
        prefix = f"{name}/" if name else ""
        names = {blob: prefix + blob for blob in versions} | shared | given
        clone = self.Clone(name, names, kept, remap_funcs)
        proto = clone.Proto()
        proto.external_input[:] = [*given.values(), *shared]
        proto.external_output[:] = [names[blob] for blob in wanted]
        return clone, [BlobReference(names[blob], clone) for blob in wanted]


N = TypeVar("N", bound=ComposableNet)


def clone_and_bind_net(
    net: N,
    name: str,
    prefix: str,
    blob_remap: Mapping[Any, Any] | None = None,
    inputs: records.Record | None = None,
    keep_schema: bool = True,
) -> tuple[N, dict[str, str]]:
    """A copy of `net` that reads the record `inputs`, and the renaming that made it.

    Blobs that the net computes get `prefix`. Those that it takes from outside are shared.
    """
    names = _as_names(blob_remap)
    if inputs is not None:
        own = net.input_record()
        if own is None:
            raise BuildError(f"net '{net}' has no input record", fix="call set_input_record")
        offered = dict(zip(inputs.field_names(), inputs.field_blobs()))
        if missing := [field for field in own.field_names() if field not in offered]:
            raise BuildError(
                f"net '{net}' reads fields that the record lacks: {missing}", got=str([*offered])
            )
        for field, blob in zip(own.field_names(), own.field_blobs()):
            names[str(blob)] = str(offered[field])
    ssa, versions = dataflow.get_ssa(net)
    outside = dataflow.get_undefined_blobs(ssa)
    for blob in versions:
        names.setdefault(blob, blob if blob in outside else prefix + blob)
    clone = net.Clone(name, names, keep_schema=keep_schema)
    if inputs is not None and not keep_schema:
        clone.set_input_record(inputs)
    return clone, names
