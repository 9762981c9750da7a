"""Micro-batches that follow the input: large from a file, single records from a live pipe."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

from onad_cli.config.settings import Input
from onad_cli.core.limits import BATCH_BYTES
from onad_cli.files.source import Source
from onad_cli.formats.records import Records
from onad_cli.run.framing import Block, Framer

_THREADED_BYTES = 100_000
_THREADS = 2
_READ_AHEAD = 3
_IDLE_SECONDS = 1.0
_GRACE_SECONDS = 0.2


@dataclass
class Pace:
    """What the consumer tells the reader as it goes."""

    batch_bytes: int = BATCH_BYTES
    stop_signal: int = 0
    wake: int | None = None
    """A descriptor that turns readable on a signal."""
    on_idle: Callable[[], None] = field(default=lambda: None)
    """Called before each wait for input, and once a second during it."""


class Reader:
    """Yields each block of records in order. Large blocks are parsed ahead, on other threads."""

    def __init__(
        self,
        sources: Iterable[Source],
        count: int,
        settings: Input,
        prepare: Callable[[Records], None] = lambda records: None,
        pace: Pace | None = None,
    ) -> None:
        self._sources, self._count, self._settings = sources, count, settings
        self._prepare = prepare
        self.pace = pace or Pace()
        self.bytes_read = 0
        self.cut_short = b""
        """The start of a record that a stop signal left unfinished on a pipe."""
        self._ahead: deque[Future[Records]] = deque()
        self._names: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Records]:
        with ThreadPoolExecutor(_THREADS + 1) as self._pool:
            try:
                for number, source in enumerate(self._sources, 1):
                    try:
                        yield from self._read(source, number == self._count)
                    finally:
                        source.close()
                    if self.pace.stop_signal:
                        break
            except Exception:
                # What was read before the fault is still good.
                yield from self._drain(0)
                raise
            yield from self._drain(0)

    def _drain(self, keep: int) -> Iterator[Records]:
        while len(self._ahead) > keep:
            future = self._ahead.popleft()
            if future.exception():
                self._ahead.clear()
            yield future.result()

    def _parsed(self, block: Block, ends_input: bool) -> Records:
        records = block()
        records.ends_input = ends_input
        self._prepare(records)
        return records

    def _submit(self, block: Block, is_large: bool, ends_input: bool) -> Iterator[Records]:
        if is_large or self._ahead:
            self._ahead.append(self._pool.submit(self._parsed, block, ends_input))
            yield from self._drain(_READ_AHEAD)
        else:
            yield self._parsed(block, ends_input)

    def _read(self, source: Source, is_last: bool) -> Iterator[Records]:
        self._bytes_before = self.bytes_read
        if source.is_parquet or self._settings.format == "parquet":
            from onad_cli.formats.parquet.reader import read_parquet

            for records in read_parquet(_seekable(source), source.name):
                yield from self._submit(lambda r=records: r, True, False)  # type: ignore[misc]
                if self.pace.stop_signal:
                    return
            self.bytes_read += source.status.st_size
            return
        source.earlier_columns = source.earlier_columns or self._names
        framer = Framer(source, self._settings)
        while not source.has_ended:
            if not source.wait(0):
                yield from self._drain(0)
                self._wait_for(source)
            step = partial(self._step, source, framer)
            if source.is_regular and self._ahead:
                # A file never keeps us waiting, so it is read while the blocks before are scored.
                future = self._pool.submit(step)
                yield from self._drain(_READ_AHEAD - 1)
                size, blocks = future.result()
            else:
                size, blocks = step()
            for block in blocks:
                ends_input = is_last and source.has_ended and block is blocks[-1]
                yield from self._submit(block, size >= _THREADED_BYTES, ends_input)
            if self.pace.stop_signal and not (size and framer.unfinished):
                self.cut_short = b"" if source.is_regular else framer.unfinished
                return
        self._names = framer.position.columns

    def _step(self, source: Source, framer: Framer) -> tuple[int, list[Block]]:
        is_stopping = self.pace.stop_signal
        data = _rest_of_line(source, framer) if is_stopping else source.read(self.pace.batch_bytes)
        self.bytes_read = self._bytes_before + source.bytes_read
        return len(data), list(framer.feed(data))

    def _wait_for(self, source: Source) -> None:
        while not self.pace.stop_signal:
            self.pace.on_idle()
            if source.wait(_IDLE_SECONDS, self.pace.wake):
                return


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
