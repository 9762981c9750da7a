"""The step that closes buckets as time moves: with the records, and with the wall clock."""

import math
from collections.abc import Iterator

import numpy as np

from onad_cli.config.settings import Config
from onad_cli.core.templates import KIND
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Ints
from onad_cli.steps.buckets.clock import Timing, lateness_of, new_clock
from onad_cli.steps.buckets.open import NEVER, OpenBuckets
from onad_cli.steps.buckets.samples import Samples

# An access log's lines are out of order by as long as a request takes.
_LATENESS_SECONDS, _LATENESS_INTERVALS = 60.0, 10
# A stream keeps up if its records come within this long, as shippers and cron jobs pass them on.
_LONGEST_LAG_SECONDS = 300.0
# A last record that has leapt ahead by more intervals than this is taken to have a wrong time.
_LONGEST_LAST_LEAP = 60
# Closing costs as much as there are open buckets, so it waits until this share of them is due.
_SHARE_DUE = 0.25


class Buckets:
    def __init__(self, held: OpenBuckets, config: Config) -> None:
        self.held, every, lateness = held, config.buckets.seconds, config.buckets.lateness
        usual = min(_LATENESS_SECONDS, _LATENESS_INTERVALS * every)
        self._timing = Timing(every, lateness.scaled if lateness else usual, lateness is None)
        self._counts_kinds = bool(config.buckets.templates)
        self.placed: Ints = np.zeros(0, np.int64)
        """For the last block: each row's bucket, or why it has none."""

    @property
    def lateness(self) -> float:
        return lateness_of(self.held.clock[0], self._timing)

    def feed(self, records: Records, samples: Samples) -> Iterator[Records]:
        kinds = (records.derived.get(KIND) or records.text(KIND)) if self._counts_kinds else None
        self.placed = self.held.add(samples, kinds, 0, self._timing)
        while len(self.placed) < len(records):
            yield from self.flush()
            more = self.held.add(samples, kinds, len(self.placed), self._timing)
            self.placed = np.append(self.placed, more)
        is_due = self.held.cells["interval"] < self.held.clock["first_open"][0]
        if is_due.sum() >= _SHARE_DUE * len(is_due):
            yield from self.close_due()

    def close_due(self) -> Iterator[Records]:
        if (stop := self.held.clock["first_open"][0]) > self.held.next_interval:
            yield from self.held.close(int(stop))

    def tick(self, now: float, heard_at: float) -> Iterator[Records]:
        """The last record came at `heard_at`. If it was new then, time has moved on since."""
        clock, (now, heard_at) = (
            self.held.clock[0],
            self.held.intervals.on_scale(np.array([now, heard_at])),
        )
        if clock["lag_at"] != clock["newest"] and math.isfinite(lag := heard_at - clock["newest"]):
            keeps_up = abs(lag) <= _LONGEST_LAG_SECONDS + self._timing.every + self.lateness
            clock["lag_at"] = clock["newest"]
            # One wrong time says nothing about the stream.
            lag, is_near = (lag, True) if keeps_up else (heard_at - clock["time"], False)
            clock["lag"] = lag if is_near or abs(lag) <= _LONGEST_LAG_SECONDS else math.nan
        if math.isfinite(time := now - clock["lag"] - self.lateness):
            clock["first_open"] = max(clock["first_open"], time // self._timing.every)
        return self.close_due()

    def resume_at(self, now: float) -> None:
        """A live pipe starts again. Nobody was listening meanwhile, so that was no silence."""
        clock, (now,) = self.held.clock[0], self.held.intervals.on_scale(np.array([now]))
        if clock["lag_at"] == clock["newest"]:
            reached = max(clock["newest"], clock["first_open"] * self._timing.every)
            clock["lag"] = max(clock["lag"], now - reached)

    def flush(self) -> Iterator[Records]:
        """Close them all. The stream may then start again, at any time."""
        held, every = self.held, self._timing.every
        time, newest = held.clock[["time", "newest"]][0].tolist()
        if newest - time <= _LONGEST_LAST_LEAP * every or time == -math.inf:
            time = max(time, newest)
        yield from self.close_due()
        if math.isfinite(time):
            yield from held.close(int(time // every))
        yield from held.close(-NEVER, is_whole=False)
        held.clock, held.next_interval = new_clock(), NEVER
        held.expect_nobody()
