"""Scored records as CSV."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import orjson

from onad_cli.core.errors import UsageError, listing
from onad_cli.core.names import folded
from onad_cli.core.results import BAND_PARTS, Reason, Results
from onad_cli.core.text import Text, number_text
from onad_cli.formats.append import Cuts, Layout
from onad_cli.formats.csv.reader import CsvRecords, header_names
from onad_cli.formats.csv.scan import split_cells
from onad_cli.formats.line_writer import LineWriter
from onad_cli.formats.records import Records
from onad_cli.formats.rows import csv_cell, csv_rows, join_cells, json_cells
from onad_cli.formats.sniffing import newline_of
from onad_cli.formats.writer import Chunk, Style, why_text
from onad_cli.numerics.arrays import Ints

_BOOLEANS = ("false", "true")
_EXTRA = "extra"


class CsvWriter(LineWriter):
    """The first block that it gets fixes the columns, unless the file already has a header."""

    fixed_separator: ClassVar[str | None] = None

    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        dialect = first.dialect if isinstance(first, CsvRecords) else None
        self.separator, line_end = separator_and_line_end(first, self.fixed_separator)
        mark = self.separator.encode()
        self.layout = Layout(mark, mark, b"", line_end, False)
        self._columns = first.fields
        self._dropped: set[str] = set()
        self._has_extra = not (first.has_fixed_fields or style.all_fields)
        """Whether a last column keeps, as JSON, the fields that the header lacks."""
        if style.all_fields and not (first.has_fixed_fields or style.earlier):
            self._columns = tuple(dict.fromkeys([*first.fields, *style.all_fields()]))
        if dialect and first.is_positional and dialect.header is None:
            return
        if style.earlier:
            self.header = style.earlier.split(newline_of(style.earlier, True) or b"\n")[0]
            self._columns = self._columns_of(self.header.rstrip(b"\r"))
            self.header = self.header.rstrip(b"\r") + line_end
            return
        names = [csv_cell(name, self.separator, not dialect).encode() for name in self._columns]
        if dialect and dialect.header and dialect.separator == mark[0]:
            names = [dialect.header]
        ours = [
            csv_cell(name, self.separator).encode()
            for name in (
                *style.names,
                *style.band_names,
                *style.template_names,
                *[style.prefix + _EXTRA] * self._has_extra,
            )
        ]
        self.header = mark.join(names + ours) + line_end

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, more: list[Any]) -> bytes:
        cells = (
            _BOOLEANS[value] if type(value) is bool else csv_cell(str(value or ""), self.separator)
            for value in (None, anomaly, alert, why and why_text(why), *more)
        )
        return self.separator.join(cells).encode()

    def band(self, results: Results, rows: Ints) -> Text:
        columns = map(number_text, self.style.band_columns(results, rows))
        return csv_rows([Text.empty(len(rows)), *columns], len(rows), self.separator, guard=False)

    def templates(self, columns: list[Text]) -> Text:
        rows = len(columns[0])
        return csv_rows([Text.empty(rows), *columns], rows, self.separator, guard=True)

    def last_columns(self, records: Records, rows: Ints) -> list[Text]:
        if not self._has_extra:
            return []
        known, nothing = set(self._columns), Text.empty(len(rows))
        names, others = [name for name in records.fields if name not in known], nothing
        if names:
            others = _as_objects({name: records.verbatim(name).take(rows) for name in names})
        return [csv_rows([nothing, others], len(rows), self.separator, guard=False)]

    def _columns_of(self, header: bytes) -> tuple[str, ...]:
        cells = split_cells(header, ord(self.separator))
        names, ours = header_names(cells.strings()) if cells else (), self.style.names
        if self.style.band_fields is not None:
            lead = f"{self.style.prefix}{BAND_PARTS[0]}."
            fields = tuple(name.removeprefix(lead) for name in names if name.startswith(lead))
            self.style = replace(self.style, band_fields=fields or self.style.band_fields)
            ours += self.style.band_names
        ours += self.style.template_names
        self._has_extra = names[-1:] == (self.style.prefix + _EXTRA,)
        ours += [self.style.prefix + _EXTRA] * self._has_extra
        if list(names[-len(ours) :]) != ours:
            raise UsageError("the output file has another header than this run's: use a new file")
        return names[: -len(ours)]

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(rows):
            return []
        if (
            isinstance(records, CsvRecords)
            and chr(records.dialect.separator) == self.separator
            and _folded(records.fields) == _folded(self._columns)
        ):
            cuts = Cuts.own(records.spans, rows)
        else:
            cuts = Cuts.of(self._by_name(records, rows))
        return [self.appended(cuts, records, results, rows)]

    def _by_name(self, records: Records, rows: Ints) -> Text:
        columns, is_csv = self._columns, isinstance(records, CsvRecords)
        by_folded = dict(zip(_folded(records.fields), records.fields, strict=True))
        present = set(records.fields)
        names = [n if n in present or not is_csv else by_folded.get(folded(n), n) for n in columns]
        if not self._has_extra and (extra := sorted(present - set(names) - self._dropped)):
            problem = f"{records.source} has fields that the CSV header lacks: {listing(extra)}"
            if is_csv:
                raise UsageError(
                    f"{problem}; score it in a run of its own, or use --output-format jsonl"
                )
            self._dropped.update(extra[:1000])
            self.style.notify(f"{problem}; they are left out, which --output-format jsonl avoids")
        cells = [records.verbatim(name).take(rows) for name in names]
        return csv_rows(cells, len(rows), self.separator, guard=not is_csv)


class TsvWriter(CsvWriter):
    fixed_separator = "\t"


def separator_and_line_end(records: Records, separator: str | None) -> tuple[str, bytes]:
    """Those of the records, if they are CSV and no separator is asked for."""
    if isinstance(records, CsvRecords):
        return separator or chr(records.dialect.separator), records.dialect.line_end
    return separator or ",", b"\n"


def _as_objects(columns: dict[str, Text]) -> Text:
    """Each row's cells that are not empty, as JSON; nothing if all are."""
    rows = len(next(iter(columns.values())))
    bare, members = np.zeros(rows, np.bool_), []

    def unless_empty(text: Text, source: Text) -> Text:
        return replace(text, end=np.where(source.end > source.start, text.end, text.start))

    for name, text in columns.items():
        own = join_cells([(b",%b:" % orjson.dumps(name), *json_cells(text, bare, True))], rows)
        members.append((b"", unless_empty(own, text), bare))
    joined = join_cells(members, rows)
    inside = replace(joined, start=np.minimum(joined.start + 1, joined.end))
    return unless_empty(
        join_cells([(b"{", inside, bare), (b"}", Text.empty(rows), bare)], rows), joined
    )


def _folded(names: tuple[str, ...]) -> list[str]:
    return [folded(name) for name in names]
