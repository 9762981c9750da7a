"""JSON Lines. orjson says what a line means; a scanner reads lines of known shapes faster."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from onad_cli.core.errors import OnadError
from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.columnar import Columns, ObjectRecords
from onad_cli.formats.dialect import DECIMALS, Dialect, Parser, ReadingOptions
from onad_cli.formats.jsonl.columns import JoinedColumns, ScannedColumns
from onad_cli.formats.jsonl.scan import scan
from onad_cli.formats.jsonl.shapes import NONE, Shapes
from onad_cli.formats.object_columns import (
    TOO_DEEP,
    ObjectColumns,
    OversizedError,
)
from onad_cli.formats.records import NOT_UTF8, is_utf8, line_records
from onad_cli.formats.registry import JSONL
from onad_cli.formats.sniffing import BOM, Line, Sniffer
from onad_cli.formats.spans import Spans, count_lines, line_spans
from onad_cli.numerics.arrays import Ints

SCANNED_BYTES = 4096
"""Fewer are read sooner by orjson alone."""
NOT_JSON = "not valid JSON"
_LESSONS, _LINES_A_LESSON = 3, 16
# The scanner keeps a cell for each line and known field. Where most would be empty, it is no use.
_MOST_CELLS_A_BYTE = 2
_CLOSE = ord("}")
_RECORD_START = re.compile(rb'\s*(\{\s*["}]|\[\s*([-\d"\[{]|true|false|null|NaN).*\]\s*$)')
_DOCUMENT_START = re.compile(rb"\s*(\{|\[\s*[\[{].*|\[)\s*$")


def _exact(line: bytes) -> Any:
    """The slow parser, for what orjson cannot say: NaN, and integers of any length."""
    return json.loads(line.decode(), parse_int=lambda text: int(text) if len(text) < 19 else text)


def _as_object(line: bytes) -> bytes:
    line = line.removeprefix(BOM)
    return line if line[-1] == _CLOSE else b'{"values":%b}' % line


def parse_line(line: bytes) -> Any:
    """An object or an array; None for a blank line; or why the line is no record."""
    line = line.removeprefix(BOM)
    if not line.strip():
        return None
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        try:
            value = _exact(line)
        except UnicodeDecodeError:
            return NOT_UTF8
        except RecursionError:
            return TOO_DEEP
        except ValueError:
            return f"{NOT_JSON} ({error.msg} at column {error.colno})"
    return value if isinstance(value, dict | list) else "not a JSON object or array"


@dataclass(kw_only=True)
class JsonRecords(ObjectRecords):
    spans: Spans
    is_plain: bool
    """Whether each line is an object, with no byte order mark before it."""

    def objects(self) -> list[Any]:
        return [_exact(line) for line in self.lines_of_json()]

    def lines_of_json(self) -> list[bytes]:
        spans = zip(self.spans.start.tolist(), self.spans.end.tolist(), strict=True)
        return [self.spans.data[start : end + 1].removeprefix(BOM) for start, end in spans]

    def with_objects(self, rows: Ints) -> Text:
        """Those rows' whole lines, each with an object: with no BOM, and a bare array wrapped."""
        data, start, end, stop = self.spans.data, self.spans.start, self.spans.end, self.spans.stop
        view = as_bytes(data)
        odd = np.flatnonzero((view[start[rows]] == BOM[0]) | (view[end[rows]] != _CLOSE))
        lines = (
            _as_object(data[start[row] : end[row] + 1]) + data[end[row] + 1 : stop[row]]
            for row in rows[odd].tolist()
        )
        return self.spans.whole().take(rows).replaced(odd, Text.of_bytes(list(lines))).packed()

    def as_json(self) -> Text:
        return Text.of_bytes(list(map(_as_object, self.lines_of_json())))


