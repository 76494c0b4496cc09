"""Runs a plan. The first error, or Ctrl-C, stops all its threads and is raised once they end."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from jaxnet.engine import Runner, Store, devices, to_host
from jaxnet.errors import RunError
from jaxnet.host.blobs import RootedStore, truth_of
from jaxnet.host.flow import turns
from jaxnet.host.flow.cancellation import Cancellation
from jaxnet.host.flow.support import FLAGS
from jaxnet.ops.signature import nearest

Action = Callable[[], None]


class _Run:
    """What the threads of one run share."""

    def __init__(self, plan_def: Any) -> None:
        self.nets = {net.name: net for net in plan_def.network}
        if len(self.nets) < len(plan_def.network):
            raise RunError(f"two nets of plan '{plan_def.name}' have the same name")
        self.cancellation = Cancellation()
        self.errors: list[BaseException] = []

    def fail(self, error: BaseException) -> None:
        self.errors.append(error)  # before cancelling, so that the errors it causes come later
        self.cancellation.cancel()

    def side_by_side(self, name: str, actions: Sequence[Action]) -> None:
        """Runs each action in a thread, and returns or raises only when all have ended."""

        def work(action: Action, done: threading.Event) -> None:
            try:
                with self.cancellation, turns.taking_part(), devices.as_stage():
                    action()
            except BaseException as error:
                self.fail(error)
            finally:
                done.set()

        # A `join` that is interrupted takes its thread for ended, so the waiting is on events.
        workers: list[tuple[threading.Thread, threading.Event]] = []
        try:
            for action in actions:
                done = threading.Event()
                thread = threading.Thread(None, work, f"jaxnet {name}", (action, done), daemon=True)
                workers.append((thread, done))
                thread.start()
            for _, done in workers:
                done.wait()
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            for thread, done in workers:
                if thread.ident is not None:
                    done.wait()
                    thread.join()
        self.cancellation.check()


class _Binder:
    """Turns steps into functions that run on one store."""

    def __init__(self, run: _Run, store: Store, workspace: Any = None) -> None:
        self._run, self._store, self._workspace = run, store, workspace
        self._nets: dict[str, Action] = {}

    def net(self, name: str) -> Action:
        if name not in self._nets:
            if name not in self._run.nets:
                raise RunError(f"the plan has no net '{name}'", fix=nearest(name, self._run.nets))
            self._nets[name] = self._created(self._run.nets[name])
        return self._nets[name]

    def _created(self, net_def: Any) -> Action:
        if self._workspace is not None:
            return self._workspace.create_net(net_def, True).run
        runner, store = Runner(net_def), self._store
        # Made now, so that steps with a workspace of their own write these blobs here.
        for output in runner.outputs:
            store.create(output)
        return runner.on(store)

    def step(self, step: Any) -> Action:
        if not step.create_workspace:
            return self._reported(step)
        return lambda: _Binder(self._run, RootedStore(self._store))._reported(step)()

    def _reported(self, step: Any) -> Action:
        body = self._loop(step)
        reports = [(self.step(s), s.run_every_ms / 1e3) for s in step.substep if s.run_every_ms]
        if step.report_net:
            reports.append((self.net(step.report_net), step.report_interval))
        if not reports:
            return body
        if min(seconds for _, seconds in reports) <= 0:
            raise RunError(f"the reports of step '{step.name}' need a positive interval")

        def run() -> None:
            ended = threading.Event()

            def work() -> None:
                try:
                    body()
                except BaseException as error:
                    self._run.fail(error)  # first, so that no last report starts
                finally:
                    ended.set()

            def reporter(report: Action, seconds: float) -> Action:
                def repeat() -> None:
                    while not ended.wait(seconds):
                        report()
                    self._run.cancellation.check()
                    report()

                return repeat

            self._run.side_by_side(step.name, [work, *[reporter(*pair) for pair in reports]])

        return run

    def _parts(self, step: Any) -> list[Action]:
        if step.network and step.substep:
            raise RunError(f"step '{step.name}' has both nets and substeps")
        if step.criteria_network:
            what = f"step '{step.name}' has a criteria_network"
            raise RunError(what, fix="run that net in the step, and set should_stop_blob")
        parts = [self.step(substep) for substep in step.substep if not substep.run_every_ms]
        instances = max(step.num_concurrent_instances, 1)
        if parts and (instances > 1 or (step.concurrent_substeps and len(parts) > 1)):
            return [lambda: self._run.side_by_side(step.name, parts * instances)]
        return parts + [self.net(name) for name in step.network]

    def _loop(self, step: Any) -> Action:
        parts, run = self._parts(step), self._run.cancellation
        if not step.should_stop_blob:
            count = step.num_iter if step.HasField("num_iter") else 1

            def repeat() -> None:
                for _ in range(count):
                    for part in parts:
                        run.check()
                        part()

            return repeat
        if step.HasField("num_iter"):
            raise RunError(f"step '{step.name}' has both num_iter and should_stop_blob")
        should_stop, only_once = self._stop_test(step), step.only_once
        peek, stop_blob, go_on = self._store.own_value, step.should_stop_blob, FLAGS[False]

        def until_stopped() -> None:
            while parts:
                for part in parts:
                    if run.cancelled:
                        run.check()
                    part()
                    if peek(stop_blob) is not go_on and should_stop():
                        return
                if only_once:
                    return

        return until_stopped

    def _stop_test(self, step: Any) -> Callable[[], bool]:
        names, read = [step.should_stop_blob], self._store.read

        def should_stop() -> bool:
            try:
                (value,) = read(names)
                return value is not None and truth_of(to_host(value))
            except RunError as error:
                where = f"the stop blob '{names[0]}' of step '{step.name}'"
                raise RunError(error.what, where=where, got=error.got, fix=error.fix) from None

        return should_stop


def run_plan(workspace: Any, plan_def: Any) -> None:
    """Runs a `PlanDef` in `workspace`. If it fails, every queue that it used is closed."""
    run = _Run(plan_def)
    try:
        with run.cancellation:
            binder = _Binder(run, workspace.store, workspace)
            for step in plan_def.execution_step:
                binder.step(step)()
    except BaseException as error:
        run.fail(error)
    if run.errors:
        interrupts = [error for error in run.errors if not isinstance(error, Exception)]
        raise (interrupts or run.errors)[0]
