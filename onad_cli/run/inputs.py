"""What every command that reads records does: open files, show progress, deal with bad records."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from onad_cli.commands.terminal import Terminal
from onad_cli.config.load import Request
from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.limits import BATCH_BYTES
from onad_cli.files.journal import Appender
from onad_cli.files.source import STDIN, Source
from onad_cli.formats.records import Records, Reject
from onad_cli.run.reader import Pace, Reader
from onad_cli.state.model import Model
from onad_cli.state.store import Store, read_model

BAD_RECORDS = 65
_FIRST_BATCH_BYTES = 1 << 17
_SMALLEST_BATCH_BYTES = 1 << 13
_WIDE_RECORD_BYTES = 1500
_BATCH_SECONDS = 0.25
_MOST_BYTES_SHOWN = 1 << 20


def read_only_model(state: str | None, request: Request) -> Model:
    """A saved model, which is neither locked nor written, or a new one."""
    if state is None:
        return Model.new(request)
    model = read_model(state)
    model.accept(request)
    return model


def open_model(
    stack: ExitStack, state: str | None, request: Request, frozen: bool, wait: float
) -> tuple[Model, Store | None]:
    """The model and, if it is to learn and be saved, its store, locked while `stack` is open."""
    if frozen or not state:
        return read_only_model(state, request), None
    store = stack.enter_context(Store(state, wait))
    if model := store.load():
        model.accept(request)
    return model or Model.new(request), store


class Intake:
    def __init__(self, files: Sequence[str] | None, settings: Input, quiet: bool) -> None:
        self.files = list(files or [STDIN])
        self.settings = settings
        self.terminal = Terminal(quiet)
        self.pace = Pace(_FIRST_BATCH_BYTES)
        self.bad_records = 0
        self.rejects: Appender | None = None
        self._is_stopped = False

    def __enter__(self) -> Self:
        self.rejects = self.appender(self.settings.rejects)
        return self

    def __exit__(self, *exception: object) -> None:
        self.terminal.close()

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
    def status(self) -> int:
        is_fine = not self.bad_records or (self.rejects and not self.settings.strict)
        return 0 if is_fine else BAD_RECORDS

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

    def _open_files(self) -> tuple[Iterator[Source], int | None]:
        """The inputs, each opened when its turn comes, and their size if they all have one."""
        paths = self.check_files()
        if STDIN in self.files and os.isatty(0):
            self.terminal.say("waiting for records on stdin (Ctrl-D ends); or name a file")
        is_sized = len(paths) == len(self.files) and all(path.is_file() for path in paths)
        size = sum(path.stat().st_size for path in paths) if is_sized else None
        return (Source(name, self.settings.encoding) for name in self.files), size

    def read(
        self,
        prepare: Callable[[Records], None] = lambda records: None,
        sources: Sequence[Source] | None = None,
    ) -> Iterator[Records]:
        """Blocks of records. Pass each to `report` once it is dealt with."""
        opened, size = self._open_files() if sources is None else (iter(sources), None)
        count = len(self.files if sources is None else sources)
        reader = Reader(opened, count, self.settings, prepare, self.pace)
        self.terminal.begin("reading", size)
        for records in reader:
            if self.settings.strict and records.rejects:
                self._is_stopped = True
                yield records.until_first_reject()
                return
            started = time.monotonic()
            yield records
            self._adjust(time.monotonic() - started, len(records))
            self.terminal.advance(reader.bytes_read, len(records))
        if reader.cut_short:
            self.terminal.say(f"stopped inside a record: {_shown(reader.cut_short)}")

    def each(self, prepare: Callable[[Records], None] = lambda records: None) -> Iterator[Records]:
        """`read` and `report` in one, for commands that keep no place in their input."""
        for records in self.read(prepare):
            self.report(records)
            yield records

    def _adjust(self, seconds: float, rows: int) -> None:
        """Slow stages get smaller batches, so that a signal is answered promptly."""
        # Each column costs a few calls a batch, which few rows would not pay for.
        is_wide = rows * _WIDE_RECORD_BYTES < self.pace.batch_bytes
        if seconds > _BATCH_SECONDS:
            self.pace.batch_bytes = max(self.pace.batch_bytes // 2, _SMALLEST_BATCH_BYTES)
        elif seconds < _BATCH_SECONDS / 3:
            self.pace.batch_bytes = min(
                self.pace.batch_bytes * 2, BATCH_BYTES * (4 if is_wide else 1)
            )

    def report(self, records: Records) -> int:
        """Attribution for the block's bad records, and return how many there are."""
        return self.report_rejects(records.origin.source, records.rejects) if records.rejects else 0

    def report_rejects(self, source: str, rejects: list[Reject]) -> int:
        named = [reject for reject in rejects if reject.cause]
        self.bad_records += len(named)
        if self.rejects:
            self.rejects.write(b"".join(map(_as_line, rejects)))
        if not self.rejects or self.settings.strict:
            self.terminal.say(
                *(f"{source}, line {n}: {why}: {_shown(data)}" for n, why, data in named)
            )
        return len(named)


def _as_line(reject: Reject) -> bytes:
    is_piece = not reject.cause or len(reject.data) > _MOST_BYTES_SHOWN
    return reject.data if is_piece or reject.data.endswith((b"\n", b"\r")) else reject.data + b"\n"


def _shown(data: bytes) -> str:
    if len(data) > _MOST_BYTES_SHOWN:
        return _shown(data[:200]) + "... (--rejects keeps all of it)"
    return data.rstrip(b"\r\n").decode(errors="backslashreplace")
