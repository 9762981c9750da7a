"""Scoring blocks of records with a resolved model, and keeping count."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from onad_cli.alerting.incidents import TimesOf
from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify
from onad_cli.core.keys import key_name
from onad_cli.core.results import Results
from onad_cli.core.wanted import Wanted
from onad_cli.fields.decoder import Decoded, Decoder
from onad_cli.fields.roles import times_at
from onad_cli.formats.records import Records
from onad_cli.run.events import Scored
from onad_cli.run.field_watch import FieldWatch
from onad_cli.run.late_fields import LateFields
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
        self._late = None if wanted.features else LateFields.of(model, frozen, self.watch.say_once)
        self._has_times = needs_times(model)
        self._decoder = Decoder(
            model.config.input,
            model.pipeline.columns,
            model.other_fields,
            self._has_times,
            model.pipeline.uses_label,
        )
        self._refused = 0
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
        if self._late and len(records):
            self._late.separate(records, decoded)
        self.watch.check(records, decoded)
        if self._mute:
            self._mute.apply(decoded.batch)
        return decoded.batch

    def finish(self, is_whole: bool) -> Iterator[Scored]:
        yield from self._process(self._lookahead.flush())
        if refused := self._refused:
            self._refused = 0
            self._notify(f"{refused:,} records went unscored: there was no room for their keys")
        if is_whole:
            self.watch.finish()

    def _process(self, ready: Iterator[Pair]) -> Iterator[Scored]:
        for records, batch in _at_most(self._pipeline.batch_rows, ready):
            times_of: TimesOf = batch.time.take
            if records is not None and not self._has_times:
                times_of = partial(times_at, records, self._model.config.input)
            if self._model.late:
                self._model.share_budget()
            results = self._pipeline.process(batch, self._frozen, self._wanted, times_of)
            if self._late:
                self._late.score(batch, times_of, results)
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
        counters, all_keys = self._model.counters, [each.keys for each in self._model.pipelines]
        values = batch.values[~batch.late.is_guest] if batch.late else batch.values
        counters.missing_values += int(np.count_nonzero(np.isnan(values)))
        if self._mute:
            counters.muted_records += len(batch) - int(batch.learn.sum())
        if results.why:
            counters.anomalies += int((results.anomaly & batch.learn).sum())
            counters.alerts += int(results.alert.sum())
        if results.unknown_keys:
            message = "some records are not scored: the frozen model has not learned their key"
            self.watch.say_once("unknown keys", message)
        dropped, refused = map(sum, zip(*(keys.take_losses() for keys in all_keys), strict=True))
        counters.dropped_keys += dropped
        counters.unscored_records += refused
        self._refused += refused
        if dropped or refused:
            message = (
                f"more than {sum(map(len, all_keys)):,} keys: new ones get the places of idle ones"
            )
            self.watch.say_once("full", f"{message} (see limits.keys and limits.memory)")

    def _report_drift(self, records: Records, batch: Batch, results: Results) -> None:
        rows = np.flatnonzero(results.drift)
        self._model.counters.drifts += len(rows)
        for row in rows[: self._drifts_to_name].tolist():
            key = key_name(self._model.config.input.group_by, [part[row] for part in batch.keys])
            whose = f" for {key}" if key else ""
            self._notify(f"{records.where(row)}: drift detected{whose}")
            self._drifts_to_name -= 1


def needs_times(model: Model) -> bool:
    """Under `auto`, a late number may need them though no column does."""
    is_auto = model.request.merged().detector.name == "auto"
    return bool(model.config.input.mute or is_auto or any(p.uses_time for p in model.pipelines))


def _at_most(rows: int, pairs: Iterator[Pair]) -> Iterator[Pair]:
    for pair in pairs:
        while len(pair[1]) > rows:
            first, pair = split_pair(pair, rows)
            yield first
        yield pair
