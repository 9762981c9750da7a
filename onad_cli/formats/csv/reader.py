"""CSV records."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import RECORD_BYTES
from onad_cli.core.names import folded, matching
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.csv import scan
from onad_cli.formats.csv.dialect import BOM, Dialect, header_names
from onad_cli.formats.csv.scan import END, KIND, LINE, START, STOP
from onad_cli.formats.numbers import EITHER, parse_numbers
from onad_cli.formats.records import NOT_UTF8, Position, Records, Reject, is_utf8
from onad_cli.formats.rows import json_cells, json_rows
from onad_cli.numerics.arrays import Bytes, Floats, Ints

_OPEN_QUOTE = f"a quote opens here and does not close within a record ({RECORD_BYTES >> 20} MB)"


@dataclass(kw_only=True)
class CsvRecords(Records):
    format = "csv"

    dialect: Dialect
    edges: Ints

    @property
    def fields(self) -> tuple[str, ...]:
        return self.dialect.names

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.fields)}

    def text(self, name: str) -> Text:
        return self._text(name, trim=True)

    def verbatim(self, name: str) -> Text:
        return self._text(name, trim=False)

    def _text(self, name: str, trim: bool) -> Text:
        if name not in self._columns:
            return Text.empty(len(self))
        column = self._columns[name]
        return scan.cell_text(self.data, self.edges[:, column], self.edges[:, column + 1], trim)

    def numbers(self, names: list[str]) -> tuple[Floats, Bytes]:
        if not all(name in self._columns for name in names):
            return super().numbers(names)
        columns = np.array([self._columns[name] for name in names], np.int64)
        start, end = (np.empty((len(self), len(names)), np.int64) for _ in range(2))
        scan.cell_spans(self.edges, columns, start, end)
        values, status = parse_numbers(
            Text(as_bytes(self.data), start.reshape(-1), end.reshape(-1)), self.decimal
        )
        return values.reshape(start.shape), status.reshape(start.shape)

    def as_json(self) -> Text:
        """A cell that is a JSON number or boolean as it stands becomes one. Text stays text."""
        texts = (self.verbatim(name) for name in self.fields)
        cells = [json_cells(text, text.start == text.end, literals=True) for text in texts]
        return json_rows(self.fields, cells, len(self))

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.edges = self.edges[rows]
        return part


class CsvFramer:
    def __init__(self, dialect: Dialect, settings: Input, decimal: int, source: str) -> None:
        for name, count in Counter(dialect.names).items():
            if count > 1 and not any(matching(pattern, [name]) for pattern in settings.ignore):
                way = f"rename one, or leave them out with --ignore '{name}'"
                raise UsageError(f"{source} has {count} columns named '{name}': {way}")
        self.dialect = dialect
        self._decimal = decimal or (EITHER if dialect.separator == ord(";") else decimal)
        header = dialect.header and scan.split_cells(dialect.header, dialect.separator)
        self._marks = scan.header_marks([c.encode() for c in header.strings()] if header else [])

    def frame(
        self, data: bytes, origin: Position, final: bool
    ) -> Iterator[tuple[Callable[[], Records], Position]]:
        """Blocks of whole records, each with the position after it."""
        while data:
            records = self._block(data, replace(origin, columns=self.dialect.names), final)
            if not records.size:
                return
            origin = replace(records.position, columns=self.dialect.names)
            yield (lambda records=records: records), origin  # type: ignore[misc]
            data = data[records.size :]

    def nothing(self, origin: Position) -> Callable[[], Records]:
        """A block with no records, so that a header alone is passed on too."""
        records = self._block(b"", origin, False)
        return lambda: records

    def _block(self, data: bytes, origin: Position, final: bool) -> CsvRecords:
        """The records up to the first header that puts the columns in another order."""
        dialect = self.dialect
        width = len(dialect.names)
        rows, edges, size, line_count = scan.scan(
            data, dialect.separator, dialect.newline[0], width, final, self._marks
        )
        kinds, rejects = rows[:, KIND], []
        valid = is_utf8(data)
        if valid and not kinds.any():
            edges = edges[: len(rows)]
        else:
            has_edges = (kinds == scan.RECORD) | (kinds == scan.MAYBE_HEADER)
            keep = has_edges.copy()
            doubtful = (kinds > scan.BLANK) | (keep & (not valid))
            for row in np.flatnonzero(doubtful).tolist():
                start, end, stop, line, kind, cells = rows[row].tolist()
                text = data[start:end]
                if kind == scan.MAYBE_HEADER and (names := self._repeated_header(text)):
                    keep[row] = False
                    if names != dialect.names:
                        if row:
                            keep[row:], size, line_count = False, start, line
                            break
                        self.dialect = replace(dialect, names=names, header=text)
                        keep[:], size, line_count = False, stop, int(rows[0, LINE]) + 1
                        dialect = self.dialect
                        origin = replace(origin, columns=names)
                        break
                elif cause := self._cause(text, kind, cells, valid):
                    keep[row] = False
                    rejects.append(Reject(origin.line + line, cause, data[start:stop]))
                elif text.removeprefix(BOM) in dialect.titles:
                    keep[row] = False
            rows, edges = rows[keep], edges[: has_edges.sum()][keep[has_edges]]
        start, end, stop = (np.ascontiguousarray(rows[:, column]) for column in (START, END, STOP))
        return CsvRecords(
            origin=origin,
            data=data,
            start=start,
            end=end,
            stop=stop,
            lines=origin.line + rows[:, LINE],
            size=size,
            next_line=origin.line + line_count,
            rejects=rejects,
            decimal=self._decimal,
            dialect=dialect,
            edges=edges,
        )

    def _repeated_header(self, text: bytes) -> tuple[str, ...] | None:
        cells = scan.split_cells(text.removeprefix(BOM), self.dialect.separator)
        known = {folded(name): name for name in self.dialect.names}
        names = [folded(name) for name in header_names(cells.strings())] if cells else []
        if sorted(names) != sorted(map(folded, self.dialect.names)):
            return None
        is_same = names == [folded(name) for name in self.dialect.names]
        return self.dialect.names if is_same else tuple(known[name] for name in names)

    def _cause(self, text: bytes, kind: int, cells: int, valid: bool) -> str | None:
        bare = text.removeprefix(BOM)
        if bare in self.dialect.titles or (len(bare) == 5 and bare.startswith(b"sep=")):
            return None
        if kind == scan.OPEN_QUOTE:
            return _OPEN_QUOTE
        if kind == scan.WRONG_WIDTH:
            return f"{cells} cell{'s' * (cells != 1)} where {len(self.dialect.names)} are expected"
        return None if valid or is_utf8(text) else NOT_UTF8
