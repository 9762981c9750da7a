"""Scoring blocks of records with a resolved model, and keeping count."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from onad_cli.alerting.incidents import TimesOf
from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify
from onad_cli.core.results import Results
from onad_cli.core.wanted import Wanted
from onad_cli.fields.decoder import Decoded, Decoder
from onad_cli.fields.roles import times_at
from onad_cli.formats.records import Records
from onad_cli.run.events import Scored
from onad_cli.run.field_watch import FieldWatch
from onad_cli.run.lookahead import Lookahead, Pair, split_pair
from onad_cli.run.mute import mute_of
from onad_cli.state.model import Model

_MOST_DRIFTS_NAMED = 10


class BlockScorer:
    def __init__(
        self, model: Model, notify: Notify, frozen: bool, wanted: Wanted, is_new: bool = False
    ) -> None:
        assert model.pipeline
        self._model, self._pipeline, self._notify = model, model.pipeline, notify
        self._frozen, self._wanted = frozen, wanted
        self.watch = FieldWatch(model, notify, is_new, frozen)
        self._lookahead = Lookahead(model.pipeline.lookahead)
        self._mute = mute_of(model.config.input, notify)
        self._has_times = model.pipeline.uses_time or bool(self._mute)
        self._decoder = Decoder(
            model.config.input,
            model.pipeline.columns,
            model.other_fields,
            self._has_times,
            model.pipeline.uses_label,
        )
        self._drifts_to_name = _MOST_DRIFTS_NAMED

    def decode(self, records: Records) -> Decoded:
        return self._decoder.decode(records)

    def score(self, records: Records, decoded: Decoded | None = None) -> Iterator[Scored]:
        """Results in input order. Only a stage that fills from later records delays any."""
        return self._process(self._lookahead.push(records, self._checked(records, decoded)))

    def learn(self, records: Records) -> None:
        """Take in records that have been passed on and counted already."""
        for _ in self._process(self._lookahead.push(None, self._checked(records))):
            pass

    def _checked(self, records: Records, decoded: Decoded | None = None) -> Batch:
        decoded = decoded or self.decode(records)
        self.watch.check(records, decoded)
        if self._mute:
            self._mute.apply(decoded.batch)
        return decoded.batch

    def finish(self, is_whole: bool) -> Iterator[Scored]:
        yield from self._process(self._lookahead.flush())
        if is_whole:
            self.watch.finish()

    def _process(self, ready: Iterator[Pair]) -> Iterator[Scored]:
        for records, batch in _at_most(self._pipeline.batch_rows, ready):
            times_of: TimesOf = batch.time.take
            if records is not None and not self._has_times:
                times_of = partial(times_at, records, self._model.config.input)
            results = self._pipeline.process(batch, self._frozen, self._wanted, times_of)
            self._note_last_time(times_of, len(batch))
            self._count(batch, results)
            if records is not None:
                self._model.counters.records += len(records)
                if self._pipeline.config.drift:
                    self._report_drift(records, batch, results)
                yield Scored(records, results)

    def _note_last_time(self, times_of: TimesOf, count: int) -> None:
        if not (count and self._model.config.input.time):
            return
        for first in (count - 1, 0):
            times = times_of(np.arange(first, count))
            if len(times := times[np.isfinite(times)]):
                self._model.last_time = float(times[-1])
                return

    def _count(self, batch: Batch, results: Results) -> None:
        counters, keys = self._model.counters, self._pipeline.keys
        counters.missing_values += int(np.count_nonzero(np.isnan(batch.values)))
        if self._mute:
            counters.muted_records += len(batch) - int(batch.learn.sum())
        if results.why:
            counters.anomalies += int((results.anomaly & batch.learn).sum())
            counters.alerts += int(results.alert.sum())
        if results.unknown_keys:
            message = "some records are not scored: the frozen model has not learned their key"
            self.watch.say_once("unknown keys", message)
        if evicted := keys.take_evictions():
            counters.dropped_keys += evicted
            message = f"more than {len(keys):,} keys: those longest unseen are dropped"
            self.watch.say_once("evictions", f"{message} (see limits.keys and limits.memory)")

    def _report_drift(self, records: Records, batch: Batch, results: Results) -> None:
        rows = np.flatnonzero(results.drift)
        self._model.counters.drifts += len(rows)
        for row in rows[: self._drifts_to_name].tolist():
            keys = [key[row] for key in batch.keys]
            whose = f" for {','.join(keys)}" if keys else ""
            self._notify(f"{records.where(row)}: drift detected{whose}")
            self._drifts_to_name -= 1


def _at_most(rows: int, pairs: Iterator[Pair]) -> Iterator[Pair]:
    for pair in pairs:
        while len(pair[1]) > rows:
            first, pair = split_pair(pair, rows)
            yield first
        yield pair
