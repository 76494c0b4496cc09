"""The blocks that `ops` opens: loops, branches, and code that runs before or after a task."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from jaxnet import core
from jaxnet.core.control_flow import add_if_op, add_while_op
from jaxnet.errors import BuildError
from jaxnet.session.builders import NetBuilder, OnceBuilder


class Loop(NetBuilder):
    def __init__(self, iters: Any, name: str | None) -> None:
        super().__init__(name, _stop_blob_required=True)
        self._limit, self._iter = iters, None
        if iters is not None:
            before = NetBuilder.current().current_net()
            self._iter, self._one = before.Const(0, dtype=np.int64), before.Const(1, dtype=np.int64)
            if not isinstance(iters, core.BlobReference | str):
                self._limit = before.Const(iters, dtype=np.int64)

    def iter(self) -> core.BlobReference:
        """The number of the current pass, from 0."""
        if self._iter is None:
            raise BuildError("only a loop that was given `iters` counts its passes")
        return self._iter

    def __enter__(self) -> Self:
        super().__enter__()
        if self._iter is not None:
            net = self.current_net()
            self.stop_if(net.GE([self._iter, net.Cast(self._limit, to=core.DataType.INT64)]))
        return self

    def _finish(self) -> None:
        if self._iter is not None:
            self.current_net().Add([self._iter, self._one], [self._iter])
        super()._finish()


class StopGuard(OnceBuilder):
    def __init__(self, has_stopped_blob: Any, name: str | None) -> None:
        super().__init__(name)
        self._has_stopped = NetBuilder.current().current_net().Const(True, has_stopped_blob)

    def has_stopped(self) -> core.BlobReference:
        """Whether the block was left early."""
        return self._has_stopped

    def _finish(self) -> None:
        self.current_net().Const(False, self._has_stopped)


class Branch(OnceBuilder):
    """Runs if `cond` holds (or is None) and no earlier branch of its chain has run."""

    def __init__(self, cond: Any, name: str | None, taken: Any = None) -> None:
        super().__init__(name)
        self._cond, self._taken = cond, taken

    def __enter__(self) -> Self:
        super().__enter__()
        net, earlier = self.current_net(), self._taken
        if self._cond is None:
            skip = earlier
        elif earlier is None:
            skip, self._taken = net.Not(self._cond), net.Copy(self._cond)
        else:
            skip, self._taken = (
                net.Or([earlier, net.Not(self._cond)]),
                net.Or([earlier, self._cond]),
            )
        self.stop_if(skip)
        return self

    def Elif(self, cond: Any, name: str | None = None) -> Branch:
        if self._cond is None or not self._frozen:
            raise BuildError("Elif and Else must follow the block of an If or Elif")
        return NetBuilder.current().add(Branch(cond, name, self._taken))

    def Else(self, name: str | None = None) -> Branch:
        return self.Elif(None, name)


class Body(NetBuilder):
    """Operators that become one net, inside an If or While operator."""

    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self._outer = self._scope()

    def net(self) -> core.Net:
        return self._children[0] if self._children else core.Net("empty")

    def _written(self) -> set[str]:
        return set()  # its own blobs are local

    def to_step(self) -> core.ExecutionStep:
        return core.execution_step(self.name or "block", self._as_net())


class IfNet(Body):
    def __init__(self, cond: Any, name: str | None) -> None:
        super().__init__(name)
        self._cond = core.ScopedBlobReference(cond) if isinstance(cond, str) else cond
        self.otherwise: Body | None = None

    def _as_net(self) -> core.Net:
        net = core.Net(f"{self.name}/if_net".lstrip("/"))
        otherwise = None if self.otherwise is None else self.otherwise.net()
        add_if_op(net, self._cond, self._outer, self.net(), otherwise)
        return net


class WhileNet(Body):
    condition: Body | None = None

    def _condition(self) -> core.Net:
        net = self.condition.net() if self.condition else None
        if net is None or not net.Proto().op or not net.Proto().op[-1].output:
            raise BuildError(
                "ops.WhileNet has no condition",
                fix="start it with `with ops.Condition():`, whose last operator gives a bool",
            )
        return net

    def _finish(self) -> None:
        self._condition()
        super()._finish()

    def _as_net(self) -> core.Net:
        net, condition = core.Net(f"{self.name}/while_net".lstrip("/")), self._condition()
        blob = core.BlobReference(condition.Proto().op[-1].output[-1])
        add_while_op(net, blob, self._outer, self.net(), condition)
        return net


class InitBlock(OnceBuilder):
    def setup(self, net: core.Net) -> core.ExecutionStep:
        return self.to_step()


class ExitBlock(OnceBuilder):
    def exit(self, net: core.Net) -> core.ExecutionStep:
        return self.to_step()


class Reporter(OnceBuilder):
    def __init__(self, interval_ms: int, name: str | None) -> None:
        super().__init__(name)
        self._interval_ms = interval_ms

    def to_step(self) -> core.ExecutionStep:
        return core.execution_step("report", super().to_step(), run_every_ms=self._interval_ms)
