"""Records whose fields were found in lines of text. Each also has its whole text, as `line`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import orjson

from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.json_text import LONGEST_ESCAPE, Spans, escape
from onad_cli.formats.lines import FIELD as LINE
from onad_cli.formats.records import Flat, Records
from onad_cli.formats.rows import is_literal
from onad_cli.numerics.arrays import Bytes, Flags, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.vectors import copy

_OPEN, _CLOSE, _QUOTE, _COMMA = b'{}",'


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
    def _by_code(self) -> tuple[Ints, Ints, Ints]:
        order = np.argsort(self.code.astype(np.uint16), kind="stable")
        edges = np.append(0, np.bincount(self.code, minlength=len(self.names)).cumsum())
        return order, edges, np.arange(len(self.stop)).repeat(np.diff(self.stop, prepend=0))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        counts = np.diff(self._by_code[1]).tolist()
        return (*(n for n, code in self.codes.items() if code in self.always or counts[code]), LINE)

    def column(self, name: str) -> Text:
        start, end = np.zeros((2, len(self.stop)), np.int64)
        if (code := self.codes.get(name)) is not None:
            order, edges, rows = self._by_code
            own = order[edges[code] : edges[code + 1]]
            start[rows[own]], end[rows[own]] = self.cells.start[own], self.cells.end[own]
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
            source, place = (lines, row) if is_line else (cells, at)
            key, value = (
                keys[0][keys[1][own] : keys[2][own]],
                source[0][source[1][place] : source[2][place]],
            )
            copy(key, out[size:])
            size += len(key)
            quotes = int(is_line or own < worded or not is_literal(value))
            out[size] = _QUOTE
            size = escape(value, out, size + quotes) + quotes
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
        return np.flatnonzero(~self.fits[self._rows])

    def flat(self) -> list[Flat]:
        return [{n: cell for n, cell in row.items() if cell != ""} for row in super().flat()]

    def as_json(self) -> Text:
        table, lines, ends = self.table, self.text(LINE), np.empty(len(self), np.int64)
        keys = Text.of_bytes([orjson.dumps(name) + b":" for name in (*table.codes, LINE)])
        first, stop = np.append(0, table.stop)[self._rows], table.stop[self._rows]
        # Memory that is not written to costs nothing.
        texts = LONGEST_ESCAPE * sum((each.end - each.start).sum() for each in (table.cells, lines))
        names = (keys.end - keys.start + len('"",')).take(table.code).sum() + 16 * len(self)
        out, spans = (
            np.empty(texts + names, np.uint8),
            (each.spans for each in (table.cells, keys, lines)),
        )
        _as_json(first, stop, table.code, table.worded, *spans, out, ends)  # type: ignore[call-arg,arg-type]
        return Text(as_bytes(out[: ends[-1:].sum()]), np.append(0, ends)[:-1], ends)

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.first_row += rows.start
        return part
