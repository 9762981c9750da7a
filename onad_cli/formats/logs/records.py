"""Records whose fields were found in lines of text. Each also has its whole text, as `line`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import orjson

from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.json_text import LONGEST_ESCAPE, Spans, escape
from onad_cli.formats.lines import FIELD as LINE
from onad_cli.formats.records import Flat, Records
from onad_cli.formats.rows import is_literal
from onad_cli.numerics.arrays import Bytes, Flags, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.octets import put_span

_OPEN, _CLOSE, _QUOTE, _COMMA = b'{}",'


class _Sorted(NamedTuple):
    """Cells, field after field. Those of each code lie from `first` up to `stop`."""

    first: Ints
    stop: Ints
    row: Ints
    start: Ints
    end: Ints


@kernel
def _sort(code: Ints, cells: Spans, stop: Ints, out: _Sorted) -> None:
    """Of two cells of one name in a record, the last counts."""
    for own in code:
        out.stop[own] += 1
    total = first = 0
    for own in range(len(out.first)):
        out.first[own], out.stop[own], total = total, total, total + out.stop[own]
    for row in range(len(stop)):
        for at in range(first, stop[row]):
            own, place = code[at], out.stop[code[at]]
            place -= place > out.first[own] and out.row[place - 1] == row
            out.row[place], out.start[place], out.end[place] = row, cells[1][at], cells[2][at]
            out.stop[own] = place + 1
        first = stop[row]


@dataclass(frozen=True)
class Table:
    """The cells of a block, record after record. `code` is a place in `names`."""

    names: Sequence[str]
    code: Ints
    cells: Text
    stop: Ints
    always: range = range(0)
    """These codes count as fields even where no record has them."""
    worded: int = 0
    """The first so many hold text, even where it looks like a number."""

    def __reduce__(self) -> tuple[object, ...]:
        """Without what is cached, since the cells are packed anew."""
        return Table, (self.names, self.code, self.cells, self.stop, self.always, self.worded)

    @cached_property
    def codes(self) -> dict[str, int]:
        """A name that is taken gets an underscore before it."""
        codes: dict[str, int] = {}
        for code, name in enumerate(self.names):
            while name in codes or name == LINE:
                name = f"_{name}"
            codes[name] = code
        return codes

    @cached_property
    def _by_code(self) -> _Sorted:
        ends = np.zeros((2, len(self.names)), np.int64)
        places = np.empty((3, len(self.code)), np.int64)
        found = _Sorted(*ends, *places)
        _sort(self.code, self.cells.spans, self.stop, found)
        return found

    @cached_property
    def fields(self) -> tuple[str, ...]:
        is_there = (self._by_code.stop > self._by_code.first).tolist()
        return (
            *(n for n, code in self.codes.items() if code in self.always or is_there[code]),
            LINE,
        )

    def column(self, name: str) -> Text:
        found, code = self._by_code, self.codes.get(name)
        own = slice(0, 0) if code is None else slice(found.first[code], found.stop[code])
        if own.stop - own.start == len(self.stop):
            return Text(self.cells.data, found.start[own], found.end[own])
        start, end = np.zeros((2, len(self.stop)), np.int64)
        start[found.row[own]], end[found.row[own]] = found.start[own], found.end[own]
        return Text(self.cells.data, start, end)


@kernel
def _as_json(
    first: Ints,
    stop: Ints,
    code: Ints,
    worded: int,
    cells: Spans,
    keys: Spans,
    lines: Spans,
    out: Bytes,
    ends: Ints,
) -> None:
    size = 0
    for row in range(len(ends)):
        out[size] = _OPEN
        size += 1
        for at in range(first[row], stop[row] + 1):
            is_line = at == stop[row]
            own = len(keys[1]) - 1 if is_line else code[at]
            text, start, end = lines if is_line else cells
            place = row if is_line else at
            size = put_span(out, size, keys[0], keys[1][own], keys[2][own])
            is_text = is_line or own < worded or not is_literal(text[start[place] : end[place]])
            quotes = int(is_text)
            out[size] = _QUOTE
            size = escape(text, start[place], end[place], out, size + quotes) + quotes
            out[size - 1] = _QUOTE if quotes else out[size - 1]
            out[size] = _CLOSE if is_line else _COMMA
            size += 1
        ends[row] = size


@dataclass(kw_only=True)
class LogRecords(Records):
    has_fixed_fields = False
    table: Table
    fits: Flags
    first_row: int = 0

    @property
    def fields(self) -> tuple[str, ...]:
        return self.table.fields

    @property
    def _rows(self) -> slice:
        return slice(self.first_row, self.first_row + len(self))

    def text(self, name: str) -> Text:
        assert self.spans
        return self.spans.content() if name == LINE else self.table.column(name).take(self._rows)

    def misfits(self) -> Ints:
        return (~self.fits[self._rows]).nonzero()[0]

    def flat(self) -> list[Flat]:
        return [{n: cell for n, cell in row.items() if cell != ""} for row in super().flat()]

    def as_json(self) -> Text:
        table, lines, ends = self.table, self.text(LINE), np.empty(len(self), np.int64)
        keys = Text.of_bytes([orjson.dumps(name) + b":" for name in (*table.codes, LINE)])
        first, stop = np.append(0, table.stop)[self._rows], table.stop[self._rows]
        # Memory that is not written to costs nothing. No two cells overlap.
        texts = LONGEST_ESCAPE * (len(table.cells.data) + len(lines.data))
        names = int(np.bincount(table.code, minlength=len(keys)) @ (keys.end - keys.start + 3))
        out = np.empty(texts + names + 16 * len(self) + 8, np.uint8)
        spans = (each.spans for each in (table.cells, keys, lines))
        _as_json(first, stop, table.code, table.worded, *spans, out, ends)  # type: ignore[call-arg,arg-type]
        return Text(as_bytes(out[: ends[-1:].sum()]), np.append(0, ends)[:-1], ends)

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.first_row += rows.start
        return part
