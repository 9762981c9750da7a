"""A block of records in any format: their fields, and where they came from."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from onad_cli.core.names import is_glob, matching
from onad_cli.core.position import Position
from onad_cli.core.text import Text, number_text
from onad_cli.formats.json_text import members, pairs_of
from onad_cli.formats.numbers import MISSING, NUMBER, UNSETTLED, parse_numbers
from onad_cli.formats.registry import JSONL, Format
from onad_cli.formats.rows import json_cells, json_rows
from onad_cli.formats.spans import Spans
from onad_cli.numerics.arrays import Bytes, Flags, Floats, Ints

NOT_UTF8 = "not UTF-8 (for another encoding, use --encoding)"
_NO_ROWS = np.zeros(0, np.int64)
Flat = dict[str, str | float]


class Reject(NamedTuple):
    line: int
    cause: str
    """Empty for a further piece of an overlong record."""
    data: bytes


class Cells(NamedTuple):
    """One field as it is stored: numbers, text, or text in some rows and numbers in the rest."""

    numbers: Floats | None = None
    text: Text | None = None
    text_rows: Ints | None = None


def _typed_cells(text: Text, cells: Cells) -> list[str | float]:
    """A number stays one, whatever the decimal mark, unless its text says more than it does."""
    if cells.numbers is None:
        return [*text.strings()]
    both = zip(
        text.strings(), number_text(cells.numbers).strings(), cells.numbers.tolist(), strict=True
    )
    return [number if own == written != "" else own for own, written, number in both]


@dataclass(kw_only=True)
class Records:
    format: ClassVar[Format] = JSONL
    has_fixed_fields: ClassVar[bool] = True
    """Whether every record has the same fields, so that an absent one will never come."""

    source: str
    lines: Ints
    rejects: list[Reject] = field(default_factory=list)
    """The bad records among these."""
    notes: list[str] = field(default_factory=list)
    """About rows that were skipped on a guess."""
    decimal: int = UNSETTLED
    spans: Spans | None = None
    """None for records that were never text."""
    derived: dict[str, Text] = field(default_factory=dict)
    """What a step has found out about each record. These are not among its `fields`."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def fields(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def is_positional(self) -> bool:
        """Whether the fields have no names, only the numbers 1, 2, 3..."""
        return bool(self.fields) and self.fields[0] == "1"

    def where(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def text(self, name: str) -> Text:
        """A field as text; empty where it is absent."""
        raise NotImplementedError

    def key_part(self, entry: str, below: str = "") -> Text:
        """A field as text or, for a glob, all that it matches. `below` leads each field's name."""
        if entry in self.derived:
            return self.derived[entry]
        if below + entry in self.fields or not is_glob(entry):
            return self.text(below + entry)
        names = matching(entry, [n.removeprefix(below) for n in self.fields if n.startswith(below)])
        return members(pairs_of({name: self.text(below + name) for name in names}, len(self)))

    def with_decimal(self, decimal: int) -> Self:
        if decimal == self.decimal:
            return self
        other = self._copy()
        other.decimal = decimal
        return other

    def known_times(self) -> Floats | None:
        """Of records that a step has made, whatever the input calls its time."""
        return None

    def known_labels(self) -> Floats | None:
        return None

    def misfits(self) -> Ints:
        """The rows that are kept as text alone, since they do not fit the format."""
        return _NO_ROWS

    def verbatim(self, name: str) -> Text:
        """Like `text`, with any padding kept."""
        return self.text(name)

    def cells(self, name: str) -> Cells:
        return Cells(text=self.text(name))

    def as_json(self) -> Text:
        """Each record as one object. A cell that is a JSON number or boolean becomes one."""
        texts = (self.verbatim(name) for name in self.fields)
        cells = [json_cells(text, text.start == text.end, literals=True) for text in texts]
        return json_rows(self.fields, cells, len(self))

    def flat(self) -> list[Flat]:
        """Each record's own fields."""
        columns = [_typed_cells(self.text(name), self.cells(name)) for name in self.fields]
        rows = zip(*columns, strict=True) if columns else [()] * len(self)
        return [dict(zip(self.fields, row, strict=True)) for row in rows]

    def numbers(self, names: list[str]) -> tuple[Floats, Bytes]:
        """A matrix of values, NaN for missing, and the status of each cell."""
        values = np.full((len(self), len(names)), np.nan)
        parsed = []
        for column, name in enumerate(names):
            cells = self.cells(name)
            if cells.numbers is not None:
                values[:, column] = cells.numbers
            if cells.text is not None:
                rows = slice(None) if cells.text_rows is None else cells.text_rows
                values[rows, column], found = parse_numbers(cells.text, self.decimal)
                parsed.append((rows, column, found))
        values += 0.0  # -0 and 0 are one number, whichever parser read it
        absent = ~np.isfinite(values)
        status = np.full(values.shape, NUMBER, np.uint8)
        if absent.any():
            values[absent], status[absent] = np.nan, MISSING
        for rows, column, found in parsed:
            status[rows, column] = found
        return values, status

    def split(self, count: int) -> tuple[Self, Self]:
        """The first `count` records, and the rest. Bad records go with the record before them."""
        if count >= len(self):
            rest = self.emptied()
            rest.rejects = []
            return self, rest
        head, rest = self._slice(slice(0, count)), self._slice(slice(count, None))
        line = int(self.lines[count])
        if self.spans and head.spans:
            head.spans = replace(head.spans, size=int(self.spans.start[count]), next_line=line)
        head.rejects = [reject for reject in self.rejects if reject.line < line]
        rest.rejects = self.rejects[len(head.rejects) :]
        return head, rest

    def row(self, at: int) -> Self:
        return self._slice(slice(at, at + 1))

    def emptied(self) -> Self:
        """No records, but the same bad ones and the same place in the input."""
        return self._slice(slice(len(self), len(self)))

    def until_first_reject(self) -> Self:
        """The records before the first bad one, and that one as the only reject."""
        count = int(np.searchsorted(self.lines, self.rejects[0].line))
        head = self._slice(slice(0, count))
        head.rejects = self.rejects[:1]
        if spans := head.spans:
            size = int(spans.stop[-1]) if count else 0
            line = spans.origin.line + spans.data.count(b"\n", 0, size)
            head.spans = replace(spans, size=size, next_line=line)
        return head

    def _copy(self) -> Self:
        """As `copy.copy` would, in a fifth of the time."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    def _slice(self, rows: slice) -> Self:
        part = self._copy()
        part.lines, part.spans = self.lines[rows], self.spans and self.spans.take(rows)
        part.derived = {name: text.take(rows) for name, text in self.derived.items()}
        return part


def line_records(
    data: bytes,
    origin: Position,
    bounds: tuple[Ints, Ints, Ints],
    keep: Flags,
    causes: dict[int, str],
) -> dict[str, Any]:
    """The arguments of `Records` of one line each. `causes` are those of the bad lines."""
    (start, end, stop), rows = bounds, keep.nonzero()[0]
    bad = [
        Reject(origin.line + r, why, data[start[r] : stop[r]]) for r, why in sorted(causes.items())
    ]
    next_line = origin.line + len(keep)
    kept = slice(None) if len(rows) == len(keep) else rows
    spans = Spans(origin, data, start[kept], end[kept], stop[kept], len(data), next_line)
    return {"source": origin.source, "lines": origin.line + rows, "rejects": bad, "spans": spans}


def is_utf8(data: bytes | bytearray) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False
