"""CSV records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from onad_cli.core.errors import UsageError
from onad_cli.core.limits import RECORD_BYTES
from onad_cli.core.names import folded, matching
from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.csv import margins, scan
from onad_cli.formats.csv.scan import END, KIND, LINE, START, STOP
from onad_cli.formats.dialect import DECIMALS, Dialect, Parser, ReadingOptions, Unparsed
from onad_cli.formats.numbers import EITHER, parse_numbers
from onad_cli.formats.records import NOT_UTF8, Records, Reject, is_utf8
from onad_cli.formats.registry import CSV
from onad_cli.formats.sniffing import BOM
from onad_cli.formats.spans import Spans
from onad_cli.numerics.arrays import Bytes, Floats, Ints

_RECORDS_AFTER_STRAY_QUOTE = 3
_OPEN_QUOTE = f"a quote opens here and does not close within a record ({RECORD_BYTES >> 20} MB)"


def header_names(cells: list[str]) -> tuple[str, ...]:
    """An unnamed first column is a row index, as pandas and R write it."""
    names = (cell.lstrip("\ufeff").strip('"') if at == 0 else cell for at, cell in enumerate(cells))
    first = "index" if "index" not in cells else "1"
    return tuple(name or (str(at + 1) if at else first) for at, name in enumerate(names))


@dataclass(frozen=True, kw_only=True)
class CsvDialect(Dialect):
    format = CSV

    separator: int
    header: bytes | None
    titles: frozenset[bytes]
    line_end: bytes
    markers: frozenset[bytes] = frozenset()
    """The first words of the comments above the table, such as `#types`."""
    starts_with_value: bool = False
    """Whether the first column has times or numbers, so that a word there stands out."""

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        return CsvParser(self, options, source)

    def continued(self, in_force: tuple[str, ...], earlier: tuple[str, ...]) -> Self:
        names = in_force or (earlier if self.header is None else ())
        is_other = len(names) == len(self.names) and names != self.names
        return replace(self, names=names, header=None) if is_other else self


@dataclass(kw_only=True)
class CsvRecords(Records):
    format = CSV

    spans: Spans
    dialect: CsvDialect
    edges: Ints
    restated: dict[str, Text] = field(default_factory=dict)
    """What a writer of another format gets in place of these columns."""

    @property
    def fields(self) -> tuple[str, ...]:
        return self.dialect.names

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.fields)}

    def text(self, name: str) -> Text:
        return self._text(name, trim=True)

    def verbatim(self, name: str) -> Text:
        return self.restated.get(name) or self._text(name, trim=False)

    def _text(self, name: str, trim: bool) -> Text:
        if name not in self._columns:
            return Text.empty(len(self))
        column = self._columns[name]
        return scan.cell_text(
            self.spans.data, self.edges[:, column], self.edges[:, column + 1], trim
        )

    def numbers(self, names: list[str]) -> tuple[Floats, Bytes]:
        if not all(name in self._columns for name in names):
            return super().numbers(names)
        columns = np.array([self._columns[name] for name in names], np.int64)
        start, end = (np.empty((len(self), len(names)), np.int64) for _ in range(2))
        scan.cell_spans(self.edges, columns, start, end)
        values, status = parse_numbers(
            Text(as_bytes(self.spans.data), start.reshape(-1), end.reshape(-1)), self.decimal
        )
        return values.reshape(start.shape), status.reshape(start.shape)

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.edges = self.edges[rows]
        return part


class CsvParser(Parser):
    def __init__(self, dialect: CsvDialect, options: ReadingOptions, source: str) -> None:
        super().__init__(dialect.newline)
        for name, count in Counter(dialect.names).items():
            if count > 1 and not any(matching(pattern, [name]) for pattern in options.ignore):
                way = f"rename one, or leave them out with --ignore '{name}'"
                raise UsageError(f"{source} has {count} columns named '{name}': {way}")
        self.dialect, decimal = dialect, DECIMALS[options.decimal]
        self._decimal = decimal or (EITHER if dialect.separator == ord(";") else decimal)
        header = dialect.header and scan.split_cells(dialect.header, dialect.separator)
        self._marks = scan.marks_of(
            [c.encode() for c in header.strings()] if header else [], bool(dialect.markers)
        )
        self._has_had_total = False

    def frame(
        self, data: bytes, origin: Position, final: bool
    ) -> Iterator[tuple[Unparsed, Position]]:
        while data:
            records = self._block(data, replace(origin, columns=self.dialect.names), final)
            if not records.spans.size:
                return
            origin = replace(records.spans.position, columns=self.dialect.names)
            yield (lambda records=records: records), origin  # type: ignore[misc]
            data = data[records.spans.size :]

    def opening(self, origin: Position) -> Unparsed:
        records = self._block(b"", origin, False)
        if self.dialect.note and not self.is_resumed:
            records.notes = [f"{origin.source}: a row below the header is {self.dialect.note}"]
        return lambda: records

    def is_stuck(self, lines: bytes) -> bool:
        """After a stray quote, the lines go on being records; within a quoted cell they do not."""
        rest, shape = lines.partition(self.newline)[2], self.dialect
        kinds = scan.scan(rest, shape.separator, self.newline[0], len(shape.names), True).rows[
            :, KIND
        ]
        return int((kinds == scan.RECORD).sum()) >= max(_RECORDS_AFTER_STRAY_QUOTE, len(kinds) / 2)

    def _block(self, data: bytes, origin: Position, final: bool) -> CsvRecords:
        """The records up to the first header that puts the columns in another order."""
        dialect = self.dialect
        width = len(dialect.names)
        rows, edges, size, line_count = scan.scan(
            data, dialect.separator, dialect.newline[0], width, final, self._marks
        )
        kinds, rejects, notes = rows[:, KIND], [], []
        valid = is_utf8(data)
        if valid and not kinds.any():
            edges = edges[: len(rows)]
        else:
            has_edges = (kinds == scan.RECORD) | (kinds == scan.DOUBTFUL)
            keep = has_edges.copy()
            doubtful = (kinds > scan.BLANK) | (keep & (not valid))
            for row in np.flatnonzero(doubtful).tolist():
                start, end, stop, line, kind, cells = rows[row].tolist()
                text = data[start:end]
                if kind == scan.DOUBTFUL and (names := self._repeated_header(text)):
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
                elif self._is_comment(text, kind):
                    keep[row] = False
                elif self._may_be_total(text):
                    is_last = not (has_edges[row + 1 :].any())
                    if is_last and not (final or dialect.starts_with_value):
                        # Only the end of the input tells it from a category of that name.
                        keep[row:], size, line_count = False, start, line
                        break
                    self._has_had_total = not (is_last or dialect.starts_with_value)
                    if not self._has_had_total:
                        keep[row] = False
                        where = f"{origin.source}, line {origin.line + line}"
                        notes.append(f"{where}: taken for a total, and skipped")
                    elif cause := self._cause(text, kind, cells, valid):
                        keep[row] = False
                        rejects.append(Reject(origin.line + line, cause, data[start:stop]))
                elif cause := self._cause(text, kind, cells, valid):
                    keep[row] = False
                    rejects.append(Reject(origin.line + line, cause, data[start:stop]))
                elif text.removeprefix(BOM) in dialect.titles:
                    keep[row] = False
            rows, edges = rows[keep], edges[: has_edges.sum()][keep[has_edges]]
        start, end, stop = (np.ascontiguousarray(rows[:, column]) for column in (START, END, STOP))
        return CsvRecords(
            source=origin.source,
            lines=origin.line + rows[:, LINE],
            spans=Spans(origin, data, start, end, stop, size, origin.line + line_count),
            rejects=rejects,
            notes=notes,
            decimal=self._decimal,
            dialect=dialect,
            edges=edges,
        )

    def _is_comment(self, text: bytes, kind: int) -> bool:
        """In a file that starts with comments. A cell such as `#12` is none."""
        if not (self.dialect.markers and text.startswith(b"#")):
            return False
        return kind == scan.WRONG_WIDTH or margins.marker_of(text) in self.dialect.markers

    def _may_be_total(self, text: bytes) -> bool:
        cells = None if self._has_had_total else scan.split_cells(text, self.dialect.separator)
        return bool(cells and len(self.dialect.names) > 1 and margins.is_total(cells.strings()))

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
            width, hint = len(self.dialect.names), ""
            if cells == width + 1 and text.rstrip()[-1] == self.dialect.separator:
                hint = "; the last is empty, so end the header with a separator too"
            elif cells > width == 2:
                hint = "; if a table starts here, cut the lines above it"
            return f"{cells} cell{'s' * (cells != 1)} where {width} are expected{hint}"
        return None if valid or is_utf8(text) else NOT_UTF8
