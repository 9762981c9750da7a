"""Plain text: each line is a record with the one field `line`."""

from dataclasses import dataclass

import numpy as np

from onad_cli.core.text import Text
from onad_cli.formats.records import (
    NOT_UTF8,
    Position,
    Records,
    is_utf8,
    line_fields,
    line_spans,
)
from onad_cli.formats.rows import json_cells, json_rows

FIELD = "line"


@dataclass(kw_only=True)
class LineRecords(Records):
    format = "lines"

    @property
    def fields(self) -> tuple[str, ...]:
        return (FIELD,)

    def text(self, name: str) -> Text:
        return self.raw() if name == FIELD else Text.empty(len(self))

    def as_json(self) -> Text:
        cells = json_cells(self.raw(), np.zeros(len(self), np.bool_), literals=False)
        return json_rows(self.fields, [cells], len(self))


def parse_lines(newline: bytes, data: bytes, origin: Position) -> LineRecords:
    start, end, stop = spans = line_spans(data, newline[0])
    doubtful = range(0 if is_utf8(data) else len(start))
    causes = {row: NOT_UTF8 for row in doubtful if not is_utf8(data[start[row] : stop[row]])}
    keep = end > start
    keep[list(causes)] = False
    return LineRecords(**line_fields(data, origin, spans, keep, causes))
