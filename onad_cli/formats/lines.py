"""Plain text: each line is a record with the one field `line`."""

from dataclasses import dataclass

import numpy as np

from onad_cli.core.position import Position
from onad_cli.core.text import Text
from onad_cli.formats.dialect import Dialect, Parser, ReadingOptions
from onad_cli.formats.records import NOT_UTF8, Records, is_utf8, line_records
from onad_cli.formats.registry import LINES
from onad_cli.formats.rows import json_cells, json_rows
from onad_cli.formats.sniffing import Line, Sniffer
from onad_cli.formats.spans import Spans, line_spans

FIELD = "line"


@dataclass(kw_only=True)
class LineRecords(Records):
    format = LINES

    spans: Spans

    @property
    def fields(self) -> tuple[str, ...]:
        return (FIELD,)

    def text(self, name: str) -> Text:
        return self.spans.content() if name == FIELD else Text.empty(len(self))

    def as_json(self) -> Text:
        cells = json_cells(self.spans.content(), np.zeros(len(self), np.bool_), literals=False)
        return json_rows(self.fields, [cells], len(self))


class _LineParser(Parser):
    def parse(self, data: bytes, origin: Position) -> LineRecords:
        start, end, stop = bounds = line_spans(data, self.newline[0])
        doubtful = range(0 if is_utf8(data) else len(start))
        causes = {row: NOT_UTF8 for row in doubtful if not is_utf8(data[start[row] : stop[row]])}
        keep = end > start
        keep[list(causes)] = False
        return LineRecords(**line_records(data, origin, bounds, keep, causes))


class _LineDialect(Dialect):
    format = LINES

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        return _LineParser(self.newline)


class LineSniffer(Sniffer):
    def offer(self, line: Line) -> Dialect:
        return _LineDialect(self.start, self.newline)
