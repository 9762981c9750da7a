"""The time of a model's last record."""

import math

import numpy as np

from onad_cli.alerting.incidents import TimesOf

_MOST_UNREAD_ROWS, _MOST_UNREAD_BLOCKS = 64, 4


class LastTime:
    """A live pipe's times are read only when asked for: that would take a fifth of each line's."""

    def __init__(self, seconds: float = math.nan) -> None:
        self._seconds = seconds
        self._unread: list[tuple[TimesOf, int]] = []
        self._rows = 0

    def note(self, times_of: TimesOf, rows: int) -> None:
        self._unread.append((times_of, rows))
        self._rows += min(rows, _MOST_UNREAD_ROWS // _MOST_UNREAD_BLOCKS)
        if self._rows > _MOST_UNREAD_ROWS:
            self.read()

    def read(self) -> float:
        unread, self._unread, self._rows = self._unread, [], 0
        tries = (of(np.arange(at, rows)) for of, rows in reversed(unread) for at in (rows - 1, 0))
        known = (times[np.isfinite(times)] for times in tries)
        self._seconds = next((float(times[-1]) for times in known if len(times)), self._seconds)
        return self._seconds
