"""One run of a model over records: resolve its config, decode, score, and keep count."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import find_field
from onad_cli.core.results import Results
from onad_cli.engine.lookahead import Lookahead
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.census import Census
from onad_cli.fields.decoder import Decoder
from onad_cli.fields.resolve import missing_field
from onad_cli.fields.watch import FieldWatch, Notify
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.state.model import Model


class Scored(NamedTuple):
    records: Records
    results: Results


@dataclass(frozen=True)
class Purpose:
    frozen: bool = False
    features: bool = False
    """Give the transformed columns. The first records then wait until the config is resolved."""
    scores: bool = True


class Stream:
    def __init__(self, model: Model, notify: Notify, purpose: Purpose = Purpose()) -> None:
        if purpose.frozen and not model.pipeline:
            raise UsageError(
                "--frozen needs a trained model: make one with `onad fit --state FILE`"
            )
        self.model, self._notify, self._purpose = model, notify, purpose
        self.scored_count = 0
        self._drifts_to_name = 10
        self._waiting: list[Records] = []
        self._first_lines: list[int] = []
        self._latest: Records | None = None
        self._decoder: Decoder | None = None
        if model.pipeline:
            self._start(model.pipeline)

    def _start(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._watch = FieldWatch(self.model, self._notify)
        self._lookahead = Lookahead[Records](pipeline.lookahead)
        self._replayed: Records | None = None
        settings = self.model.config.input
        self._decoder = Decoder(settings, pipeline.columns, pipeline.uses_time, pipeline.uses_label)

    def prepare(self, records: Records) -> None:
        """Do ahead of `feed`, on any thread, what does not depend on earlier records."""
        if self._decoder and len(records):
            records.decoded = self._decoder.decode(records)

    def run(self, blocks: Iterable[Records]) -> Iterator[Scored]:
        for records in blocks:
            yield from self.feed(records)
        yield from self.finish()

    def feed(self, records: Records) -> Iterator[Scored]:
        """Results in input order. Only a stage that fills from later records delays any."""
        if self._decoder:
            yield from self._score(records)
            return
        wanted = WARM_UP - len(self.model.first_records)
        if len(records) > wanted:
            first, rest = records.split(wanted)
            yield from self.feed(first)
            yield from self.feed(rest)
            return
        self._take_first(records)
        self._waiting.append(records)
        if len(records) == wanted or (records.ends_input and self._purpose.features):
            yield from self._resolve()
        elif not self._purpose.features:
            if records.ends_input:
                self._rehearse()
            yield self._unscored(self._waiting.pop())

    def survey(self, blocks: Iterable[Records]) -> Census | None:
        """Read just the records that would resolve the config, and count what they hold."""
        for records in filter(len, blocks):
            self._take_first(records)
            if len(self.model.first_records) == WARM_UP:
                break
        return self._census()[0] if self._latest else None

    def resolve_ahead(self, blocks: Iterable[Records]) -> bool:
        """Resolve the config from records that others will score. False if there are none."""
        earlier = len(self.model.first_records)
        if not self.survey(blocks):
            return False
        census, first = self._census()
        self._adopt(census, first)
        self._learn_quietly(first.split(earlier)[0])
        return True

    def _take_first(self, records: Records) -> None:
        wanted = WARM_UP - len(self.model.first_records)
        records = records.split(wanted)[0] if len(records) > wanted else records
        self._latest = records if len(records) else self._latest
        self.model.first_records += records.flat()
        self._first_lines += records.lines.tolist()

    def finish(self, is_end: bool = True) -> Iterator[Scored]:
        """What was held back. `is_end` is False if a signal cut the input short."""
        if not self._decoder and self._purpose.features:
            yield from self._resolve()
        if self._decoder:
            yield from self._process(self._lookahead.flush())
            if is_end:
                self._watch.finish()
        elif is_end and self._latest and not self._latest.ends_input:
            self._rehearse()

    def _unscored(self, records: Records) -> Scored:
        self.model.counters["records"] += len(records)
        return Scored(records, Results.unscored(len(records)))

    def _census(self) -> tuple[Census, Records]:
        assert self._latest
        first = object_records(self.model.first_records, self._latest.origin.source)
        first.decimal = self._latest.decimal
        first.lines[len(first) - len(self._first_lines) :] = self._first_lines
        census = Census(self.model.config.input)
        census.add(first)
        census.has_fixed_fields = self._latest.has_fixed_fields
        return census, first

    def _rehearse(self) -> None:
        """The input ends before the config is resolved. Still, say what is wrong with it."""
        if not self._latest:
            return
        census, first = self._census()
        pipeline = self.model.build(census, self._purpose.scores)
        trial = Model(pipeline.config, self.model.given, other_fields=list(census.fields))
        watch = FieldWatch(trial, self._notify)
        watch.must_appear = set(pipeline.config.input.features)
        decoder = Decoder(trial.config.input, pipeline.columns, pipeline.uses_time, False)
        watch.check(first, decoder.decode(first))
        watch.finish()

    def _resolve(self) -> Iterator[Scored]:
        waiting, self._waiting = self._waiting, []
        if not self._latest:
            yield from map(self._unscored, waiting)
            return
        census, first = self._census()
        self._adopt(census, first)
        if self._purpose.features:
            for records in waiting:
                yield from self._score(records)
        else:
            self._learn_quietly(first)
            yield from map(self._unscored, waiting)

    def _adopt(self, census: Census, first: Records) -> None:
        pipeline = self.model.build(census, self._purpose.scores)
        self.model.adopt(pipeline, census)
        self._start(pipeline)
        settings = pipeline.config.input
        self._watch.must_appear = set(settings.features)
        if pipeline.uses_label and not find_field(str(settings.label), first.fields):
            raise missing_field(str(settings.label), "label", list(first.fields))
        for advice in pipeline.chain.advice():
            self._notify(advice)

    def _learn_quietly(self, first: Records) -> None:
        """The first records are all in their keys' warm-up, and have been passed on already."""
        self._replayed = first
        for _ in self._score(first):
            pass

    def _score(self, records: Records) -> Iterator[Scored]:
        assert self._decoder
        decoded = records.decoded or self._decoder.decode(records)
        records.decoded = None
        self._watch.check(records, decoded)
        yield from self._process(self._lookahead.push(records, decoded.batch))

    def _process(self, ready: Iterator[tuple[Records, Batch]]) -> Iterator[Scored]:
        step = self._pipeline.batch_rows
        for records, batch in ready:
            while len(records) > step:
                first, records = records.split(step)
                yield self._process_one(first, batch.take(slice(0, step)))
                batch = batch.take(slice(step, None))
            scored = self._process_one(records, batch)
            if not (self._replayed and records.origin is self._replayed.origin):
                yield scored

    def _process_one(self, records: Records, batch: Batch) -> Scored:
        pipeline, counters = self._pipeline, self.model.counters
        results = pipeline.process(batch, self._purpose.frozen, self._purpose.features)
        if not (self._replayed and records.origin is self._replayed.origin):
            counters["records"] += len(records)
        counters["missing_values"] += int(np.count_nonzero(np.isnan(batch.values)))
        self.scored_count += len(records) - int(np.count_nonzero(np.isnan(results.score)))
        if results.why:
            counters["anomalies"] += len(results.why)
            counters["alerts"] += int(results.alert.sum())
        if pipeline.config.drift:
            self._report_drift(records, results)
        if results.unknown_keys:
            message = "some records are not scored: the frozen model has not learned their key"
            self._watch.say_once("unknown keys", message)
        if evicted := pipeline.keys.take_evictions():
            counters["dropped_keys"] += evicted
            message = f"more than {len(pipeline.keys):,} keys: those longest unseen are dropped"
            self._watch.say_once("evictions", f"{message} (see limits.keys and limits.memory)")
        return Scored(records, results)

    def _report_drift(self, records: Records, results: Results) -> None:
        rows = np.flatnonzero(results.drift)
        self.model.counters["drifts"] += len(rows)
        for row in rows[: self._drifts_to_name].tolist():
            keys = [records.text(name)[row] for name in self.model.config.input.group_by]
            where = f"{records.origin.source}, line {records.lines[row]}"
            self._notify(f"{where}: drift detected" + f" for {','.join(keys)}" * bool(keys))
            self._drifts_to_name -= 1
