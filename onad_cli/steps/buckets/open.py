"""The buckets that are still open, and the keys that are expected."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np

from onad_cli.config.measures import COUNT, Measure
from onad_cli.config.settings import Config
from onad_cli.core.batch import BUCKET
from onad_cli.core.keys import Key, key_fields
from onad_cli.core.templates import KIND
from onad_cli.core.text import Text
from onad_cli.formats.registry import Format
from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.steps.buckets.clock import CELL, Timing, index_cells, new_clock, place_rows
from onad_cli.steps.buckets.intervals import Intervals
from onad_cli.steps.buckets.kinds import Counts, KindCounts
from onad_cli.steps.buckets.records import BucketRecords
from onad_cli.steps.buckets.roll import KNOWN, ROW, Call, call_roll
from onad_cli.steps.buckets.samples import SampleReader, Samples
from onad_cli.steps.buckets.summaries import (
    COUNTED,
    LEAST,
    MOST,
    SUM,
    Distinct,
    Percentiles,
    Totals,
)

NEVER = -(1 << 62)
# Peers may be thousands of clients that each come once.
_LEAST_PATIENCE, _LEAST_PATIENCE_OF_PEERS = 60, 1
_ROWS_A_BLOCK = 8192


class OpenBuckets:
    def __init__(self, config: Config, origin: Format) -> None:
        self.config, self.origin, self.reader = config, origin, SampleReader(config)
        self.intervals = Intervals.of(config.buckets.seconds, config.input.timezone)
        self.clock, self.known = new_clock(), np.zeros(0, KNOWN)
        self.next_interval = self.first_interval = NEVER
        self.names: dict[int, Key] = {}
        self.totals, measures = Totals(self.reader.width), config.buckets.measure
        self.percentiles = {m.field: Percentiles() for m in measures if m.quantile is not None}
        self.distinct = {name: Distinct() for name in self.reader.distinct}
        self.kinds = KindCounts()
        self.hold(np.zeros(0, CELL))

    @property
    def cells(self) -> Array:
        return self._cells[: self._used]

    def relabel(self, config: Config) -> None:
        """A label may be named, or changed, in any run. It always has the last of the totals."""
        self.config, self.reader = config, SampleReader(config)
        self.totals.array[:, -1] = 0.0

    def hold(self, cells: Array, room: int = 0) -> None:
        self._used, size = len(cells), 1 << (len(cells) + room).bit_length()
        self._cells, self._table = np.zeros(size, CELL), np.zeros(2 * size, np.int64)
        self._cells[: len(cells)] = cells
        if len(cells):
            index_cells(self.cells, self._table)

    def add(self, samples: Samples, kinds: Text | None, first: int, timing: Timing) -> Ints:
        """From row `first` on, until the stream goes back. Returns each row's bucket."""
        before, cells = self._used, np.empty(len(samples.times) - first, np.int64)
        if before + len(cells) > len(self._cells):
            self.hold(self.cells, len(cells))
        times, keys = self.intervals.on_scale(samples.times[first:]), samples.keys[first:]
        held = self._cells, before, self._table
        self._used, count = place_rows(self.clock, timing, *held, times, keys, cells)
        cells, rows = cells[:count], slice(first, first + count)
        if unnamed := set(self.cells["key"][before:].tolist()) - self.names.keys():
            self._name(samples, list(unnamed))
        self.totals.add(cells, samples.values[rows], self._used)
        for name, pool in self.percentiles.items():
            values = samples.values[rows, self.reader.numbers.index(name)]
            pool.add(cells[is_given := (cells >= 0) & ~np.isnan(values)], values[is_given])
        for hashes, own in zip(samples.hashes, self.distinct.values(), strict=True):
            own.add(cells[is_given := (cells >= 0) & (hashes[rows] > 0)], hashes[rows][is_given])
        if kinds is not None:
            self.kinds.add(cells, kinds.take(rows))
        return cells

    def _name(self, samples: Samples, keys: list[int]) -> None:
        rows = np.flatnonzero(np.isin(samples.keys, keys))
        own, first = np.unique(samples.keys[rows], return_index=True)
        parts = [part.take(rows[first]).strings() for part in samples.key_parts]
        self.names |= zip(own.tolist(), zip(*parts, strict=True) if parts else [()], strict=True)

    def forget(self, goes: Callable[[Key], bool]) -> None:
        """These keys are no longer expected, and their open buckets are dropped."""
        keys = [key for key, name in self.names.items() if goes(name)]
        self.known = self.known[~np.isin(self.known["key"], keys)]
        self.kinds.forget(keys)
        self._take(np.flatnonzero(np.isin(self.cells["key"], keys)))

    def _take(self, goes: Ints) -> tuple[Array, dict[str, Floats], dict[int, Counts]]:
        """Remove these buckets. Returns them, their measures, and the counts of their templates."""
        cells, stays = self.cells, np.delete(np.arange(self._used), goes)
        place = np.argsort(np.concatenate([goes, stays]))
        self.hold(cells[stays])
        values = self._measures(cells["count"][goes], goes, stays, place)
        return cells[goes], values, self.kinds.close(place, len(goes))

    def needed_names(self) -> dict[int, Key]:
        keys = np.union1d(self.cells["key"], self.known["key"]).tolist()
        return {key: self.names[key] for key in keys}

    def close(self, stop: int, is_whole: bool = True) -> Iterator[BucketRecords]:
        """All before interval `stop`. Unless they are `is_whole`, no key is missed in them."""
        if is_whole and (stray := self._stray_start()) < stop:
            yield from self.close(stray + 1, is_whole=False)
            self.first_interval = self.next_interval = NEVER
        cells = self.cells
        goes = np.flatnonzero(cells["interval"] < stop)
        if self.first_interval == NEVER:
            if not len(goes):
                return
            self.first_interval = self.next_interval = int(cells["interval"].min())
        closed, values, by_cell = self._take(
            goes[np.lexsort((cells["key"][goes], cells["interval"][goes]))]
        )
        patience = _LEAST_PATIENCE_OF_PEERS if self.config.buckets.peers else _LEAST_PATIENCE
        at, call = np.array([self.next_interval, 0]), Call(stop, is_whole, patience)
        while at[0] < stop:
            room = len(self.known) + len(closed) - at[1]
            known = np.zeros(room, KNOWN)
            spare = np.zeros(room, KNOWN)
            rows = np.zeros(room + _ROWS_A_BLOCK, ROW)
            known[: len(self.known)] = self.known
            size, count = call_roll(known, len(self.known), spare, closed, at, call, rows)
            self.known = known[:count].copy()
            if size:
                yield self._records(rows[:size], values, by_cell, is_whole)
        self.next_interval = max(stop, self.next_interval)
        if len(self.names) > 2 * (len(self.known) + self._used):
            self.names = self.needed_names()

    def _stray_start(self) -> int:
        """The interval of a first record that lies long before all others, as a wrong time does."""
        if self.first_interval == NEVER and self._used > 1:
            first, second = self.cells[np.argsort(self.cells["interval"])[:2]]
            if first["count"] == 1 and second["interval"] - first["interval"] > _LEAST_PATIENCE:
                return int(first["interval"])
        return -NEVER

    def expect_as(self, other: "OpenBuckets") -> None:
        """The keys and the templates that `other` knows."""
        self.known, self.names = other.known.copy(), other.needed_names()
        self.kinds.known, self.kinds.last_new = deepcopy((other.kinds.known, other.kinds.last_new))

    def _measures(self, counts: Ints, goes: Ints, stays: Ints, place: Ints) -> dict[str, Floats]:
        """Each has one more entry, for a bucket with no records."""
        totals, reader, found = self.totals.close(goes, stays), self.reader, dict[str, Floats]()
        measures = self.config.buckets.measure
        for name, pool in self.percentiles.items():
            own = {m: q for m in measures if (q := m.quantile) is not None and m.field == name}
            found |= zip(own, pool.quantiles(place, len(goes), list(own.values())).T, strict=True)
        found |= {
            f"distinct:{n}": pool.counts(place, len(goes)) for n, pool in self.distinct.items()
        }
        for at, test in enumerate(reader.tests, len(reader.numbers)):
            found[test] = totals[:, at, SUM] / (1 if test.counts else counts)
        for measure in (m for m in measures if m.reads_numbers and m not in found):
            found[measure] = _from_totals(measure, totals[:, reader.numbers.index(measure.field)])
        found[COUNT] = counts.astype(float)
        values = {
            m.column: np.append(found.get(m, counts), 0.0 if m.grows_with_count else np.nan)
            for m in measures
        }
        if label := self.config.input.label:
            values[label] = np.append(totals[:, -1, MOST], 0.0)
        return values

    def _records(
        self, rows: Array, values: dict[str, Floats], by_cell: dict[int, Counts], is_whole: bool
    ) -> BucketRecords:
        group_by = self.config.input.group_by
        hashes, codes = np.unique(rows["key"], return_inverse=True)
        keys = [self.names[key] for key in hashes.tolist()]
        order = np.lexsort(
            (np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[codes], rows["interval"])
        )
        rows, codes = rows[order], codes[order]
        measures, kinds = {name: own[rows["cell"]] for name, own in values.items()}, {}
        derived = {
            entry: Text.of(key[at] for key in keys).take(codes) for at, entry in enumerate(group_by)
        }
        if templates := self.config.buckets.templates:
            measures[templates.column], derived[KIND], counts = self.kinds.columns(rows, by_cell)
            kinds = {f"{COUNT}:{templates.field}={name}": own for name, own in counts.items()}
        fields, facts = [key_fields(group_by, key) for key in keys], np.zeros(len(rows), BUCKET)
        for name in BUCKET.names or ():
            facts[name] = rows[name]
        names = dict.fromkeys(name for own in fields for name in own)
        return BucketRecords(
            source="buckets",
            lines=np.zeros(len(rows), np.int64),
            derived=derived,
            origin=self.origin,
            starts=self.intervals.starts(rows["interval"]),
            keys={name: Text.of(own.get(name, "") for own in fields).take(codes) for name in names},
            measures=measures,
            label=self.config.input.label,
            kinds=kinds,
            facts=facts,
            is_partial=(rows["interval"] == self.first_interval) | (not is_whole),
        )


def _from_totals(measure: Measure, totals: Floats) -> Floats:
    if measure.function != "mean":
        return totals[:, {"sum": SUM, "min": LEAST, "max": MOST}[measure.function]]
    return totals[:, SUM] / np.where(totals[:, COUNTED] > 0, totals[:, COUNTED], np.nan)
