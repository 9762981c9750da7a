"""The loop of `onad run`. Its one rule: the state never gets ahead of the output."""

import os
import signal
import time
from dataclasses import dataclass, replace
from functools import partial

from onad_cli.commands.main import STOP_SIGNALS, stop_at_once
from onad_cli.commands.summary import Summary
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.files.journal import Appender, Journal, Sink
from onad_cli.formats.records import Records
from onad_cli.formats.registry import writer_for
from onad_cli.formats.writer import Style, Writer
from onad_cli.run.inputs import Intake
from onad_cli.run.loop import Purpose, Scored, Stream
from onad_cli.run.output import Outlet, natural_format
from onad_cli.state.model import Model
from onad_cli.state.store import Store


@dataclass(frozen=True)
class Plan:
    frozen: bool
    only: str | None
    prefix: str
    output: str | None
    output_format: str | None
    new_only: bool
    checkpoint_seconds: float
    checkpoint_records: float
    metrics: str | None


class Runner:
    def __init__(self, model: Model, store: Store | None, intake: Intake, plan: Plan) -> None:
        self._model, self._store, self._intake, self._plan = model, store, intake, plan
        self._say = intake.terminal.say
        self._stream = Stream(model, self._say, Purpose(frozen=plan.frozen))
        self._summary = Summary(model.counters)
        self._tracker = None
        if plan.new_only:
            from onad_cli.files.rotation import Tracker

            self._tracker = Tracker(
                intake.files, model.cursors, intake.settings.encoding, self._say
            )
        sink = intake.appender(plan.output) or Sink(1, "stdout")
        intake.terminal.shares_screen = sink.is_terminal
        if plan.output_format == "parquet" and (sink.first_bytes() or sink.is_terminal):
            raise UsageError("Parquet needs a new file: redirect stdout, or give -o an unused name")
        self._outlet = Outlet(sink)
        self._writer: Writer | None = None
        self._files = [file for file in (sink, intake.rejects) if isinstance(file, Appender)]
        self._journal = store and Journal(store.path, self._files, store.checksum, plan.new_only)
        self._saved_at = time.monotonic()
        self._unsaved = 0
        self.anomalies = 0

    def run(self) -> None:
        intake, stream = self._intake, self._stream
        self._catch_signals()
        intake.pace.on_idle = self._idle
        sources = self._tracker.sources() if self._tracker else None
        records_before = self._model.counters["records"]
        try:
            for records in intake.read(stream.prepare, sources):
                self._writer_for(records)
                for scored in stream.feed(records):
                    self._emit(scored)
                self._checkpoint_if_due()
            for scored in stream.finish(intake.is_whole):
                self._emit(scored)
        finally:
            self._outlet.flush()
        if self._writer:
            self._outlet.put(lambda writer=self._writer: [writer.close()], 0)  # type: ignore[misc]
        count = self._model.counters["records"] - records_before
        self._checkpoint(is_last=True, may_create=bool(count))
        intake.terminal.close()
        if count and not (stream.scored_count or self._store):
            warm_up = f"a key's first {WARM_UP} records are its warm-up; --state FILE keeps them"
            untrained = "the model has learned too few records of these keys"
            self._say(f"nothing was scored: {untrained if self._plan.frozen else warm_up}")
        if intake.terminal.is_watched:
            self._summary.print(time.monotonic() - intake.terminal.started)

    def _catch_signals(self) -> None:
        pace = self._intake.pace

        def stop(number: int, frame: object) -> None:
            if pace.stop_signal == number == signal.SIGINT:
                stop_at_once(number)
            pace.stop_signal = pace.stop_signal or number

        pace.wake, ring = os.pipe()
        os.set_blocking(ring, False)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, stop)

    def _writer_for(self, records: Records) -> None:
        """The first block with a format decides the output's."""
        if not self._writer and (len(records) or (records.format == "csv" and not self._tracker)):
            chosen = self._plan.output_format or natural_format(records)
            earlier, encoding = self._outlet.sink.first_bytes(), self._intake.settings.encoding
            style = Style(
                self._plan.prefix,
                bool(self._model.config.drift),
                earlier,
                self._say,
                self._outlet.sink.is_terminal,
            )
            if encoding and chosen == records.format:
                self._outlet.use_encoding(encoding)
                style = replace(style, earlier=earlier.decode(encoding, "replace").encode())
            self._writer = writer_for(chosen, style)
        if self._writer:
            self._writer.check_names(records)

    def _emit(self, scored: Scored) -> None:
        records, results = scored
        if bad := self._intake.report(records):
            self._model.counters["bad_records"] += bad
        if self._writer:
            rows = results.rows(self._plan.only)
            self._outlet.put(partial(self._writer.encode, records, results, rows), len(rows))
        if self._tracker:
            self._tracker.advance(records.position)
        self._unsaved += len(records) + bad
        self.anomalies += len(results.why)
        if results.why and self._intake.terminal.is_watched:
            self._summary.note(scored, self._model.config.input)

    def _idle(self) -> None:
        self._outlet.flush()
        self._checkpoint_if_due()

    def _checkpoint_if_due(self) -> None:
        is_time = time.monotonic() - self._saved_at >= self._plan.checkpoint_seconds
        if self._unsaved and (is_time or self._unsaved >= self._plan.checkpoint_records):
            self._checkpoint(is_last=False, may_create=True)

    def _checkpoint(self, is_last: bool, may_create: bool) -> None:
        self._outlet.flush()
        store = self._store
        if store and self._journal:
            for sink in {self._outlet.sink, *self._files}:
                sink.sync()
            if self._tracker:
                self._model.cursors = self._tracker.cursors(is_last and self._intake.is_whole)
            if may_create or store.checksum or self._tracker:
                store.save(self._model)
            (self._journal.close if is_last else self._journal.note)(store.checksum)
        if self._plan.metrics:
            from onad_cli.report.metrics import write_metrics

            write_metrics(self._plan.metrics, self._model)
        self._saved_at, self._unsaved = time.monotonic(), 0
