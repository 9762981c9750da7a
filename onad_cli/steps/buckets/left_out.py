"""Records that no bucket took. Each is a bad record, and a likely cause is named once."""

import numpy as np

from onad_cli.core.errors import Notify
from onad_cli.core.limits import OPEN_BUCKETS
from onad_cli.core.wording import duration
from onad_cli.formats.records import Records, Reject
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.steps.buckets.clock import LATE, NO_ROOM, TIMELESS

_CAUSES = {
    LATE: "late: its interval has closed",
    TIMELESS: "it has no time, so no bucket",
    NO_ROOM: f"more than {OPEN_BUCKETS:,} buckets are open",
}
# So many late records in a row are no accident.
_MANY = 10


class LeftOut:
    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self.late = self._in_a_row = self._falls = 0
        self._last, self._cause = np.nan, ""

    def rejects(self, records: Records, placed: Ints, times: Floats) -> list[Reject]:
        if not len(rows := np.flatnonzero(placed < 0)):
            self._in_a_row = self._falls = 0
            return []
        late = np.flatnonzero(placed == LATE)
        self.late += len(late)
        for row in late[: 100 * _MANY * (not self._cause)].tolist():
            is_first = row > 0 and placed[row - 1] != LATE
            self._falls = (
                0
                if is_first
                else self._falls + (times[row] < self._last) - (times[row] > self._last)
            )
            self._in_a_row, self._last = 1 if is_first else self._in_a_row + 1, times[row]
            if self._in_a_row >= _MANY and self._falls and not self._cause:
                self._explain(records.where(row))
        texts = (records.spans.whole() if records.spans else records.as_json()).take(rows)
        return [
            Reject(line, _CAUSES[cause], text.encode())
            for line, cause, text in zip(
                records.lines[rows].tolist(), placed[rows].tolist(), texts.strings(), strict=True
            )
        ]

    def _explain(self, where: str) -> None:
        cause = "run newest first: reverse them"
        if self._falls < 0:
            cause = "start again, as if sorted by key: sort them by time"
        self._cause = f"the records {cause}, or raise --lateness to the time that they span"
        self._notify(f"{where}: {self._cause}")

    def finish(self, lateness: float) -> None:
        if late := self.late:
            self.late, records = 0, f"{late:,} late record{'s' * (late > 1)}"
            cause = self._cause or f"--lateness was {duration(lateness)}"
            self._notify(f"{records} fell in no bucket: {cause}")
