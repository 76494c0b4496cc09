"""Tells the user how a run is going: on standard error, or in the notebook."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 30


class Reporter:
    """Lines that stay, and a bar that does not. A log file gets a line now and then instead."""

    def __init__(self, enabled: bool = True) -> None:
        self._console = Console(
            stderr=True, quiet=not enabled, markup=False, highlight=False, emoji=False
        )
        self._is_live = enabled and (self._console.is_terminal or self._console.is_jupyter)

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True)

    @contextlib.contextmanager
    def task(self, title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of rows done so far. It is cheap to call."""
        columns = TextColumn(title), BarColumn(), TextColumn("{task.description}")
        bar = Progress(
            *columns,
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = bar.add_task("", total=total)
        pause = _SECONDS_BETWEEN_REDRAWS if self._is_live else _SECONDS_BETWEEN_LOG_LINES
        shown_at = time.monotonic()

        def advance(rows: int) -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at < pause:
                return
            shown_at = time.monotonic()
            done = f"{rows:,} of {total:,} rows" if total else f"{rows:,} rows"
            if self._is_live:
                bar.update(task, completed=rows, description=done, refresh=True)
            else:
                self.say(f"{title}: {done}")

        with bar if self._is_live else contextlib.nullcontext():
            yield advance
