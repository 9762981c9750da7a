"""Micro-batches that follow the input: large from a file, single records from a live pipe."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import BATCH_BYTES
from onad_cli.fields.decoder import Decoded
from onad_cli.files.source import Source
from onad_cli.formats.dialect import Dialect, Unparsed
from onad_cli.formats.records import Records
from onad_cli.formats.registry import INPUT_FORMATS, Format
from onad_cli.numerics import lanes
from onad_cli.run.events import Block, Tick
from onad_cli.run.framing import Framer
from onad_cli.steps.buckets.samples import Samples

Prepare = Callable[[Records], Decoded | Samples | None]
_THREADED_BYTES = 100_000
# One core is left to the scoring. More threads than cores only take turns at the GIL.
_THREADS = min(max(lanes.COUNT - 1, 1), 3)
_READ_AHEAD = 3
_IDLE_SECONDS = 1.0
_GRACE_SECONDS = 0.2
_TEXT = b"\t\r\n" + bytes(range(32, 256))


class Opened(NamedTuple):
    source: Source
    is_last: bool = False
    dialect: Dialect | None = None
    """That of records which were taken out of another file."""


@dataclass
class Pace:
    """What the consumer tells the reader as it goes."""

    batch_bytes: int = BATCH_BYTES
    stop_signal: int = 0
    wake: int | None = None
    """A descriptor that turns readable on a signal."""


def whole_file_format(source: Source, named: str | None) -> Format | None:
    for format in (each for each in INPUT_FORMATS.values() if each.file_reader):
        # A header may start with the same letters, but goes on as text.
        is_marked = (
            source.magic.startswith(format.magic)
            and source.magic[len(format.magic) :][:1] not in _TEXT
        )
        if format.name == named or is_marked:
            return format
    return None


class Reader:
    """Yields blocks in order, and ticks while none comes. Other threads parse the large ones."""

    def __init__(
        self,
        inputs: Iterable[Opened | Tick],
        settings: Input,
        prepare: Prepare | None = None,
        pace: Pace | None = None,
    ) -> None:
        self._inputs, self._settings, self._prepare = inputs, settings, prepare
        self.pace = pace or Pace()
        self.bytes_read = 0
        self.cut_short = b""
        """The start of a record that a stop signal left unfinished on a pipe."""
        self._ahead: deque[Future[Block]] = deque()
        self._names: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Block | Tick]:
        with ThreadPoolExecutor(_THREADS) as self._pool:
            try:
                for opened in self._inputs:
                    if isinstance(opened, Tick):
                        yield from self._drain(0)
                        yield opened
                        continue
                    try:
                        yield from self._read(opened)
                    finally:
                        if not opened.source.resume:
                            opened.source.close()
                    if self.pace.stop_signal:
                        break
            except Exception:
                # What was read before the fault is still good.
                yield from self._drain(0)
                raise
            yield from self._drain(0)

    def records(self) -> Iterator[Records]:
        return (event.records for event in self if isinstance(event, Block))

    def _drain(self, keep: int) -> Iterator[Block]:
        while len(self._ahead) > keep:
            future = self._ahead.popleft()
            if future.exception():
                self._ahead.clear()
            yield future.result()

    def _parsed(self, unparsed: Unparsed, is_last: bool) -> Block:
        records = unparsed()
        return Block(records, self._prepare(records) if self._prepare else None, is_last)

    def _submit(self, unparsed: Unparsed, is_large: bool, is_last: bool) -> Iterator[Block]:
        if is_large or self._ahead:
            self._ahead.append(self._pool.submit(self._parsed, unparsed, is_last))
            yield from self._drain(_READ_AHEAD)
        else:
            yield self._parsed(unparsed, is_last)

    def _read(self, opened: Opened) -> Iterator[Block | Tick]:
        source, self._bytes_before = opened.source, self.bytes_read
        if format := whole_file_format(source, self._settings.format):
            if source.resume:
                raise UsageError(
                    f"--new-only reads text, and {source.name} is {format.name.title()}"
                )
            yield from self._read_whole_file(source, format)
            return
        framer = Framer(source, self._settings, self._names, opened.dialect)
        while not source.has_ended:
            if not source.wait(0):
                yield from self._drain(0)
                yield from self._wait_for(source, framer)
            if source.is_regular and self._ahead:
                # A file never keeps us waiting, so it is read while the blocks before are scored.
                future = self._pool.submit(self._step, source, framer)
                yield from self._drain(_READ_AHEAD - 1)
                size, blocks = future.result()
            else:
                size, blocks = self._step(source, framer)
            for block in blocks:
                is_last = opened.is_last and source.has_ended and block is blocks[-1]
                yield from self._submit(block, size >= _THREADED_BYTES, is_last)
            if self.pace.stop_signal and not (size and framer.unfinished):
                yield from () if source.is_regular else self._release(framer)
                self.cut_short = b"" if source.is_regular else framer.unfinished
                return
        self._names = framer.position.columns

    def _read_whole_file(self, source: Source, format: Format) -> Iterator[Block]:
        for records in format.load(format.file_reader)(_seekable(source), source.name):
            yield from self._submit(lambda r=records: r, True, False)  # type: ignore[misc]
            if self.pace.stop_signal:
                return
        self.bytes_read += source.status.st_size

    def _step(self, source: Source, framer: Framer) -> tuple[int, list[Unparsed]]:
        if self.pace.stop_signal:
            data = _rest_of_line(source, framer)
        else:
            # Whole lines need no copy.
            data = source.read(source.to_line_end(self.pace.batch_bytes))
        self.bytes_read = self._bytes_before + source.bytes_read
        return len(data), list(framer.feed(data))

    def _release(self, framer: Framer) -> Iterator[Block]:
        for block in framer.release():
            yield from self._submit(block, False, False)

    def _wait_for(self, source: Source, framer: Framer) -> Iterator[Block | Tick]:
        left = framer.patience or math.inf
        while not self.pace.stop_signal:
            yield Tick(time.time())
            if source.wait(min(left, _IDLE_SECONDS), self.pace.wake):
                return
            if (left := left - _IDLE_SECONDS) <= 0:
                left = math.inf
                yield from self._release(framer)


def _rest_of_line(source: Source, framer: Framer) -> bytes:
    """After a stop signal: what it takes to finish the record in hand, and not a byte more."""
    data, deadline = bytearray(), time.monotonic() + _GRACE_SECONDS
    if not source.is_regular and framer.unfinished and not framer.unfinished.endswith(b"\n"):
        while not (data.endswith(b"\n") or source.has_ended) and time.monotonic() < deadline:
            data += source.read(1) if source.wait(_GRACE_SECONDS) else b""
    return bytes(data)


def _seekable(source: Source) -> BinaryIO:
    """Parquet is read from its end, so a pipe goes to a temporary file first."""
    if source.is_regular:
        return source.file
    import shutil
    import tempfile

    source.wait(None)
    copy = tempfile.TemporaryFile()
    shutil.copyfileobj(source.file, copy)
    return copy