class JsonParser(Parser):
    """Parses the blocks of one input, on any thread, and remembers the shapes that it has seen."""

    def __init__(self, newline: bytes, decimal: int) -> None:
        super().__init__(newline)
        self._decimal, self._shapes = decimal, Shapes()

    def is_whole(self, line: bytes) -> bool:
        return isinstance(parse_line(line), dict | list)

    def parse(self, data: bytes, origin: Position) -> JsonRecords:
        scanned, stop, closing = self._scan(data)
        start, keep, causes = np.append(0, stop[:-1]), closing != NONE, {}
        columns: Columns | None = scanned
        rows = (~keep).nonzero()[0]
        lines = [data[a:b] for a, b in zip(start[rows].tolist(), stop[rows].tolist(), strict=True)]
        if lines or not columns:
            others, bad = _by_orjson(lines)
            closing[rows] = start[rows] + [len(line.rstrip()) - 1 for line in lines]
            is_scanned, keep[:] = keep.copy(), True
            keep[rows[list(bad)]] = False
            causes = {int(rows[at]): cause for at, cause in bad.items() if cause}
            if scanned and others.count:
                columns = JoinedColumns(scanned, others, is_scanned[keep])
        own = line_records(data, origin, (start, closing, stop), keep, causes)
        is_plain = bool((as_bytes(data).take(own["spans"].end) == _CLOSE).all())
        is_plain &= not any(line.startswith(BOM) for line in lines)
        return JsonRecords(
            **own, decimal=self._decimal, columns=columns or others, is_plain=is_plain
        )

    def _scan(self, data: bytes) -> tuple[ScannedColumns | None, Ints, Ints]:
        """The lines that it takes; and for each line, its end and its last bracket."""
        newline, found = self.newline[0], None
        if len(data) >= SCANNED_BYTES and self.newline == b"\n":
            valid = data if is_utf8(data) else _with_bad_bytes_zeroed(data)
            lines = count_lines(data, newline) + (data[-1] != newline)
            for lesson in range(_LESSONS + 1):
                graph, names = known = self._shapes.known
                if lines * len(graph.parent) > _MOST_CELLS_A_BYTE * len(data):
                    found = None
                    break
                found = scan(valid, newline, lines, graph)
                if not len(left := (found.closing == NONE).nonzero()[0]) or lesson == _LESSONS:
                    break
                self._shapes.learn(_valid_among(data, found.stop, left))
                if self._shapes.known is known:
                    break
        if found and (count := int((found.closing != NONE).sum())):
            return ScannedColumns(data, found, count, graph, names), found.stop, found.closing
        stop = line_spans(data, newline)[2]
        return None, stop, np.full(len(stop), NONE)


def _with_bad_bytes_zeroed(data: bytes) -> bytes:
    """The scanner then leaves their lines alone."""
    return re.sub("[\udc80-\udcff]", "\0", data.decode(errors="surrogateescape")).encode()


def _valid_among(data: bytes, stop: Ints, rows: Ints) -> Iterator[bytes]:
    """A few of these lines, from all over."""
    for row in rows[:: -(-len(rows) // _LINES_A_LESSON)].tolist():
        line = data[stop[row - 1] if row else 0 : stop[row]]
        with contextlib.suppress(orjson.JSONDecodeError):
            if line.endswith(b"\n") and type(orjson.loads(line)) in (dict, list):
                yield line


def _by_orjson(lines: list[bytes]) -> tuple[ObjectColumns, dict[int, str | None]]:
    """The records, and by their places why the other lines are none. A blank one has no cause."""
    objects: list[Any] = []
    remaining = iter(lines)
    while len(objects) < len(lines):
        try:
            objects.extend(map(orjson.loads, remaining))
        except orjson.JSONDecodeError:
            objects.append(None)
    bad = {}
    for at in [at for at, each in enumerate(objects) if type(each) not in (dict, list)]:
        objects[at] = parse_line(lines[at].rstrip(b"\n"))
        if type(objects[at]) not in (dict, list):
            bad[at] = objects[at]
    while True:
        kept = [at for at in range(len(lines)) if at not in bad]
        try:
            columns = ObjectColumns([objects[at] for at in kept])
            break
        except OversizedError as error:
            bad |= {kept[row]: cause for row, cause in error.causes.items()}
    if huge := columns.rows_with_huge_floats():
        exact = (
            _exact(lines[at].removeprefix(BOM)) if row in huge else objects[at]
            for row, at in enumerate(kept)
        )
        columns = ObjectColumns(list(exact))
    return columns, bad


class JsonDialect(Dialect):
    format = JSONL

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        return JsonParser(self.newline, DECIMALS[options.decimal])


class JsonSniffer(Sniffer):
    _is_first = True

    def offer(self, line: Line) -> Dialect | None:
        text, is_named = line.text, self.is_named
        if not text.strip() or (self.options.separator and not is_named):
            return None
        if self._is_first:
            self._is_first = False
            self.refuse_wide_encoding(text)
            if _DOCUMENT_START.match(text):
                way = "jq -c ." if text.strip() == b"{" else "jq -c '.[]'"
                problem = f"is one JSON document, not JSON Lines: pipe it through {way}"
                raise OnadError(f"{self.source} {problem}")
        return self.assume() if is_named or _RECORD_START.match(text) else None

    def assume(self) -> Dialect:
        return JsonDialect(self.start, self.newline)
