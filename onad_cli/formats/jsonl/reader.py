"""JSON Lines. orjson says what a line means; Arrow reads large batches of regular lines faster."""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from onad_cli.core.errors import OnadError
from onad_cli.core.limits import COLUMNS
from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.columnar import Columns, ObjectRecords
from onad_cli.formats.dialect import DECIMALS, Dialect, Parser, ReadingOptions
from onad_cli.formats.object_columns import (
    MIXED,
    TOO_DEEP,
    ObjectColumns,
    OversizedError,
    Shape,
    merge_shapes,
)
from onad_cli.formats.records import NOT_UTF8, is_utf8, line_records
from onad_cli.formats.registry import JSONL
from onad_cli.formats.sniffing import BOM, Line, Sniffer
from onad_cli.formats.spans import Spans, line_spans
from onad_cli.numerics.arrays import Flags, Ints

ARROW_BYTES = 200_000
NOT_JSON = "not valid JSON"
_SAMPLE_LINES = 64
_OPEN, _CLOSE = b"{}"
_RECORD_START = re.compile(rb'\s*(\{\s*["}]|\[\s*([-\d"\[{]|true|false|null|NaN).*\]\s*$)')
_DOCUMENT_START = re.compile(rb"\s*(\{|\[\s*[\[{].*|\[)\s*$")


def _exact(line: bytes) -> Any:
    """The slow parser, for what orjson cannot say: NaN, and integers of any length."""
    return json.loads(line.decode(), parse_int=lambda text: int(text) if len(text) < 19 else text)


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

    def text(self, name: str) -> Text:
        if self.columns.has_rounded_integers(name):
            self.columns = ObjectColumns(self.objects())
            self.first_row = 0
        return super().text(name)

    def objects(self) -> list[Any]:
        return [_exact(line) for line in self.lines_of_json()]

    def lines_of_json(self) -> list[bytes]:
        spans = zip(self.spans.start.tolist(), self.spans.end.tolist(), strict=True)
        return [self.spans.data[start : end + 1].removeprefix(BOM) for start, end in spans]

    @property
    def is_plain(self) -> bool:
        """Whether each line is an object, with no byte order mark before it."""
        view, spans = as_bytes(self.spans.data), self.spans
        return bool((view[spans.end] == _CLOSE).all() and (view[spans.start] != BOM[0]).all())

    def as_json(self) -> Text:
        lines = self.lines_of_json()
        return Text.of_bytes(
            [line if line[-1] == _CLOSE else b'{"values":%b}' % line for line in lines]
        )


class JsonParser(Parser):
    """Parses the blocks of one input, on any thread, and remembers the types that it has seen."""

    def __init__(self, newline: bytes, decimal: int) -> None:
        super().__init__(newline)
        self._decimal = decimal
        self._shape: Shape = None
        self._arrow_options: tuple[Shape, Any] = (None, None)

    def is_whole(self, line: bytes) -> bool:
        return isinstance(parse_line(line), dict | list)

    def parse(self, data: bytes, origin: Position) -> JsonRecords:
        start, end, stop = line_spans(data, self.newline[0])
        view, last = as_bytes(data), end - 1
        keep = (view[start] == _OPEN) & (view[last] == _CLOSE)
        causes: dict[int, str] = {}
        columns: Columns | None = None
        if len(data) >= ARROW_BYTES and self.newline == b"\n":
            columns = self._by_arrow(data, start, end, keep, causes)
        if columns is None:
            causes.clear()
            lines = data.split(self.newline)[: len(start)]
            for row in (~keep).nonzero()[0].tolist():
                last[row] = start[row] + len(lines[row].rstrip()) - 1
            columns = self._by_orjson(lines, keep, causes)
        fields = line_records(data, origin, (start, last, stop), keep, causes)
        return JsonRecords(**fields, decimal=self._decimal, columns=columns)

    def _by_orjson(self, lines: list[bytes], keep: Flags, causes: dict[int, str]) -> ObjectColumns:
        objects: list[Any] = []
        remaining = iter(lines)
        while len(objects) < len(lines):
            try:
                objects.extend(map(orjson.loads, remaining))
            except orjson.JSONDecodeError:
                keep[len(objects)] = False
                objects.append(None)
        for row in (~keep).nonzero()[0].tolist():
            if type(objects[row]) not in (dict, list):
                objects[row] = parse_line(lines[row])
            keep[row] = type(objects[row]) in (dict, list)
            if isinstance(objects[row], str):
                causes[row] = objects[row]
        while True:
            rows = keep.nonzero()[0]
            try:
                kept = objects if len(rows) == len(objects) else [objects[r] for r in rows.tolist()]
                columns = ObjectColumns(kept)
                break
            except OversizedError as error:
                keep[rows[list(error.causes)]] = False
                causes |= {int(rows[row]): cause for row, cause in error.causes.items()}
        # Fields that come and go add up, so that Arrow is not surprised by them twice.
        merged = merge_shapes(self._shape, columns.shape)
        is_usable = isinstance(merged, dict) and len(merged) <= COLUMNS // 10
        self._shape = merged if is_usable else columns.shape
        return columns

    def _by_arrow(
        self, data: bytes, start: Ints, end: Ints, keep: Flags, causes: dict[int, str]
    ) -> Columns | None:
        """Rows match lines if each line is in braces and their counts are equal."""
        long = np.flatnonzero(end - start > 2 * COLUMNS).tolist()
        if any(data.count(b",", start[row], end[row]) >= COLUMNS for row in long):
            return None  # it may have too many fields
        if self._shape is None:
            sample = data[: end[min(_SAMPLE_LINES, len(end) - 1)]].split(b"\n")
            self._by_orjson(sample, np.zeros(len(sample), np.bool_), {})
        shape = self._shape
        if shape == MIXED or not isinstance(shape, dict) or not keep.any():
            return None
        regular: bytes | bytearray = data
        if not keep.all():
            regular = bytearray(data)
            for row in (~keep).nonzero()[0].tolist():
                cause = parse_line(data[start[row] : end[row]])
                if isinstance(cause, dict | list):
                    return None
                causes |= {row: cause} if cause else {}
                regular[start[row] : end[row]] = b" " * int(end[row] - start[row])
        if not is_utf8(regular):
            return None
        from onad_cli.formats.arrow_columns import json_options, read_json

        known = self._arrow_options
        if known[0] is not shape:
            try:
                known = self._arrow_options = shape, json_options(shape)
            except UnicodeEncodeError:
                return None
        return read_json(regular, known[1], int(keep.sum()))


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
