"""When a long run saves its model and writes its metrics and its page."""

import time
from collections.abc import Callable
from typing import NamedTuple

from onad_cli.run.events import Consumer, Scored
from onad_cli.run.output import Output
from onad_cli.run.saver import Saver


class Interval(NamedTuple):
    seconds: float
    records: float


class Checkpoints(Consumer):
    """Calls `actions` now and then, once all taken so far is written. It is the last consumer."""

    def __init__(self, output: Output, every: Interval, actions: list[Callable[[], None]]) -> None:
        self._output, self._every, self._actions = output, every, actions
        self.saver: Saver | None = None
        self._done_at = time.monotonic()
        self._since = 0

    def take(self, scored: Scored) -> None:
        # A block with no records may stand for some that went into buckets.
        self._since += max(
            len(scored.records) + len(scored.records.rejects), bool(scored.records.spans)
        )
        if self.saver:
            self.saver.take(scored)

    def pause(self, is_idle: bool) -> None:
        if self.saver:
            self.saver.look_after_background()
        is_time = time.monotonic() - self._done_at >= self._every.seconds
        if self._since and (is_time or self._since >= self._every.records):
            self._output.flush()
            if self.saver:
                self.saver.save_midway()
            self._act()
            self._done_at, self._since = time.monotonic(), 0

    def close(self, is_whole: bool) -> None:
        if self.saver:
            self.saver.save_last(is_whole)
        self._act()

    def _act(self) -> None:
        for action in self._actions:
            action()
