"""The step that closes buckets as time moves: with the records, and with the wall clock."""

import math
from collections.abc import Iterator

import numpy as np

from onad_cli.config.settings import Config
from onad_cli.core.templates import KIND
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Ints
from onad_cli.numerics.zones import settle_repeated_hour
from onad_cli.steps.buckets.clock import Timing, end_of, lag_of, lateness_of, new_clock
from onad_cli.steps.buckets.open import NEVER, OpenBuckets
from onad_cli.steps.buckets.samples import Samples

# An access log's lines are out of order by as long as a request takes.
_LATENESS_SECONDS, _LATENESS_INTERVALS = 60.0, 10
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
        newest, zone = self.held.clock["newest"][0], self.held.config.input.timezone
        settle_repeated_hour(samples.times, samples.repeated, zone, lambda: newest)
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
        clock = self.held.clock[0]
        now, heard_at = self.held.intervals.on_scale(np.array([now, heard_at]))
        if clock["lag_at"] != clock["newest"] and math.isfinite(heard_at - clock["newest"]):
            clock["lag"], clock["lag_at"] = lag_of(clock, self._timing, heard_at), clock["newest"]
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
        yield from self.close_due()
        if math.isfinite(time := end_of(self.held.clock[0], self._timing)):
            yield from self.held.close(int(time // self._timing.every))
        yield from self.held.close(-NEVER, is_whole=False)
        self.held.clock = new_clock()
        self.held.first_interval = self.held.next_interval = NEVER
