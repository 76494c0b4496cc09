"""Tasks that save and load a job's blobs, in a file for each node and epoch."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.session.net_builder import ops
from jaxnet.session.task import Node, Task, TaskGroup, TaskOutput, WorkspaceType, final_output

logger = logging.getLogger(__name__)


def get_ckpt_filename(node_name: str, epoch: int) -> str:
    return f"{node_name}.{epoch}"


def db_name(epoch: int, node_name: str, db_prefix: Any, path_prefix: str | None = None) -> str:
    """The file of a checkpoint: in the folder `db_prefix`, or else right after `path_prefix`."""
    name = get_ckpt_filename(node_name, epoch)
    return path_prefix + name if path_prefix else os.path.join(db_prefix, name)


class _Manager:
    """The place of the files, and an optional object that keeps a list of the checkpoints."""

    def __init__(self, db_prefix: Any, db_type: str, metadata_handler: Any) -> None:
        self._db_prefix, self._db_type = db_prefix, db_type
        self._metadata_handler = metadata_handler
        self._path_prefix: str | None = None
        self._path_type: str | None = None

    def set_params(
        self, nodes: Sequence[Any], path_prefix: str | None = None, path_type: str | None = None
    ) -> None:
        self._path_prefix = path_prefix or self._path_prefix
        self._path_type = path_type or self._path_type
        if self._metadata_handler is not None:
            self._metadata_handler.set_params(
                db_prefix=self._db_prefix,
                db_type=self._db_type,
                node_names=[str(node) for node in nodes],
                path_prefix=self._path_prefix,
                path_type=self._path_type,
            )

    def write_checkpoint_metadata(self, epoch: int) -> None:
        if self._metadata_handler is not None:
            self._metadata_handler.write(epoch=epoch)

    def get_resume_from_epoch_id(self, user_epoch: int | None = None) -> int | None:
        if self._metadata_handler is None:
            return user_epoch
        return self._metadata_handler.last_epoch(user_epoch=user_epoch)

    def cp_accessible(self, epoch: int | None = None) -> bool:
        return self._metadata_handler is None or self._metadata_handler.cp_accessible(epoch)


class CheckpointManager(_Manager):
    """Saves the blobs that exist when `init`'s task runs: usually those of a job's `init_group`."""

    BLOB_NAMES = "blob_names"

    def __init__(
        self, db_prefix: Any, node_name: str, db_type: str, metadata_handler: Any = None
    ) -> None:
        super().__init__(db_prefix, db_type, metadata_handler)
        self._node_name = node_name
        self._names: TaskOutput | None = None
        self._latest: tuple[str, TaskOutput] | None = None

    def _file(
        self, epoch: int, path_prefix: str | None = None, path_type: str | None = None
    ) -> dict[str, Any]:
        path = db_name(epoch, self._node_name, self._db_prefix, path_prefix or self._path_prefix)
        db_type = path_type or self._path_type or self._db_type
        return {"db": path, "db_type": db_type, "absolute_path": True}

    def init(
        self,
        nodes: Sequence[Any] | None = None,
        retrieve_from_epoch: int | None = None,
        path_prefix: str | None = None,
        path_type: str | None = None,
    ) -> Task:
        """A task that lists the blobs to save: those of the workspace, or of an earlier epoch."""
        if nodes is not None and len(nodes) > 1:
            raise BuildError("the job has several nodes", fix="use a MultiNodeCheckpointManager")
        names = core.BlobReference(self.BLOB_NAMES)
        with Task() as task:
            if retrieve_from_epoch is None:
                ops.GetAllBlobNames([], names, include_shared=False)
            else:
                ops.Load([], names, **self._file(retrieve_from_epoch, path_prefix, path_type))
            self._names = final_output(names)
        return task

    def blob_list(self) -> list[str]:
        if self._names is None:
            raise BuildError("the blobs to save are not known", fix="run the task of init() first")
        return [name.decode() for name in self._names.fetch().tolist()]

    def _timed(self, name: str, path: str, add_operator: Callable[[], object]) -> Task:
        with Task(name=name) as task:
            timer = ops.TimerBegin([], counter_name=self._node_name)
            add_operator()
            self._latest = path, final_output(ops.TimerGetAndEnd(timer))
        return task

    def save(self, epoch: int) -> Task:
        blobs, file = [core.BlobReference(name) for name in self.blob_list()], self._file(epoch)
        return self._timed("checkpoint_save", file["db"], lambda: ops.Save(blobs, [], **file))

    def _loading(self, names: Sequence[Any], file: dict[str, Any], **options: Any) -> Task:
        blobs = [core.BlobReference(name) for name in names]
        load = lambda: ops.Load([], blobs, **file, **options)  # noqa: E731
        return self._timed("checkpoint_load", file["db"], load)

    def load(
        self, epoch: int, path_prefix: str | None = None, path_type: str | None = None
    ) -> Task:
        return self._loading(self.blob_list(), self._file(epoch, path_prefix, path_type))

    def load_blobs_from_checkpoint(self, blob_names: Sequence[Any], epoch: int) -> Task:
        """A task that loads those of the blobs that this node saved."""
        return self._loading(blob_names, self._file(epoch), allow_incomplete=True)

    def check_db_exists(self, epoch: int) -> Task:
        """A task whose output says whether the checkpoint exists."""
        file = self._file(epoch)
        with Task(name="checkpoint_exists") as task:
            final_output(ops.DBExists([], db_name=file.pop("db"), **file))
        return task

    def load_blobs_locally(
        self, nodes: Sequence[Any], blob_names: Sequence[Any], epoch: int, session: Any
    ) -> bool:
        """Loads blobs into `session`. Returns False if there is no such checkpoint."""
        if not self._exists(epoch, session):
            return False
        session.run(self.load_blobs_from_checkpoint(blob_names, epoch))
        return True

    def _exists(self, epoch: int, session: Any) -> bool:
        task = self.check_db_exists(epoch)
        session.run(task)
        return bool(task.outputs()[0].fetch())

    def collect_checkpoint_stats(self, stats: dict[str, Any]) -> None:
        """Notes the nanoseconds that the latest save or load took, under the name of its file."""
        if self._latest is not None:
            stats[self._latest[0]] = self._latest[1].fetch().item()

    def report_checkpoint_stats(self, action_name: str) -> None:
        stats: dict[str, Any] = {}
        self.collect_checkpoint_stats(stats)
        for path, nanoseconds in stats.items():
            logger.info("%s of %s took %.3f s", action_name, path, nanoseconds / 1e9)
        if self._metadata_handler is not None:
            self._metadata_handler.report(action_name, stats)


class MultiNodeCheckpointManager(_Manager):
    """A `CheckpointManager` for each node. Its methods give task groups in place of tasks."""

    def __init__(self, db_prefix: Any, db_type: str, metadata_handler: Any = None) -> None:
        super().__init__(db_prefix, db_type, metadata_handler)
        self._node_managers: list[tuple[Any, CheckpointManager]] = []

    def _use_nodes(self, nodes: Sequence[Any]) -> None:
        if [str(node) for node, _ in self._node_managers] != [str(node) for node in nodes]:
            self._node_managers = [
                (node, CheckpointManager(self._db_prefix, str(node), self._db_type))
                for node in nodes
            ]
        for node, manager in self._node_managers:
            manager.set_params([node], self._path_prefix, self._path_type)

    def _on_each_node(self, make_task: Callable[[CheckpointManager], Task]) -> TaskGroup:
        if not self._node_managers:
            raise BuildError("no node has blobs to save", fix="call init(nodes) first")
        with TaskGroup(WorkspaceType.GLOBAL) as group:
            for node, manager in self._node_managers:
                with Node(node):
                    make_task(manager)
        return group

    def init(
        self,
        nodes: Sequence[Any],
        retrieve_from_epoch: int | None = None,
        path_prefix: str | None = None,
        path_type: str | None = None,
    ) -> TaskGroup:
        self._use_nodes(nodes)
        return self._on_each_node(
            lambda m: m.init(None, retrieve_from_epoch, path_prefix, path_type)
        )

    def save(self, epoch: int) -> TaskGroup:
        return self._on_each_node(lambda manager: manager.save(epoch))

    def load(
        self, epoch: int, path_prefix: str | None = None, path_type: str | None = None
    ) -> TaskGroup:
        return self._on_each_node(lambda manager: manager.load(epoch, path_prefix, path_type))

    def load_blobs_locally(
        self, nodes: Sequence[Any], blob_names: Sequence[Any], epoch: int, session: Any
    ) -> bool:
        """Loads blobs from the files of all nodes. If a file is missing, loads none: False."""
        self._use_nodes(nodes)
        if not all(manager._exists(epoch, session) for _, manager in self._node_managers):
            return False
        for _, manager in self._node_managers:
            session.run(manager.load_blobs_from_checkpoint(blob_names, epoch))
        return True

    def get_ckpt_db_name(self, node_name: str, epoch: int) -> str:
        return db_name(epoch, node_name, self._db_prefix, self._path_prefix)

    def report_checkpoint_stats(self, action_name: str) -> None:
        stats: dict[str, Any] = {}
        for _, manager in self._node_managers:
            manager.report_checkpoint_stats(action_name)
            manager.collect_checkpoint_stats(stats)
        if self._metadata_handler is not None:
            self._metadata_handler.report(action_name, stats)
