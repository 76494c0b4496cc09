"""`NetBuilder`: collects nets and nested blocks, in order, into one execution step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from jaxnet import core
from jaxnet.core.context import NetNamer
from jaxnet.errors import BuildError

T = TypeVar("T")


def _written_by(children: Iterable[Any]) -> set[str]:
    names: set[str] = set()
    for child in children:
        if isinstance(child, NetBuilder):
            names |= child._written()
        else:
            nets = core.to_execution_step(child).Nets()
            names.update(name for net in nets for op in net.Proto().op for name in op.output)
    return names


class NetBuilder(NetNamer):
    """Inside `with NetBuilder() as builder:`, `ops` adds operators and blocks to it.

    A builder in which `ops.stop_if` is called repeats until that condition holds.

    Args:
        name: Prefixes the names of its nets, after the name of the enclosing builder.
        initial_scope: Blobs from outside that `ops.IfNet` and `ops.WhileNet` may write.
    """

    _runs_once = False

    def __init__(
        self,
        name: str | None = None,
        initial_scope: Iterable[Any] | None = None,
        _stop_blob_required: bool = False,
        _stop_blob: Any = None,
        _fullname: str | None = None,
        _use_control_ops: bool = False,
    ) -> None:
        parent = NetBuilder.current(required=False)
        self.name = _fullname or "/".join(filter(None, [parent and parent.name, name]))
        self._parent: NetBuilder | None = parent
        self._initial_scope = set(map(str, initial_scope or ()))
        self._children: list[Any] = []
        self._open_net: core.Net | None = None
        self._frozen = False
        self._stop_blob = _stop_blob
        self._stop_blob_required = _stop_blob_required
        self._use_control_ops = _use_control_ops

    def __str__(self) -> str:
        return self.name or "Un-named NetBuilder"

    def __exit__(self, *exception: Any) -> None:
        try:
            if exception[0] is None:
                self._finish()
        finally:
            super().__exit__(*exception)
            self.freeze()

    def _finish(self) -> None:
        """Adds what must follow the body of the `with` block."""
        if self._stop_blob_required and self._stop_blob is None:
            raise BuildError(f"'{self}' would never end", fix="call ops.stop_if in it")
        if self._use_control_ops and self._children:
            self._children = [self.merge_nets(self._children, self._scope())]

    def freeze(self) -> None:
        self._frozen, self._open_net = True, None

    def add(self, child: T) -> T:
        """Appends a net, a step or a builder."""
        if self._frozen:
            raise BuildError(f"the `with` block of '{self}' has ended, so it cannot grow")
        self._children.append(child)
        self._open_net = None
        return child

    def current_net(self, name: str | None = None) -> core.Net:
        """The net that operators go to. Giving a name starts a new one."""
        if self._open_net is None or name is not None:
            self._open_net = self.add(core.Net(name or ("" if self.name else "net")))
        return self._open_net

    def stop_blob(self) -> core.BlobReference:
        """The blob that ends this builder's step; it is false at the start of each pass."""
        if self._use_control_ops:
            raise BuildError("ops.IfNet and ops.WhileNet cannot be left early by ops.stop")
        if self._stop_blob is None:
            net = self.current_net()
            if net is not self._children[0]:  # or a value from the last run would be read first
                net = core.Net("stop_blob_init")
                self._children.insert(0, net)
            self._stop_blob = net.Const(False, core.BlobReference(net.NextName("stop_blob")))
        return self._stop_blob

    def stop_if(self, blob: Any) -> None:
        stop = self.stop_blob()
        self.current_net().Or([stop, blob], [stop])
        self._open_net = None  # the blob is read between nets

    def get(self) -> list[Any]:
        """The nets, steps and builders that were added."""
        self.freeze()
        return list(self._children)

    def to_step(self) -> core.ExecutionStep:
        return core.execution_step(
            self.name or "builder",
            self.get(),
            should_stop_blob=self._stop_blob,
            only_once=(self._runs_once and self._stop_blob is not None) or None,
        )

    def _as_net(self) -> core.Net:
        raise BuildError(
            "only nets, ops.IfNet and ops.WhileNet can be merged into one net",
            got=f"the block '{self}'",
        )

    def _written(self) -> set[str]:
        return _written_by(self._children)

    def _scope(self) -> set[str]:
        """The blobs that are defined so far, here and in the enclosing builders."""
        outer = self._parent._scope() if self._parent is not None else set()
        return outer | self._initial_scope | _written_by(self._children)

    @staticmethod
    def merge_nets(nets_or_builders: Iterable[Any], outer_blob_names: Iterable[Any]) -> core.Net:
        """One net with all their operators. Its outputs are the outer blobs that it writes."""
        merged = core.Net("merged")
        for child in nets_or_builders:
            if not isinstance(child, core.Net | NetBuilder):
                raise BuildError("a step cannot be merged into a net", got=str(child))
            merged.AppendNet(child if isinstance(child, core.Net) else child._as_net())
        outputs = _written_by([merged]) & set(map(str, outer_blob_names))
        merged.Proto().external_output[:] = sorted(outputs)
        return merged


class OnceBuilder(NetBuilder):
    """A builder that `ops.stop_if` leaves early, and that never repeats."""

    _runs_once = True
