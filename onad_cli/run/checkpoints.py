"""Saving the model as a run goes. The one rule: the state never gets ahead of the output."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from onad_cli.files.journal import Appender, Journal, Sink
from onad_cli.run.events import Consumer, Scored
from onad_cli.run.output import Output
from onad_cli.state.model import Model
from onad_cli.state.store import Store

if TYPE_CHECKING:
    from onad_cli.files.rotation import Tracker


class Interval(NamedTuple):
    seconds: float
    records: float


class Checkpoints(Consumer):
    """It must be the last consumer. `after_each` is called also where there is no store."""

    def __init__(
        self,
        model: Model,
        store: Store | None,
        output: Output,
        rejects: Sink | None,
        tracker: "Tracker | None",
        every: Interval,
        after_each: Callable[[], None],
    ) -> None:
        self._model, self._store, self._output, self._tracker = model, store, output, tracker
        self._every, self._after_each = every, after_each
        self._sinks = [sink for sink in (output.sink, rejects) if sink]
        files = [sink for sink in self._sinks if isinstance(sink, Appender)]
        self._journal = store and Journal(store.path, files, store.checksum, bool(tracker))
        self._saved_at = time.monotonic()
        self._unsaved = 0
        self._has_records = False

    def take(self, scored: Scored) -> None:
        records = scored.records
        if self._tracker and records.spans:
            self._tracker.advance(records.spans.position)
        self._unsaved += len(records) + len(records.rejects)
        self._has_records |= bool(len(records))

    def pause(self, is_idle: bool) -> None:
        is_time = time.monotonic() - self._saved_at >= self._every.seconds
        if self._unsaved and (is_time or self._unsaved >= self._every.records):
            self._save(is_last=False, is_whole=False)

    def close(self, is_whole: bool) -> None:
        self._save(is_last=True, is_whole=is_whole)

    def _save(self, is_last: bool, is_whole: bool) -> None:
        self._output.flush()
        store = self._store
        if store and self._journal:
            for sink in self._sinks:
                sink.sync()
            if self._tracker:
                self._model.cursors = self._tracker.cursors(is_whole)
            if self._has_records or not is_last or store.checksum or self._tracker:
                store.save(self._model)
            (self._journal.close if is_last else self._journal.note)(store.checksum)
        self._after_each()
        self._saved_at, self._unsaved = time.monotonic(), 0
