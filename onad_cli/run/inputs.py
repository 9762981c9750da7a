"""A command's inputs as events: opened in turn, read at a pace that suits the model."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.limits import BATCH_BYTES, COLUMNS
from onad_cli.files.sink import Appender
from onad_cli.files.source import STDIN, Source
from onad_cli.formats.records import Records
from onad_cli.run.bad_records import BadRecords, shown
from onad_cli.run.events import Block, End, Event, Tick, records_in
from onad_cli.run.reader import Opened, Pace, Prepare, Reader

_FIRST_BATCH_BYTES = 1 << 17
_SMALLEST_BATCH_BYTES = 1 << 13
_WIDE_RECORD_BYTES = 1500
_BATCH_SECONDS = 0.25
# To score a megabyte. A light model gains too little from larger batches to spend memory on them.
_HEAVY_SECONDS = 0.01


class Progress(Protocol):
    def say(self, *messages: str) -> None: ...
    def begin(self, activity: str, total: int | None) -> None: ...
    def advance(self, done: int, records: int) -> None: ...


class Inputs:
    def __init__(self, files: Sequence[str] | None, settings: Input, progress: Progress) -> None:
        self.files = list(files or [STDIN])
        self.settings, self._progress = settings, progress
        self.pace = Pace(_FIRST_BATCH_BYTES)
        self.bad = BadRecords(progress.say, self.appender(settings.rejects), settings.strict)
        self._is_stopped = False

    def refuse_as_output(self, path: str | None) -> None:
        for name in self.files if path and Path(path).is_file() else ():
            is_there = name == STDIN or Path(name).exists()
            status = is_there and (os.fstat(0) if name == STDIN else Path(name).stat())
            if status and os.path.samestat(Path(path or "").stat(), status):
                raise UsageError(f"{path} is an input, so it cannot be written to")

    def appender(self, path: str | None) -> Appender | None:
        self.refuse_as_output(path)
        return None if path is None or path == STDIN else Appender(path)

    @property
    def is_whole(self) -> bool:
        """Whether the input was read to its end."""
        return not (self._is_stopped or self.pace.stop_signal)

    def check_files(self) -> list[Path]:
        paths = [Path(name) for name in self.files if name != STDIN]
        for path in paths:
            if not os.access(path, os.R_OK) or path.is_dir():
                try:
                    path.open("rb").close()
                except OSError as error:
                    raise OnadError(f"cannot read {path}: {error.strerror}") from None
        return paths

    def all_fields(self) -> Callable[[], tuple[str, ...]] | None:
        """For regular files, a way to find the fields of them all, in a pass of its own."""

        def find() -> tuple[str, ...]:
            fields = dict[str, None]()
            opened = (Opened(Source(n, self.settings.encoding)) for n in self.files)
            # The run itself will say what is wrong.
            with contextlib.suppress(OnadError):
                for records in Reader(opened, self.settings).records():
                    fields |= dict.fromkeys(records.fields if len(fields) < COLUMNS else ())
            return tuple(fields)

        return find if all(name != STDIN and Path(name).is_file() for name in self.files) else None

    def _open_files(self) -> tuple[Iterator[Opened], int | None]:
        """The inputs, each opened when its turn comes, and their size if they all have one."""
        paths = self.check_files()
        if STDIN in self.files and os.isatty(0):
            self._progress.say("waiting for records on stdin (Ctrl-D ends); or name a file")
        is_sized = len(paths) == len(self.files) and all(path.is_file() for path in paths)
        size = sum(path.stat().st_size for path in paths) if is_sized else None
        return (
            Opened(Source(name, self.settings.encoding), is_last=number == len(self.files))
            for number, name in enumerate(self.files, 1)
        ), size

    def events(
        self, prepare: Prepare | None = None, sources: Iterable[Source | Tick] | None = None
    ) -> Iterator[Event]:
        """For a loop that has `self.bad` among its consumers. `sources` replace the files."""
        given = (each if isinstance(each, Tick) else Opened(each) for each in sources or ())
        opened, size = self._open_files() if sources is None else (given, None)
        reader = Reader(opened, self.settings, prepare, self.pace)
        self._progress.begin("reading", size)
        for event in reader:
            if isinstance(event, Block) and event.records.notes:
                self._progress.say(*event.records.notes)
            if not isinstance(event, Block):
                yield event
            elif self.settings.strict and event.records.rejects:
                self._is_stopped = True
                yield Block(event.records.until_first_reject())
                break
            else:
                started = time.monotonic()
                yield event
                self._adjust(time.monotonic() - started, len(event.records))
                self._progress.advance(reader.bytes_read, len(event.records))
        if reader.cut_short:
            self._progress.say(f"stopped inside a record: {shown(reader.cut_short)}")
        yield End(self.is_whole, is_stop=not self.is_whole)

    def reported_events(self, prepare: Prepare | None = None) -> Iterator[Event]:
        """For commands that keep no place in their input: bad records are dealt with as read."""
        for event in self.events(prepare):
            if isinstance(event, Block):
                self.bad.report(event.records.source, event.records.rejects)
            yield event

    def records(self) -> Iterator[Records]:
        return records_in(self.reported_events())

    def _adjust(self, seconds: float, rows: int) -> None:
        """Slow stages get smaller batches, so that a signal is answered promptly."""
        # Each column and each stage costs a few calls a batch, which few rows would not pay for.
        is_wide = rows * _WIDE_RECORD_BYTES < self.pace.batch_bytes
        is_heavy = is_wide or seconds * BATCH_BYTES > _HEAVY_SECONDS * self.pace.batch_bytes
        if seconds > _BATCH_SECONDS:
            self.pace.batch_bytes = max(self.pace.batch_bytes // 2, _SMALLEST_BATCH_BYTES)
        elif seconds < _BATCH_SECONDS / 3:
            self.pace.batch_bytes = min(
                self.pace.batch_bytes * 2, BATCH_BYTES * (4 if is_heavy else 2)
            )
