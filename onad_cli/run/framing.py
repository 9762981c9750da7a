"""Cutting one input's bytes into blocks of whole records."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.limits import RECORD_BYTES
from onad_cli.core.text import as_bytes
from onad_cli.files.source import Source
from onad_cli.formats import numbers
from onad_cli.formats.columnar import object_records
from onad_cli.formats.csv.dialect import Dialect, detect
from onad_cli.formats.csv.reader import CsvFramer
from onad_cli.formats.jsonl.reader import JsonParser, parse_line
from onad_cli.formats.lines import parse_lines
from onad_cli.formats.records import Position, Records, Reject

Block = Callable[[], Records]
"""Records that are yet to be parsed, which any thread may do."""

_DECIMALS = {None: numbers.UNSETTLED, "point": numbers.POINT, "comma": numbers.COMMA}
_TOO_LONG = f"longer than the limit of {RECORD_BYTES >> 20} MB for a record"
_MOST_SKIPPED = 8 * RECORD_BYTES


class Framer:
    def __init__(self, source: Source, settings: Input) -> None:
        self._source, self._settings = source, settings
        self.position = Position(source.name)
        self._pending = bytearray()
        self._dialect: Dialect | None = None
        self._csv: CsvFramer | None = None
        self._parse: Callable[[bytes, Position], Records]
        self._skipped = 0
        if source.dialect:
            self._begin(replace(source.dialect, start=0), b"")

    @property
    def unfinished(self) -> bytes:
        """What has been read of the next record."""
        return bytes(self._pending)

    def feed(self, data: bytes) -> Iterator[Block]:
        resume, ended = self._source.resume, self._source.has_ended
        final = ended and not (resume and resume.may_grow)
        if self._dialect is None:
            self._pending += data
            is_full = len(self._pending) >= RECORD_BYTES
            if not (ended or is_full or b"\n" in data or b"\r" in self._pending[-len(data) - 1 :]):
                return
            data = bytes(self._pending)
            if is_full and b"\n" not in data and b"\r" not in data:
                raise OnadError(f"{self._source.name}, line 1: {_TOO_LONG}")
            dialect = detect(data, final or is_full, self._settings, self._source.name)
            if dialect is None:
                return
            self._pending.clear()
            data = self._begin(dialect, data)
            if self._csv:
                yield self._csv.nothing(self.position)
            final = final and self._source.has_ended
        yield from self._frame(data, final)
        if ended and resume and resume.is_rotated and self._is_whole_json(self.unfinished):
            yield from self._frame(b"", True)

    def _is_whole_json(self, line: bytes) -> bool:
        is_json = self._dialect is not None and self._dialect.format == "jsonl"
        return is_json and isinstance(parse_line(line), dict | list)

    def _begin(self, dialect: Dialect, data: bytes) -> bytes:
        """Adopt the dialect, and return the bytes from the first record to read."""
        resume = self._source.resume.position if self._source.resume else self.position
        names = resume.columns or (self._source.earlier_columns if dialect.header is None else ())
        if len(names) == len(dialect.names) and names != dialect.names:
            dialect = replace(dialect, names=names, header=None)
        self._dialect = dialect
        decimal = _DECIMALS[self._settings.decimal]
        if dialect.format == "csv":
            self._csv = CsvFramer(dialect, self._settings, decimal, self._source.name)
        elif dialect.format == "jsonl":
            self._parse = JsonParser(dialect.newline, decimal)
        else:
            self._parse = partial(parse_lines, dialect.newline)
        if resume.offset > dialect.start:
            self._source.seek(resume.offset)
            self._source.expect(resume.tail)
            self.position, data = resume, b""
        else:
            lines = data.count(dialect.newline, 0, dialect.start)
            self.position = self.position.after(data, dialect.start, 1 + lines)
        self.position = replace(self.position, columns=dialect.names)
        return data[dialect.start :]

    def _frame(self, data: bytes, final: bool) -> Iterator[Block]:
        assert self._dialect is not None
        newline = self._dialect.newline
        while self._skipped or len(self._pending) + len(data) > RECORD_BYTES:
            data, self._pending = bytes(self._pending) + data, bytearray()
            if not self._skipped and data.find(newline, 0, RECORD_BYTES) >= 0:
                break
            size = data.find(newline) + 1
            yield self._overlong(data[: size or len(data)], bool(size))
            if not size:
                return
            data = data[size:]
        whole = len(data) if final else data.rfind(newline) + 1
        if whole or final:
            lines = b"".join((self._pending, memoryview(data)[:whole]))
            start = self.position.offset
            if self._csv:
                for block, self.position in self._csv.frame(lines, self.position, final):  # noqa: B020
                    yield block
            elif lines:
                yield partial(self._parse, lines, self.position)
                count = int(np.count_nonzero(as_bytes(lines) == newline[0]))
                self.position = self.position.after(lines, len(lines), self.position.line + count)
            self._pending = bytearray(lines[self.position.offset - start :])
        self._pending += data[whole:]

    def _overlong(self, piece: bytes, ends: bool) -> Block:
        """Pass on part of a record that is too long to hold."""
        line = self.position.line
        records = object_records([], self._source.name)
        records.rejects = [Reject(line, "" if self._skipped else _TOO_LONG, piece)]
        self._skipped = 0 if ends else self._skipped + len(piece)
        if self._skipped > _MOST_SKIPPED and not self._source.resume:
            raise OnadError(f"{self._source.name}, line {line}: {_TOO_LONG}, with no end in sight")
        self.position = self.position.after(piece, len(piece), line + ends)
        records.origin, records.next_line = self.position, self.position.line
        return lambda: records
