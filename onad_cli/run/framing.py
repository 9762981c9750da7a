"""Cutting one input's bytes into blocks of whole records."""

from collections.abc import Iterator
from dataclasses import replace

from onad_cli.config.load import with_flags
from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.limits import RECORD_BYTES
from onad_cli.core.position import Position
from onad_cli.files.source import Source
from onad_cli.formats.columnar import object_records
from onad_cli.formats.dialect import Dialect, Parser, Unparsed
from onad_cli.formats.records import Reject
from onad_cli.formats.registry import TEXT, samples_keyed_by
from onad_cli.formats.sniffing import detect
from onad_cli.formats.spans import Spans

_TOO_LONG = f"longer than the limit of {RECORD_BYTES >> 20} MB for a record"
# A title may come some time before its table.
_PATIENCE_FOR_PROSE = 5.0
_MOST_SKIPPED = 8 * RECORD_BYTES


class Framer:
    """`columns` are those of the input before, for CSV that carries on with no header. With a
    `dialect`, the input has no title and no header, and is not sniffed."""

    def __init__(
        self, source: Source, settings: Input, columns: tuple[str, ...], dialect: Dialect | None
    ) -> None:
        self._source, self._settings, self._resume = source, settings, source.resume
        self._columns = (self._resume and self._resume.earlier.columns) or columns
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

    @property
    def patience(self) -> float | None:
        """How long to wait for more, before `release`."""
        if not self._parser:
            return _PATIENCE_FOR_PROSE if self._pending else None
        return self._parser.patience if self._pending else None

    def release(self) -> Iterator[Unparsed]:
        """The whole lines that were held back in case more came."""
        if not self._parser:
            yield from self._take(b"", is_idle=True)
        if self._parser and self._parser.patience is not None:
            yield from self._frame_whole_lines(self._parser.newline)

    def _frame_whole_lines(self, newline: bytes) -> Iterator[Unparsed]:
        lines, end, rest = self.unfinished.rpartition(newline)
        self._pending.clear()
        yield from self._frame(lines + end, True)
        self._pending += rest

    def _take(self, data: bytes, is_idle: bool = False) -> Iterator[Unparsed]:
        if not self._parser:
            data = self._sniff(data, is_idle)
            if self._parser and (opening := self._parser.opening(self.position)):
                yield opening
        if self._parser:
            yield from self._frame(data, self._is_final)

    def feed(self, data: bytes) -> Iterator[Unparsed]:
        source, resume = self._source, self._resume
        yield from self._take(data)
        if not (resume and source.has_ended):
            return
        if resume.is_at_rest or source.damage:
            yield from self.release()
        if self._parser:
            lines, end, _ = self.unfinished.rpartition(self._parser.newline)
            if lines and self._parser.is_stuck(lines + end):
                yield from self._frame_whole_lines(end)
        if self._parser and resume.is_rotated and self._parser.is_whole(self.unfinished):
            yield from self._frame(b"", True)
        resume.position = self.position if self._parser else resume.position
        resume.is_read_through = bool(source.damage) or not self._pending

    @property
    def _is_final(self) -> bool:
        """Whether the input has ended, and what it ends with is a whole line."""
        may_grow = self._resume and self._resume.may_grow
        return self._source.has_ended and not (may_grow or self._source.damage)

    def _sniff(self, data: bytes, is_idle: bool) -> bytes:
        """Once the dialect is settled, this returns the bytes from the first record to read."""
        source, resume = self._source, self._resume
        self._pending += data
        is_full = len(self._pending) >= RECORD_BYTES
        has_line = b"\n" in data or b"\r" in self._pending[-len(data) - 1 :]
        if not (source.has_ended or is_full or has_line or is_idle):
            return b""
        data = bytes(self._pending)
        known = (resume.position.format or resume.earlier.format) if resume else None
        try:
            if is_full and not (known or b"\n" in data or b"\r" in data):
                raise OnadError(f"{source.name}, line 1: {_TOO_LONG}")
            dialect = detect(
                data, self._is_final or is_full, self._settings, source.name, known, is_idle
            )
        except OnadError as error:
            # Nobody asked for this file by name, and the live log must go on.
            if not resume or resume.is_named or not resume.is_rotated:
                raise
            source.give_up(str(error).removeprefix(source.name).strip(" ,"))
            return b""
        if not dialect:
            return b""
        if (
            dialect.format is TEXT
            and not self._settings.format
            and (samples := samples_keyed_by(self._settings.group_by))
        ):
            # An exporter's error message is a bad record, not a log.
            dialect = (
                detect(
                    data, True, with_flags(self._settings, {"format": samples.name}), source.name
                )
                or dialect
            )
        self._pending.clear()
        return self._begin(dialect, data)

    def _begin(self, dialect: Dialect, data: bytes) -> bytes:
        start = self._resume.position if self._resume else self.position
        dialect = dialect.continued(start.columns, self._columns)
        self._parser = dialect.parser(self._settings, self._source.name)
        if self._source.is_regular:
            self._parser.written_at = self._source.status.st_mtime
        if start.offset > dialect.start:
            self._source.seek(start.offset, start.tail)
            self.position, data = start, b""
            self._parser.is_resumed = True
        else:
            lines = data.count(dialect.newline, 0, dialect.start)
            self.position = self.position.after(data, dialect.start, 1 + lines)
        self.position = replace(self.position, columns=dialect.names, format=dialect.format.name)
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
            is_all = whole == len(data) and not self._pending
            lines = data if is_all else b"".join((self._pending, memoryview(data)[:whole]))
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
        if self._skipped > _MOST_SKIPPED and not self._resume:
            raise OnadError(f"{self._source.name}, line {line}: {_TOO_LONG}, with no end in sight")
        self.position = self.position.after(piece, len(piece), line + ends)
        records.spans = Spans.nothing(self.position)
        return lambda: records
