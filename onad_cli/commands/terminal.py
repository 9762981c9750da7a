"""What goes to stderr. Problems always do; progress and the summary only on a terminal."""

import os
import sys
import threading
import time
from typing import Any, Self

from onad_cli.core.errors import printable
from onad_cli.numerics import compiling

_DELAY_SECONDS = 0.5


class Terminal:
    def __init__(self, quiet: bool = False) -> None:
        self.is_watched = os.isatty(2) and not quiet
        self.started = time.monotonic()
        self.shares_screen = False
        """Records are being printed on the same terminal, where a bar would garble them."""
        self._progress: Any = None
        self._activity: tuple[str, int | None] = ("", None)
        self._records = 0
        self._compiling = threading.Lock()
        compiling.listeners.append(self._say_compiling)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def say(self, *messages: str) -> None:
        sys.stderr.write("".join(f"onad: {printable(message)}\n" for message in messages))
        sys.stderr.flush()

    def _say_compiling(self) -> None:
        from onad_cli.numerics.native import cache

        if not self._compiling.acquire(blocking=False):
            return
        if folder := cache.refused_folder():
            self.say(f"{folder} is not used for kernels, since another user can write to it")
        if self.is_watched:
            self.say("compiling for this machine; later runs start at once")

    def begin(self, activity: str, total: int | None) -> None:
        """Start a bar, or with no `total` a count."""
        self.close()
        self._activity, self._records = (activity, total), 0

    def advance(self, done: int, records: int) -> None:
        self._records += records
        if not self.is_watched or self.shares_screen:
            return
        if not self._progress and time.monotonic() - self.started > _DELAY_SECONDS:
            self._show()
        if self._progress:
            self._progress.update(self._task, completed=done, records=self._records)

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        activity, total = self._activity
        count = progress.TextColumn("{task.description} {task.fields[records]:,} records")
        bar = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
        self._progress = progress.Progress(
            *((count, *bar) if total else (progress.SpinnerColumn(), count)),
            console=Console(file=sys.stderr, markup=False, highlight=False, emoji=False),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._task = self._progress.add_task(activity, total=total, records=self._records)
        self._progress.start()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None
