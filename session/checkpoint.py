"""Jobs: work in epochs, with a checkpoint after each from which a later run can go on."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from typing import Any, Self

from jaxnet import core
from jaxnet.core.context import Managed
from jaxnet.errors import BuildError, JaxnetError
from jaxnet.session.checkpoint_managers import (
    CheckpointManager,
    MultiNodeCheckpointManager,
    db_name,
    get_ckpt_filename,
)
from jaxnet.session.session import Session
from jaxnet.session.task import Task, TaskGroup, TaskOutput, WorkspaceType

__all__ = [
    "CheckpointManager",
    "Job",
    "JobRunner",
    "MultiNodeCheckpointManager",
    "UploadTaskGroupBuilder",
    "db_name",
    "epoch_limiter",
    "get_ckpt_filename",
]

logger = logging.getLogger(__name__)


class Job(Managed):
    """Four task groups. Inside `with Job():`, new tasks join `epoch_group`.

    `init_group` runs once, and creates the blobs that checkpoints hold. `epoch_group` repeats until
    a stop condition is true. Then `download_group` and `exit_group` run.
    """

    def __init__(
        self,
        init_group: TaskGroup | None = None,
        epoch_group: TaskGroup | None = None,
        download_group: TaskGroup | None = None,
        exit_group: TaskGroup | None = None,
        stop_conditions: Sequence[TaskOutput] | None = None,
        nodes_to_checkpoint: Sequence[Any] | None = None,
    ) -> None:
        self.init_group = init_group or TaskGroup(WorkspaceType.GLOBAL)
        self.epoch_group = epoch_group or TaskGroup()
        self.download_group = download_group or TaskGroup()
        self.exit_group = exit_group or TaskGroup()
        self.stop_conditions = list(stop_conditions or [])
        self._nodes_to_checkpoint = nodes_to_checkpoint

    def __enter__(self) -> Self:
        self.epoch_group.__enter__()
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self.epoch_group.__exit__(*exception)

    def groups(self) -> dict[str, TaskGroup]:
        names = ("init_group", "epoch_group", "download_group", "exit_group")
        return {name: getattr(self, name) for name in names}

    def nodes_to_checkpoint(self) -> list[Any]:
        return list(self._nodes_to_checkpoint or self.init_group.used_nodes())

    def compile(self, session_class: type[Session]) -> None:
        """Builds each group's plan, which shows mistakes early. No task can be added afterwards."""
        for group in self.groups().values():
            session_class.compile(group)

    def add_stop_condition(self, output: Any) -> None:
        """Ends the job after an epoch in which `output`, a blob or a task's output, is true."""
        if isinstance(output, core.BlobReference):
            output = Task(outputs=[output], group=self.epoch_group).outputs()[0]
        if not isinstance(output, TaskOutput):
            raise BuildError("a stop condition is a blob or a TaskOutput", got=f"{output!r:.80}")
        self.stop_conditions.append(output)


def epoch_limiter(job: Job, num_epochs: int) -> None:
    """Ends the job after `num_epochs` epochs, counting those before a resumption."""
    init_net, epoch_net = core.Net("epoch_counter_init"), core.Net("epoch_countdown")
    counter = init_net.CreateCounter([], init_count=num_epochs - 1)
    Task(init_net, group=job.init_group)
    finished = epoch_net.CountDown(counter)
    job.add_stop_condition(Task(epoch_net, finished, group=job.epoch_group).outputs()[0])


class UploadTaskGroupBuilder:
    """Makes the tasks that copy the last checkpoint elsewhere."""

    def build(self, epoch: int, checkpoint_manager: Any) -> TaskGroup:
        raise NotImplementedError


class JobRunner:
    """Runs a job from the start, or from the checkpoint of `resume_from_epoch`."""

    def __init__(
        self,
        job: Job,
        checkpoint_manager: Any = None,
        resume_from_epoch: int | None = None,
        upload_task_group_builder: UploadTaskGroupBuilder | None = None,
    ) -> None:
        self.job, self.checkpoint_manager = job, checkpoint_manager
        self.resume_from_epoch = resume_from_epoch
        self.upload_task_group_builder = upload_task_group_builder

    def _manager(self) -> Any:
        if self.checkpoint_manager is None:
            raise BuildError("this needs a checkpoint_manager")
        return self.checkpoint_manager

    def _start(self, session: Session) -> int:
        """Creates or loads the job's blobs, and returns the number of epochs behind them."""
        if self.checkpoint_manager is None and self.resume_from_epoch is None:
            session.run(self.job.init_group)
            return 0
        manager, nodes = self._manager(), self.job.nodes_to_checkpoint()
        manager.set_params(nodes)
        epoch = manager.get_resume_from_epoch_id(self.resume_from_epoch)
        if epoch is None:
            session.run(self.job.init_group)
        session.run(manager.init(nodes, retrieve_from_epoch=epoch))
        if epoch is None:
            self.save_checkpoints(0, session)
            return 0
        session.run(manager.load(epoch))
        manager.report_checkpoint_stats("checkpoint_load")
        return epoch

    def train(self, session: Session) -> int:
        """Runs the job to its end, and returns the number of the last epoch."""
        first = self._start(session) + 1
        each_epoch = session.compile(self.job.epoch_group)
        for epoch in itertools.count(first):
            session.run(each_epoch)
            stops = [condition.fetch() for condition in self.job.stop_conditions]
            if self.checkpoint_manager is not None:
                self.save_checkpoints(epoch, session)
            if any(stops):
                break
        if self.upload_task_group_builder is not None:
            session.run(self.upload_task_group_builder.build(epoch, self.checkpoint_manager))
        session.run(self.job.download_group)
        session.run(self.job.exit_group)
        return epoch

    def save_checkpoints(self, epoch: int, session: Session) -> None:
        """A checkpoint that cannot be written is logged as a warning, and training goes on."""
        manager = self._manager()
        if not manager.cp_accessible(epoch=None):
            logger.warning("epoch %d was not saved: the checkpoints cannot be reached", epoch)
            return
        try:
            session.run(manager.save(epoch))
            manager.write_checkpoint_metadata(epoch)
        except (JaxnetError, OSError) as error:
            logger.warning("epoch %d was not saved: %s", epoch, error)
        else:
            manager.report_checkpoint_stats("checkpoint_save")

    def load_blobs_from_checkpoints(
        self, blob_names: Sequence[Any], epoch: int, session: Session
    ) -> bool:
        """Loads some blobs only, say a model's. Returns False if that epoch was not saved."""
        nodes = self.job.nodes_to_checkpoint()
        return self._manager().load_blobs_locally(nodes, blob_names, epoch, session)
