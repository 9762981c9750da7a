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
from onad_cli.fields.decoder import Decoded
from onad_cli.fields.roles import times_at
from onad_cli.formats.records import Records
from onad_cli.run.events import Scored
from onad_cli.run.intake import Intake
from onad_cli.run.lookahead import Lookahead, Pair, split_pair
from onad_cli.state.model import Model

_MOST_DRIFTS_NAMED = 10


class BlockScorer:
    def __init__(
        self, model: Model, notify: Notify, frozen: bool, wanted: Wanted, is_new: bool = False
    ) -> None:
        assert model.pipeline
        self._model, self._pipeline, self._notify = model, model.pipeline, notify
        self._frozen, self._wanted = frozen, wanted
        labels, late = model.pipeline.uses_label, not wanted.features
        self._intake = Intake(model, notify, is_new=is_new, frozen=frozen, labels=labels, late=late)
        self.watch, self.decode = self._intake.watch, self._intake.decode
        self._lookahead = Lookahead(model.pipeline.lookahead)
        self._refused = 0
        self._drifts_to_name = _MOST_DRIFTS_NAMED

    def score(self, records: Records, decoded: Decoded | None = None) -> Iterator[Scored]:
        """Results in input order. Only a stage that fills from later records delays any."""
        return self._process(self._lookahead.push(records, self.checked(records, decoded)))

    def learn(self, records: Records) -> None:
        """Take in records that have been passed on and counted already."""
        for _ in self._process(self._lookahead.push(None, self.checked(records))):
            pass

    def checked(self, records: Records, decoded: Decoded | None = None) -> Batch:
        return self._intake.batch_of(records, decoded or self.decode(records))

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
            if records is not None and not self._intake.has_times:
                times_of = partial(times_at, records, self._model.config.input)
            if self._model.late:
                self._model.share_budget()
            results = self._pipeline.process(batch, self._frozen, self._wanted, times_of)
            if self._intake.late:
                self._intake.late.score(batch, times_of, results)
            if len(batch) and self._model.config.input.time:
                self._model.last_time.note(times_of, len(batch))
            self._count(batch, results)
            if records is not None:
                self._model.counters.records += len(records)
                if self._pipeline.config.drift:
                    self._report_drift(records, batch, results)
                yield Scored(records, results)

    def _count(self, batch: Batch, results: Results) -> None:
        counters = self._model.counters
        values = batch.values[~batch.late.is_guest] if batch.late else batch.values
        counters.missing_values += int(np.count_nonzero(np.isnan(values)))
        if self._model.config.input.mute:
            results.muted = ~batch.learn
            counters.muted_records += int(results.muted.sum())
        if results.why:
            counters.anomalies += int((results.anomaly & batch.learn).sum())
            counters.alerts += int(results.alert.sum())
        if results.unknown_keys:
            message = "some records are not scored: the frozen model has not learned their key"
            self.watch.say_once("unknown keys", message)
        if not (all_keys := [each.keys for each in self._model.pipelines if each.keys.grouped]):
            return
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


def _at_most(rows: int, pairs: Iterator[Pair]) -> Iterator[Pair]:
    for pair in pairs:
        while len(pair[1]) > rows:
            first, pair = split_pair(pair, rows)
            yield first
        yield pair
