"""Scored records as JSON Lines or CSV. In the input's own format, their bytes are untouched."""

import numpy as np
import orjson

from onad_cli.core.errors import UsageError, listing
from onad_cli.core.names import folded
from onad_cli.core.results import Reason, Results
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.append import Layout, Spans, append_fields
from onad_cli.formats.csv.dialect import header_names, newline_of
from onad_cli.formats.csv.reader import CsvRecords
from onad_cli.formats.csv.scan import split_cells
from onad_cli.formats.jsonl.reader import JsonRecords
from onad_cli.formats.records import Records
from onad_cli.formats.rows import csv_cell, csv_rows
from onad_cli.formats.writer import Chunk, Style, Writer, why_text
from onad_cli.numerics.arrays import Ints

_WORDS = (b"false", b"true")


class _LineWriter(Writer):
    layout: Layout

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, drift: bool) -> bytes:
        raise NotImplementedError

    def appended(self, spans: Spans, results: Results, rows: Ints) -> memoryview:
        special = {}
        if results.why or self.style.has_drift:
            places = np.flatnonzero(results.anomaly[rows] | results.drift[rows])
            odd = rows[places]
            columns = (places, odd, results.anomaly[odd], results.alert[odd], results.drift[odd])
            special = {
                place: self.tail(anomaly, alert, results.why.get(row), drift)
                for place, row, anomaly, alert, drift in zip(
                    *(c.tolist() for c in columns), strict=True
                )
            }
        usual = self.tail(False, False, None, False)
        return append_fields(
            spans, results.score[rows], results.p[rows], self.layout, usual, special
        )


def _own_spans(records: Records, rows: Ints) -> Spans:
    chosen = slice(None) if len(rows) == len(records) else rows
    spans = (records.start[chosen], records.end[chosen], records.stop[chosen])
    return Spans(as_bytes(records.data), *spans)


class JsonWriter(_LineWriter):
    def __init__(self, style: Style) -> None:
        super().__init__(style)
        score, p, *self._keys = (b",%b:" % orjson.dumps(name) for name in style.names)
        self.layout = Layout(score, p, b"null", b"\n", is_json=True)

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, drift: bool) -> bytes:
        values = (_WORDS[anomaly], _WORDS[alert], orjson.dumps(why), _WORDS[drift])
        return b"".join([key + value for key, value in zip(self._keys, values, strict=False)])

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(rows):
            return []
        if isinstance(records, JsonRecords) and records.is_plain:
            spans = _own_spans(records, rows)
        else:
            spans = Spans.of(records.as_json().take(rows), closing=1)
        return [self.appended(spans, results, rows)]


class CsvWriter(_LineWriter):
    """The first block that it gets fixes the columns, unless the file already has a header."""

    def __init__(self, style: Style, separator: str | None = None) -> None:
        super().__init__(style)
        self._separator = separator
        self._columns: tuple[str, ...] | None = None
        self._dropped: set[str] = set()

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, drift: bool) -> bytes:
        text = csv_cell(why_text(why), self.separator).encode() if why else b""
        cells = [b"", _WORDS[anomaly], _WORDS[alert], text, *[_WORDS[drift]] * self.style.has_drift]
        return self.layout.before_p.join(cells)

    def _begin(self, records: Records) -> bytes:
        dialect = records.dialect if isinstance(records, CsvRecords) else None
        self.separator = self._separator or (chr(dialect.separator) if dialect else ",")
        mark = self.separator.encode()
        self.layout = Layout(mark, mark, b"", dialect.line_end if dialect else b"\n", False)
        self._columns = records.fields
        if dialect and records.is_positional and dialect.header is None:
            return b""
        if self.style.earlier:
            self._columns = self._earlier_columns()
            return b""
        names = [
            csv_cell(name, self.separator, guard=not dialect).encode() for name in self._columns
        ]
        if dialect and dialect.header and dialect.separator == mark[0]:
            names = [dialect.header]
        ours = [csv_cell(name, self.separator).encode() for name in self.style.names]
        return mark.join(names + ours) + self.layout.line_end

    def _earlier_columns(self) -> tuple[str, ...]:
        first = self.style.earlier.split(newline_of(self.style.earlier, True) or b"\n")[0]
        cells = split_cells(first.rstrip(b"\r"), ord(self.separator))
        names, ours = header_names(cells.strings()) if cells else (), self.style.names
        if list(names[-len(ours) :]) != ours:
            raise UsageError("the output file has another header than this run's: use a new file")
        return names[: -len(ours)]

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not (len(records) or isinstance(records, CsvRecords)):
            return []
        header = self._begin(records) if self._columns is None else b""
        if not len(rows):
            return [header]
        is_same = (
            isinstance(records, CsvRecords) and chr(records.dialect.separator) == self.separator
        )
        if is_same and _folded(records.fields) == _folded(self._columns or ()):
            spans = _own_spans(records, rows)
        else:
            spans = Spans.of(self._by_name(records, rows))
        return [header, self.appended(spans, results, rows)]

    def _by_name(self, records: Records, rows: Ints) -> Text:
        columns, is_csv = self._columns or (), isinstance(records, CsvRecords)
        by_folded = dict(zip(_folded(records.fields), records.fields, strict=True))
        present = set(records.fields)
        names = [n if n in present or not is_csv else by_folded.get(folded(n), n) for n in columns]
        if extra := sorted(present - set(names) - self._dropped):
            problem = (
                f"{records.origin.source} has fields that the CSV header lacks: {listing(extra)}"
            )
            if is_csv:
                raise UsageError(
                    f"{problem}; score it in a run of its own, or use --output-format jsonl"
                )
            self._dropped.update(extra[:1000])
            self.style.notify(f"{problem}; they are left out, which --output-format jsonl avoids")
        cells = [records.verbatim(name).take(rows) for name in names]
        return csv_rows(cells, len(rows), self.separator, guard=not is_csv)


def _folded(names: tuple[str, ...]) -> list[str]:
    return [folded(name) for name in names]
