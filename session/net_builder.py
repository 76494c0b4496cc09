"""`ops`: writes nets and control flow as straight-line code.

with Task():
    total = ops.Const(0)
    with ops.loop(10) as loop:
        ops.Add([total, loop.iter()], [total])
"""

from __future__ import annotations

from typing import Any, TypeVar

from jaxnet.errors import BuildError
from jaxnet.session import blocks
from jaxnet.session.builders import NetBuilder
from jaxnet.session.task import Task, TaskGroup

__all__ = ["NetBuilder", "Operations", "ops"]

B = TypeVar("B", bound=NetBuilder)


class Operations:
    """Stands for the current net of the current `NetBuilder`, and opens blocks in it."""

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        if NetBuilder.current(required=False) is None:
            raise AttributeError(f"ops.{op_type} works only inside a Task, NetBuilder or processor")
        return getattr(self.net(), op_type)

    def net(self, net: Any = None, name: str | None = None) -> Any:
        """Adds `net`, which is left as it is. Without one, returns the current net."""
        builder = NetBuilder.current()
        return builder.current_net(name) if net is None else builder.add(net)

    def task_group(self) -> TaskGroup:
        """A group whose tasks run side by side at this point."""
        group = TaskGroup()
        NetBuilder.current().add(group)
        return group

    def stop(self) -> None:
        """Leaves the innermost block."""
        self.stop_if(self.Const(True))

    def stop_if(self, blob: Any) -> None:
        """Leaves the innermost block if `blob` is true."""
        NetBuilder.current().stop_if(blob)

    def loop(self, iters: Any = None, name: str | None = None) -> blocks.Loop:
        """A block that repeats `iters` times (a number or a blob), or until it is stopped."""
        return NetBuilder.current().add(blocks.Loop(iters, name))

    def stop_guard(self, has_stopped_blob: Any = None, name: str | None = None) -> blocks.StopGuard:
        """A block that `stop_if` may leave; its `has_stopped()` then says whether it did."""
        return NetBuilder.current().add(blocks.StopGuard(has_stopped_blob, name))

    def If(self, cond: Any, name: str | None = None) -> blocks.Branch:
        """A block that runs if `cond` is true. Its `Elif` and `Else` open the next branches."""
        return NetBuilder.current().add(blocks.Branch(cond, name))

    def IfNet(self, cond: Any, name: str | None = None) -> blocks.IfNet:
        """As `If`, but as an operator. Blobs that are new in the block are local to it."""
        return NetBuilder.current().add(blocks.IfNet(cond, name))

    def Else(self, name: str | None = None) -> blocks.Body:
        """The other branch of the `IfNet` that has just ended."""
        last = next(reversed(NetBuilder.current()._children), None)
        if not isinstance(last, blocks.IfNet) or last.otherwise is not None:
            raise BuildError("ops.Else must come right after the block of an ops.IfNet")
        last.otherwise = blocks.Body(name)
        return last.otherwise

    def WhileNet(self, name: str | None = None) -> blocks.WhileNet:
        """A loop as an operator. It holds one `Condition`."""
        return NetBuilder.current().add(blocks.WhileNet(name))

    def Condition(self, name: str | None = None) -> blocks.Body:
        """Runs before each pass of a `WhileNet`, which goes on if its last output is true."""
        loop = NetBuilder.current()
        if not isinstance(loop, blocks.WhileNet) or loop.condition is not None:
            raise BuildError("ops.Condition belongs directly inside an ops.WhileNet, once")
        loop.condition = blocks.Body(name)
        return loop.condition

    def _attached(self, key: str, block: B) -> B:
        self.net().add_attribute(key, block)
        return block

    def task_init(self) -> NetBuilder:
        """A block that runs once, before the task."""
        return self._attached(Task.TASK_SETUP, blocks.InitBlock())

    def task_exit(self) -> NetBuilder:
        """A block that runs once, after the task has succeeded."""
        return self._attached(Task.TASK_SETUP, blocks.ExitBlock())

    def task_instance_init(self) -> NetBuilder:
        """A block that runs at the start of each of the task's threads."""
        return self._attached(Task.TASK_INSTANCE_SETUP, blocks.InitBlock())

    def task_instance_exit(self) -> NetBuilder:
        """A block that runs at the end of each of the task's threads."""
        return self._attached(Task.TASK_INSTANCE_SETUP, blocks.ExitBlock())

    def local_init(self) -> NetBuilder:
        """A block that runs once, before all tasks of the group."""
        return self._attached(TaskGroup.LOCAL_SETUP, blocks.InitBlock())

    def local_exit(self, name: str | None = None) -> NetBuilder:
        """A block that runs once, after all tasks of the group."""
        return self._attached(TaskGroup.LOCAL_SETUP, blocks.ExitBlock(name))

    def task_reporter(self, interval_ms: int = 1000, name: str | None = None) -> NetBuilder:
        """A block that runs at intervals while the task does, and once at its end."""
        return self._attached(Task.REPORT_STEP, blocks.Reporter(interval_ms, name))

    def local_reporter(self, interval_ms: int = 1000, name: str | None = None) -> NetBuilder:
        """As `task_reporter`, for as long as any task of the group runs."""
        block = blocks.Reporter(interval_ms, name)
        TaskGroup.current().report_step(block, interval_ms=interval_ms)
        return block


ops: Any = Operations()
