import threading
import types

import pytest

from jaxnet.host.flow import turns
from jaxnet.host.flow.queues import BlobsQueue


@pytest.fixture
def clock(monkeypatch):
    """Stands still unless a test moves it, so that every stage counts as quick."""
    clock = types.SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(turns, "time", clock)
    return clock


def run_as_stages(*functions):
    def run(function):
        with turns.taking_part():
            function()

    threads = [threading.Thread(target=run, args=(f,), daemon=True) for f in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert not any(thread.is_alive() for thread in threads)


def test_a_stage_that_waits_elsewhere_during_its_turn_does_not_stop_the_others(clock):
    queue, answered, got = BlobsQueue(10, 1), threading.Event(), []

    def ask():
        queue.put(("first",))
        queue.put(("second",))
        answered.wait()

    def answer():
        got.extend([queue.get(), queue.get()])
        answered.set()

    run_as_stages(ask, answer)
    assert got == [("first",), ("second",)]


def test_waiting_on_a_queue_or_ending_hands_the_turn_on(clock, monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE", None)  # so nobody takes it by force
    first, second, got = BlobsQueue(3, 1), BlobsQueue(2, 1), []

    def fill(queue, items):
        for item in items:
            queue.put(item)
        queue.close()

    run_as_stages(
        lambda: fill(first, zip(range(500))),
        lambda: fill(second, iter(first.get, None)),
        lambda: got.extend(iter(second.get, None)),
    )
    assert got == list(zip(range(500)))


@pytest.mark.parametrize(
    ("stretches", "is_quick"),
    [
        pytest.param([1e-4] * 50, True, id="light"),
        pytest.param([1e-4] * 50 + [5e-3], True, id="one hitch"),
        pytest.param([1e-5, 5e-3] * 10, False, id="heavy"),
        pytest.param(([1e-2] + [1e-5] * 100) * 5, False, id="many reads for each heavy step"),
        pytest.param([10.0] + [1e-4] * 300, True, id="light after a compilation"),
    ],
)
def test_only_a_stage_that_spends_its_time_in_short_stretches_takes_turns(
    clock, stretches, is_quick
):
    with turns.taking_part():
        for seconds in stretches:
            clock.now += seconds
            turns.take()
        assert (turns._holder is not None) == is_quick
    assert turns._holder is None
