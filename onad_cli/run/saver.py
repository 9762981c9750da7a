"""Saving a model so that the state never gets ahead of the output, and recovering from a kill."""

import os
import threading
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from onad_cli.core.errors import Notify
from onad_cli.files.journal import Entry, Journal, Look
from onad_cli.files.own_files import OwnFiles
from onad_cli.files.sink import Appender, Sink
from onad_cli.files.source import Source
from onad_cli.run.events import Scored, Tick
from onad_cli.run.output import Output
from onad_cli.state.model import Model
from onad_cli.state.store import Store

if TYPE_CHECKING:
    from onad_cli.files.tracker import Tracker

# A smaller one is saved in some tens of milliseconds.
_LARGE_MODEL_BYTES = 16 << 20


class Saver:
    """The state, its journal and its cursors, kept in step with the files that a run writes."""

    def __init__(
        self, model: Model, store: Store, output: Output, rejects: Sink | None, notify: Notify
    ) -> None:
        self._model, self._store, self._output, self._notify = model, store, output, notify
        self._sinks = [sink for sink in (output.sink, rejects) if sink]
        self._files = [s for s in self._sinks if isinstance(s, Appender) and s.is_file]
        self._journal, self._lock = Journal(store.path), threading.Lock()
        self._left = self._journal.read(self._model.counters.progress, store.checksum)
        self._entry = Entry(self._model.counters.progress)
        self._tracker: Tracker | None = None
        self._at_start = self._model.counters.progress[0]
        self._saving: tuple[int, int] | None = None
        """The progress of a model that is being saved in the background."""
        self._missing: list[Appender] = []
        for file in self._files:
            file.on_mark = self._write_journal
            if marks := self._left.marks.get(os.path.realpath(file.path)):
                self._missing += [file] * (not file.recover(marks, output.ending))

    def follow(self, names: list[str], ours: OwnFiles) -> Iterator[Source | Tick]:
        """What is new in these logs."""
        from onad_cli.files.tracker import Tracker

        cursors = self._model.cursors if self._left.cursors is None else self._left.cursors
        encoding = self._model.config.input.encoding
        tracker = Tracker(names, cursors, self._left.plan, encoding, ours, self._notify)
        self._tracker = tracker
        looks = [*self._left.looks, tracker.look()] if self._model.config.buckets.every else []
        plan = tracker.cursors(False), tracker.plan, looks
        self._entry = Entry(self._model.counters.progress, {}, *plan)

        def warning(what: str, where: str) -> str:
            return what + f"; records of {tracker.starts()} may now be {where}" * bool(tracker.plan)

        ours_now = {os.path.realpath(file.path) for file in self._files}
        others = [
            path for path, marks in self._left.marks.items() if marks and path not in ours_now
        ]
        for name in (*(file.name for file in self._missing), *others):
            gone = f"a killed run wrote to {name}, where this one does not find it"
            self._notify(warning(gone, "in both"))
        for file in self._files:
            kept = f"{file.name} keeps lines of a killed run that this one does not repeat"
            file.on_mismatch = partial(self._notify, warning(kept, "there twice"))
        if tracker.has_news:
            self._write_journal()
        return (
            Tick(*each[:2]) if isinstance(each, Look) else each for each in tracker.sources(looks)
        )

    def _write_journal(self) -> None:
        """The output and the rejects are written on different threads."""
        with self._lock:
            marks = {os.path.realpath(file.path): list(file.marks) for file in self._files}
            self._journal.write(replace(self._entry, marks=marks))

    def take(self, scored: Scored) -> None:
        if self._tracker and scored.records.spans:
            self._tracker.advance(scored.records.spans.position)

    @property
    def _is_catching_up(self) -> bool:
        """A state saved now would not know of the killed run's output that is yet to recur."""
        return bool(self._tracker) and any(file.is_catching_up for file in self._files)

    def save_midway(self) -> None:
        if self._output.ending or self._is_catching_up:
            return
        # Under --new-only nobody waits, and the state must match the journal's plan exactly.
        if self._tracker or self._model.size < _LARGE_MODEL_BYTES:
            self._save(is_whole=False)
        else:
            self._sync()
            self._store.begin_save(self._model)
            self._saving = self._saving or self._model.counters.progress

    def look_after_background(self) -> None:
        if self._saving and self._store.finish_save(self._model):
            self._output.flush()
            self._note_saved(self._saving)

    def save_last(self, is_whole: bool) -> None:
        if not is_whole and self._is_catching_up:
            return
        if (
            self._model.counters.progress[0] > self._at_start
            or self._store.checksum
            or self._tracker
        ):
            self._save(is_whole)
        self._journal.remove()

    def _sync(self) -> None:
        for file in self._files:
            file.stop_matching()
        for sink in self._sinks:
            sink.sync()

    def _save(self, is_whole: bool) -> None:
        self._sync()
        if self._tracker:
            self._model.cursors = self._tracker.cursors(is_whole)
        self._store.save(self._model)
        self._note_saved(self._model.counters.progress)

    def _note_saved(self, progress: tuple[int, int]) -> None:
        for file in self._files:
            file.forget_marks()
        self._entry, self._saving = replace(self._entry, progress=progress, cursors=None), None
