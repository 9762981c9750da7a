"""Where a command's records go. Large blocks are encoded and written while the next is scored."""

import codecs
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from onad_cli.core.errors import UsageError, suggest
from onad_cli.files.journal import Sink
from onad_cli.formats.records import Records
from onad_cli.formats.writer import Chunk

OUTPUT_FORMATS = ("jsonl", "csv", "tsv", "parquet", "table")
_THREADED_ROWS = 500
_MOST_WAITING = 2


def checked_format(name: str | None) -> str | None:
    if name is not None and name not in OUTPUT_FORMATS:
        raise UsageError(f"unknown --output-format '{name}' {suggest(name, OUTPUT_FORMATS)}")
    return name


def natural_format(records: Records) -> str:
    return "csv" if records.format == "csv" else "jsonl"


class Outlet:
    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[Future[None]] = deque()
        self._encoder: codecs.IncrementalEncoder | None = None
        self._has_failed = False

    def use_encoding(self, encoding: str) -> None:
        self._encoder = codecs.getincrementalencoder(encoding)("backslashreplace")
        if self.sink.first_bytes():
            self._encoder.setstate(0)  # no second byte order mark

    def put(self, encode: Callable[[], list[Chunk]], rows: int) -> None:
        if rows < _THREADED_ROWS and not self._waiting:
            self._write(encode)
            return
        self._waiting.append(self._thread.submit(self._write, encode))
        while len(self._waiting) > _MOST_WAITING:
            self._waiting.popleft().result()

    def _write(self, encode: Callable[[], list[Chunk]]) -> None:
        if self._has_failed:
            return
        self._has_failed = True
        for chunk in filter(None, encode()):
            self.sink.write(self._encoder.encode(str(chunk, "utf-8")) if self._encoder else chunk)
        self._has_failed = False

    def flush(self) -> None:
        while self._waiting:
            self._waiting.popleft().result()
