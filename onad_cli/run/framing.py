"""Cutting one input's bytes into blocks of whole records."""

from collections.abc import Iterator
from dataclasses import replace

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.limits import RECORD_BYTES
from onad_cli.core.position import Position
from onad_cli.files.source import Source
from onad_cli.formats.columnar import object_records
from onad_cli.formats.dialect import Dialect, Parser, Unparsed
from onad_cli.formats.records import Reject
from onad_cli.formats.sniffing import detect
from onad_cli.formats.spans import Spans

_TOO_LONG = f"longer than the limit of {RECORD_BYTES >> 20} MB for a record"
_MOST_SKIPPED = 8 * RECORD_BYTES


class Framer:
    def __init__(self, source: Source, settings: Input, dialect: Dialect | None = None) -> None:
        """With a `dialect`, the input has no title and no header, and is not sniffed."""
        self._source, self._settings = source, settings
        self.position = Position(source.name)
        self._pending = bytearray()
        self._parser: Parser | None = None
        self._skipped = 0
        if dialect:
            self._begin(replace(dialect, start=0), b"")

    @property
    def unfinished(self) -> bytes:
        """What has been read of the next record."""
        return bytes(self._pending)

    def feed(self, data: bytes) -> Iterator[Unparsed]:
        resume, ended = self._source.resume, self._source.has_ended
        final = ended and not (resume and resume.may_grow)
        if self._parser is None:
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
            assert self._parser
            if opening := self._parser.opening(self.position):
                yield opening
            final = final and self._source.has_ended
        yield from self._frame(data, final)
        if ended and resume and resume.is_rotated and self._parser.is_whole(self.unfinished):
            yield from self._frame(b"", True)

    def _begin(self, dialect: Dialect, data: bytes) -> bytes:
        """Adopt the dialect, and return the bytes from the first record to read."""
        resume = self._source.resume.position if self._source.resume else self.position
        dialect = dialect.continued(resume.columns, self._source.earlier_columns)
        self._parser = dialect.parser(self._settings, self._source.name)
        if resume.offset > dialect.start:
            self._source.seek(resume.offset)
            self._source.expect(resume.tail)
            self.position, data = resume, b""
        else:
            lines = data.count(dialect.newline, 0, dialect.start)
            self.position = self.position.after(data, dialect.start, 1 + lines)
        self.position = replace(self.position, columns=dialect.names)
        return data[dialect.start :]

    def _frame(self, data: bytes, final: bool) -> Iterator[Unparsed]:
        assert self._parser
        newline = self._parser.newline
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
            for block, self.position in self._parser.frame(lines, self.position, final):  # noqa: B020
                yield block
            self._pending = bytearray(lines[self.position.offset - start :])
        self._pending += data[whole:]

    def _overlong(self, piece: bytes, ends: bool) -> Unparsed:
        """Pass on part of a record that is too long to hold."""
        line = self.position.line
        records = object_records([], self._source.name)
        records.rejects = [Reject(line, "" if self._skipped else _TOO_LONG, piece)]
        self._skipped = 0 if ends else self._skipped + len(piece)
        if self._skipped > _MOST_SKIPPED and not self._source.resume:
            raise OnadError(f"{self._source.name}, line {line}: {_TOO_LONG}, with no end in sight")
        self.position = self.position.after(piece, len(piece), line + ends)
        records.spans = Spans.nothing(self.position)
        return lambda: records
