"""Where scored records go. Large blocks are encoded and written while the next is scored."""

import codecs
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from onad_cli.core.errors import Notify, UsageError
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.fields.notation import with_decimal_points
from onad_cli.fields.resolve import likely_numbers
from onad_cli.files.sink import Appender, Sink
from onad_cli.formats.records import Records
from onad_cli.formats.registry import JSONL, PARQUET, Format
from onad_cli.formats.writer import Chunk, Style, Writer
from onad_cli.run.events import Consumer, Scored
from onad_cli.state.model import Model

INCIDENTS = "incidents"
_THREADED_ROWS = 500
_MOST_WAITING = 2


@dataclass(frozen=True)
class OutputOptions:
    format: Format | None = None
    only: str | None = None
    prefix: str = "onad_"
    lone_header: bool = True
    """Whether a header goes out for an input that has no record."""
    wanted: Wanted = SCORES
    all_fields: Callable[[], tuple[str, ...]] | None = None


class Output(Consumer):
    """As a context, it writes what has been taken even if an error ends the run."""

    def __init__(self, sink: Sink, model: Model, options: OutputOptions, notify: Notify) -> None:
        self.ending = options.format.magic if options.format else b""
        """What the output is unreadable without, if it is not text."""
        if isinstance(sink, Appender):
            sink.is_text = not self.ending
        self.sink, self.model, self.options, self._notify = sink, model, options, notify
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[Future[None]] = deque()
        self._writer: Writer | None = None
        self._encoder: codecs.IncrementalEncoder | None = None
        self._has_failed = self._has_clashed = False
        self._is_first = not model.counters.records

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.flush()

    def require_new_file(self) -> None:
        if (
            self.options.format
            and self.ending
            and (self.sink.first_bytes() or self.sink.is_terminal)
        ):
            way = "redirect stdout, or give -o an unused name"
            raise UsageError(f"{self.options.format.name.title()} needs a new file: {way}")

    def make_writer(self, first: Records) -> Writer:
        format = self.options.format or first.format.default_output
        earlier, encoding = self.sink.first_bytes(), self.model.config.input.encoding
        has_drift = bool(self.model.config.drift)
        style = Style(self.options.prefix, has_drift, earlier, self._notify, self.sink.is_terminal)
        wanted = self.options.wanted
        style = replace(
            style,
            has_incident=wanted.incident,
            has_template=wanted.template,
            all_fields=self.options.all_fields,
        )
        if wanted.band:
            pipeline, settings = self.model.pipeline, self.model.config.input
            fields = pipeline.numbers if pipeline else likely_numbers(settings, first)
            style = replace(style, band_fields=fields)
        if encoding and format == first.format and format.sniffer:
            self._encoder = codecs.getincrementalencoder(encoding)("backslashreplace")
            style = replace(style, earlier=earlier.decode(encoding, "replace").encode())
        writer: Writer = format.load(format.writer)(style, first)
        return writer

    def take(self, scored: Scored) -> None:
        records, results = scored
        if not self._writer:
            if not (len(records) or (records.fields and self.options.lone_header)):
                return
            self._writer = self.make_writer(records)
            # An encoder gives its byte order mark with the first text, and only then.
            self.sink.preamble = bytes(self._encoded(self._writer.header))
        self._check_names(self._writer, records)
        rows = results.rows(self.options.only)
        if self.options.format in (JSONL, PARQUET):
            records = with_decimal_points(records, self.model.config.input)
        self._put(partial(self._writer.encode, records, results, rows), len(rows))

    def _check_names(self, writer: Writer, records: Records) -> None:
        """Input that is scored already is refused. One stray record must not stop a run."""
        is_first, self._is_first = self._is_first, self._is_first and not len(records)
        if name := writer.clash(records.fields):
            problem = f"the input has a field '{name}': choose another --prefix"
            first = records.split(1)[0].flat() if is_first else []
            if records.has_fixed_fields or any(writer.clash(list(each)) for each in first):
                raise UsageError(problem)
            if not self._has_clashed:
                self._has_clashed = True
                self._notify(
                    f"{problem}; until then ours follows it, and most readers take the last"
                )

    def pause(self, is_idle: bool) -> None:
        if is_idle:
            self.flush()

    def close(self, is_whole: bool) -> None:
        self.flush()
        if self._writer:
            self._write(self._writer.close)
            if self.options.lone_header and not self.options.only:
                self.sink.write(b"")

    def _put(self, encode: Callable[[], list[Chunk]], rows: int) -> None:
        if rows < _THREADED_ROWS and not self._waiting:
            self._write(encode)
            return
        self._waiting.append(self._thread.submit(self._write, encode))
        while len(self._waiting) > _MOST_WAITING:
            self._waiting.popleft().result()

    def _write(self, encode: Callable[[], Iterable[Chunk]]) -> None:
        if self._has_failed:
            return
        self._has_failed = True
        for chunk in filter(None, encode()):
            self.sink.write(self._encoded(chunk))
        self._has_failed = False

    def _encoded(self, chunk: Chunk) -> Chunk:
        return self._encoder.encode(str(chunk, "utf-8")) if self._encoder else chunk

    def flush(self) -> None:
        while self._waiting:
            self._waiting.popleft().result()
