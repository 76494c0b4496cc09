"""Adds If and While operators whose nets have their own scope, and which have gradients."""

from __future__ import annotations

from collections.abc import Iterable

from jaxnet.core.blob_reference import BlobReference, blob_references
from jaxnet.core.dataflow import external_blobs
from jaxnet.core.net import Net

__all__ = ["add_if_op", "add_while_op", "get_external_blob_names"]


def get_external_blob_names(
    net: Net, lexical_scope: Iterable[object]
) -> tuple[list[str], list[str]]:
    """The blobs that `net` takes from outside, and those of `lexical_scope` that it writes."""
    ops, outer = net.Proto().op, set(map(str, lexical_scope))
    written = dict.fromkeys(name for op in ops for name in op.output if name in outer)
    return external_blobs(ops)[0], list(written)


def _add(net: Net, op_type: str, condition: str, scope: set[str], **bodies: Net | None) -> None:
    inputs: list[str] = []
    outputs: list[str] = []
    protos = {}
    for role, body in bodies.items():
        if body is not None:
            read, written = get_external_blob_names(body, scope)
            inputs += read
            outputs += written
            protos[role] = body.Proto()
    # An output keeps its value where no net that runs writes it, so gradients may reach that.
    inputs += [name for name in outputs if net.BlobIsDefined(name)]
    getattr(net, op_type)(
        [BlobReference(name) for name in dict.fromkeys([condition, *inputs])],
        [*map(BlobReference, dict.fromkeys(outputs)), net.NextScopedBlob(f"{net}/{op_type}_tape")],
        scoped=True,
        **protos,
    )


def add_if_op(
    if_net: Net,
    cond_blob: object,
    lexical_scope: Iterable[object],
    then_net: Net,
    else_net: Net | None = None,
) -> None:
    """Adds an If. Of what its branches write, only blobs in `lexical_scope` are seen outside."""
    condition = str(blob_references(cond_blob)[0])
    _add(
        if_net, "If", condition, set(map(str, lexical_scope)), then_net=then_net, else_net=else_net
    )


def add_while_op(
    while_net: Net,
    cond_blob: object,
    lexical_scope: Iterable[object],
    loop_body_net: Net,
    condition_body_net: Net | None = None,
) -> None:
    """Adds a While; see `add_if_op`. `condition_body_net` runs before each turn's test."""
    condition = blob_references(cond_blob)[0]
    scope = set(map(str, lexical_scope))
    if condition_body_net is not None and not while_net.BlobIsDefined(condition):
        read, written = get_external_blob_names(condition_body_net, [condition])
        if written and condition not in read:  # the operator's first input has to exist
            while_net.Const(False, condition)
    scope.add(str(condition))
    _add(
        while_net,
        "While",
        str(condition),
        scope,
        loop_net=loop_body_net,
        cond_net=condition_body_net,
    )
