"""`--every` in a run: the first records resolve the config, and all then go into buckets."""

import math
from collections.abc import Iterator
from typing import Any

from onad_cli.core.errors import Notify, UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.formats.registry import Format
from onad_cli.run.first_records import FirstRecords, build_pipeline
from onad_cli.state.model import Model
from onad_cli.steps.buckets.clock import LATE
from onad_cli.steps.buckets.left_out import LeftOut
from onad_cli.steps.buckets.open import OpenBuckets
from onad_cli.steps.buckets.samples import Samples
from onad_cli.steps.buckets.step import Buckets
from onad_cli.steps.step import Step, Tick


class Bucketing(Step):
    """A run that is frozen, or only transforms, leaves the model's open buckets alone."""

    def __init__(self, model: Model, notify: Notify, frozen: bool, scores: bool) -> None:
        self._model, self._notify, self._scores = model, notify, scores
        self._is_apart = frozen or not scores
        self._first, self._left_out, self._said = FirstRecords(model), LeftOut(notify), set[str]()
        held = None if self._is_apart else model.buckets
        self._buckets = Buckets(held, model.config) if held else None
        self._heard_at: float | None = None
        self._has_records = False

    def prepare(self, records: Records) -> Samples | None:
        return self._buckets.held.reader.read(records) if self._buckets else None

    def feed(self, records: Records, prepared: Any = None) -> Iterator[Records]:
        if not len(records):
            return
        model, self._has_records = self._model, True
        model.counters.bucketed_records += len(records)
        if not model.pipeline:
            earlier = len(model.first_records)
            if earlier or not self._resolves_at_once(records):
                self._first.keep(records)
            if not (model.pipeline or self._first.has_enough):
                return
            yield from self._resolve(earlier) if not model.pipeline else ()
        yield from self._add(records, prepared)

    def _resolves_at_once(self, records: Records) -> bool:
        """With the measures named, a first record that has all the fields is enough."""
        model = self._model
        trial = self._model.trial()
        measures = self._model.config.buckets.measure
        (first := FirstRecords(trial)).keep(records.row(0))
        if not measures or {each.field for each in measures} - {"", *trial.first_records[0]}:
            return False
        try:
            census = first.census()[0]
            build_pipeline(trial, census, self._scores)
        except UsageError:
            return False
        build_pipeline(model, census, self._scores)
        return True

    def _resolve(self, passed_on: int) -> Iterator[Records]:
        census, first = self._first.census()
        build_pipeline(self._model, census, self._scores)
        for problem in self._open(census.format.default_output).held.reader.read(first).problems:
            if problem.is_ambiguous:
                raise UsageError(str(problem))
        if len(first := first.split(passed_on)[0]):
            yield from self._add(first)
            rest = object_records([], first.source)
            rest.rejects = first.rejects
            yield rest

    def _open(self, origin: Format) -> Buckets:
        if not self._buckets:
            self._buckets = Buckets(OpenBuckets(self._model.config, origin), self._model.config)
            if not self._is_apart:
                self._model.buckets = self._buckets.held
            elif self._model.buckets:
                self._buckets.held.expect_as(self._model.buckets)
        return self._buckets

    def _add(self, records: Records, samples: Samples | None = None) -> Iterator[Records]:
        buckets, counters = self._open(records.format.default_output), self._model.counters
        samples = samples or buckets.held.reader.read(records)
        for problem in samples.problems:
            counters.count_unread(problem.count, problem.is_ambiguous)
            if problem.field not in self._said:
                self._said.add(problem.field)
                self._notify(f"{problem}; such values count as missing")
        yield from buckets.feed(records, samples)
        if rejects := self._left_out.rejects(records, buckets.placed, samples.times):
            counters.late_records += int((buckets.placed == LATE).sum())
            records.rejects = sorted(records.rejects + rejects)

    def tick(self, tick: Tick) -> Iterator[Records]:
        if (
            self._buckets
            and self._heard_at is None
            and tick.heard_at is None
            and not self._has_records
        ):
            self._buckets.resume_at(tick.now)
            self._heard_at = math.nan
        if self._has_records:
            self._heard_at, self._has_records = tick.now, False
        heard_at = self._heard_at if tick.heard_at is None else tick.heard_at
        is_waiting = not self._model.pipeline and self._model.first_records
        if is_waiting and heard_at and tick.now - heard_at > self._model.config.buckets.seconds:
            yield from self._resolve(WARM_UP)
        if self._buckets and heard_at:
            yield from self._buckets.tick(tick.now, heard_at)

    def flush(self, is_last: bool) -> Iterator[Records]:
        if not self._model.pipeline and self._model.first_records:
            if is_last:
                yield from self._resolve(WARM_UP)
            elif self._first.is_first_run:
                build_pipeline(self._model.trial(), self._first.census()[0], self._scores)
        if self._buckets:
            self._left_out.finish(self._buckets.lateness)
            yield from self._buckets.flush() if is_last else self._buckets.close_due()
