"""A block of records in any format: their bytes, their fields, and where they came from."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.numbers import MISSING, NUMBER, UNSETTLED, parse_numbers
from onad_cli.numerics.arrays import Bytes, Flags, Floats, Ints

FINGERPRINT_BYTES = 2048
NOT_UTF8 = "not UTF-8 (for another encoding, use --encoding)"


@dataclass(frozen=True)
class Position:
    """A place between two records of an input, with the bytes by which to know that input again."""

    source: str
    offset: int = 0
    line: int = 1
    head: bytes = b""
    tail: bytes = b""
    columns: tuple[str, ...] = ()
    """The CSV header in force."""

    def after(self, data: bytes, size: int, line: int) -> "Position":
        """The position once `data[:size]` is passed, which is the start of `line`."""
        last = data[max(size - FINGERPRINT_BYTES, 0) : size]
        return replace(
            self,
            offset=self.offset + size,
            line=line,
            head=self.head + data[: min(size, FINGERPRINT_BYTES - len(self.head))],
            tail=(self.tail + last)[-FINGERPRINT_BYTES:],
        )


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


@dataclass(kw_only=True)
class Records:
    format: ClassVar[str]
    has_fixed_fields: ClassVar[bool] = True
    """Whether every record has the same fields, so that an absent one will never come."""

    origin: Position
    data: bytes
    start: Ints
    end: Ints
    """Where our fields go: before the line end, or before an object's closing brace."""
    stop: Ints
    lines: Ints
    size: int
    next_line: int
    rejects: list[Reject] = field(default_factory=list)
    decimal: int = UNSETTLED
    ends_input: bool = False
    decoded: Any = None
    """A place for the decoded batch, which a worker thread may have ready."""

    def __len__(self) -> int:
        return len(self.start)

    @property
    def fields(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def is_positional(self) -> bool:
        """Whether the fields have no names, only the numbers 1, 2, 3..."""
        return bool(self.fields) and self.fields[0] == "1"

    def text(self, name: str) -> Text:
        """A field as text; empty where it is absent."""
        raise NotImplementedError

    def verbatim(self, name: str) -> Text:
        """Like `text`, with any padding kept."""
        return self.text(name)

    def cells(self, name: str) -> Cells:
        return Cells(text=self.text(name))

    def as_json(self) -> Text:
        """Each record as one JSON object."""
        raise NotImplementedError

    def flat(self) -> list[dict[str, str]]:
        """Each record's own fields, as text."""
        columns = [self.text(name).strings() for name in self.fields]
        return [dict(zip(self.fields, row, strict=True)) for row in zip(*columns, strict=True)]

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

    @property
    def position(self) -> Position:
        """The place after these records."""
        return self.origin.after(self.data, self.size, self.next_line)

    def raw(self) -> Text:
        return Text(as_bytes(self.data), self.start, self.end)

    def split(self, count: int) -> tuple[Self, Self]:
        """The first `count` records and the rest, of which there must be some."""
        head, rest = self._slice(slice(0, count)), self._slice(slice(count, None))
        head.size, head.next_line = int(self.start[count]), int(self.lines[count])
        head.rejects = [reject for reject in self.rejects if reject.line < head.next_line]
        rest.rejects = self.rejects[len(head.rejects) :]
        head.ends_input = False
        return head, rest

    def until_first_reject(self) -> Self:
        """The records before the first bad one, and that one as the only reject."""
        reject = self.rejects[0]
        count = int(np.searchsorted(self.lines, reject.line))
        head = self._slice(slice(0, count))
        head.rejects, head.ends_input = [reject], False
        head.size = int(self.stop[count - 1]) if count else 0
        lines = self.data.count(b"\n", 0, head.size)
        head.next_line = self.origin.line + lines
        return head

    def _slice(self, rows: slice) -> Self:
        part = copy.copy(self)
        part.start, part.end, part.stop = self.start[rows], self.end[rows], self.stop[rows]
        part.lines, part.decoded = self.lines[rows], None
        return part


def spanless(origin: Position, rows: int) -> dict[str, Any]:
    """The arguments of `Records` that did not come from lines of text."""
    nowhere = np.zeros(rows, np.int64)
    lines = origin.line + np.arange(rows)
    spans = {"data": b"", "start": nowhere, "end": nowhere, "stop": nowhere, "size": 0}
    return {"origin": origin, "lines": lines, "next_line": origin.line + rows, **spans}


def line_fields(
    data: bytes,
    origin: Position,
    spans: tuple[Ints, Ints, Ints],
    keep: Flags,
    causes: dict[int, str],
) -> dict[str, Any]:
    """The arguments of `Records` of one line each. `causes` are those of the bad lines."""
    (start, end, stop), rows = spans, np.flatnonzero(keep)
    bad = [
        Reject(origin.line + r, why, data[start[r] : stop[r]]) for r, why in sorted(causes.items())
    ]
    places = {
        "start": start[rows],
        "end": end[rows],
        "stop": stop[rows],
        "lines": origin.line + rows,
    }
    whole = {
        "origin": origin,
        "data": data,
        "size": len(data),
        "next_line": origin.line + len(keep),
    }
    return whole | places | {"rejects": bad}


def line_spans(data: bytes, newline: int = 10) -> tuple[Ints, Ints, Ints]:
    """For each line: its start, the end of its content, and the end of its line end."""
    view = as_bytes(data)
    end = np.flatnonzero(view == newline)
    stop = end + 1
    if data and data[-1] != newline:
        end, stop = np.append(end, len(data)), np.append(stop, len(data))
    start = np.empty_like(stop)
    start[:1], start[1:] = 0, stop[:-1]
    end -= (view[end - 1] == 13) & (end > start)
    return start, end, stop


def is_utf8(data: bytes | bytearray) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False
