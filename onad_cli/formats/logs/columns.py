"""Tables that are aligned by spaces, as vmstat, iostat and sar print them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onad_cli.core.limits import COLUMNS as MOST_COLUMNS
from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.dialect import ReadingOptions, Unparsed
from onad_cli.formats.log_words import digits_end, is_digit, time_end
from onad_cli.formats.logs.cells import past_spaces, word_end
from onad_cli.formats.logs.parser import Entries, LogParser
from onad_cli.formats.logs.records import LogRecords, Table
from onad_cli.formats.registry import COLUMNS
from onad_cli.numerics.arrays import Bytes, Flags, Ints
from onad_cli.numerics.jit import helper, kernel

_NAME, _NUMBER, _TIME = range(3)
_MINUS, _COLON, _SLASH = b"-:/"
# The kernel's version, sar's totals and restarts, and the line that `iostat -t` gives a time.
_BANNER = re.compile(rb"Linux \d|Average:|.{0,20}LINUX RESTART|[\d/.:T+ -]+( [AP]M)?\s*$")
_ALIGNED = re.compile(rb"^ |\S  +\S|--|%\w|\w/s\b")


@helper
def _is_number(word: Bytes) -> bool:
    """With at most a short unit."""
    letters = 0
    for byte in word:
        letters += byte > _COLON
    return is_digit(word[int(word[0] == _MINUS and len(word) > 1)]) and letters <= 2


@kernel
def _split(data: Bytes, start: Ints, end: Ints, words: Ints, lines: Ints) -> None:
    """Each word's span and kind. For each line: the words up to its last, and its numbers."""
    count = 0
    for row in range(len(start)):
        at, lines[1, row] = past_spaces(data, start[row], end[row]), 0
        while at < end[row]:
            stop, digits = word_end(data, at, end[row]), digits_end(data, at, end[row])
            kind = int(_is_number(data[at:stop]))
            if at < digits < stop and data[digits] in (_MINUS, _COLON, _SLASH):
                after = time_end(data, at, end[row])
                kind, stop = (
                    (_TIME, word_end(data, after, end[row])) if after > at else (kind, stop)
                )
            words[0, count], words[1, count], words[2, count] = at, stop, kind
            lines[1, row] += kind == _NUMBER
            count, at = count + 1, past_spaces(data, stop, end[row])
        lines[0, row] = count


class _ColumnRecords(LogRecords):
    format = COLUMNS


class ColumnsParser(LogParser):
    """A position's `columns` are those of the header in force."""

    patience = None
    records = _ColumnRecords

    def __init__(self, newline: bytes, options: ReadingOptions) -> None:
        super().__init__(newline, options)
        self._header: tuple[str, ...] = ()

    def frame(
        self, data: bytes, origin: Position, final: bool
    ) -> Iterator[tuple[Unparsed, Position]]:
        self._header = origin.columns
        return super().frame(data, origin, final)

    def place(self, origin: Position) -> Position:
        return replace(origin, columns=self._header)

    def cells(self, data: bytes, entries: Entries) -> tuple[Entries, Table, Flags]:
        words = np.empty((3, len(data) // 2 + 1), np.int64)
        stop, numbers = lines = np.empty((2, len(entries.start)), np.int64)
        _split(view := as_bytes(data), entries.start, entries.end, words, lines)
        text, counts = Text(view, words[0], words[1]), np.diff(stop, prepend=0)
        headers, header_of = {self._header: 0}, np.zeros(len(stop), np.int64)
        is_header, keep = np.zeros(len(stop), np.bool_), np.ones(len(stop), np.bool_)
        is_wordy = (numbers == 0) | np.isin(view[entries.start], list(b"LA"))
        for row in np.flatnonzero(is_wordy).tolist():
            line = data[entries.start[row] : entries.end[row]]
            own = slice(stop[row] - counts[row], stop[row])
            if not counts[row] or _BANNER.match(line):
                keep[row] = False
            elif not numbers[row] and counts[row] < MOST_COLUMNS:
                pairs = zip(text.take(own).strings(), words[2, own].tolist(), strict=True)
                header = tuple("time" if kind == _TIME else name for name, kind in pairs)
                if not self._header or header in headers or _ALIGNED.search(line):
                    self._header, is_header[row], keep[row] = header, True, False
                    header_of[row] = headers.setdefault(header, len(headers))
        header_of = header_of[np.maximum.accumulate(np.arange(len(stop)) * is_header)][keep]
        entries, stop, counts, numbers = entries.take(keep), stop[keep], counts[keep], numbers[keep]
        is_named = view[words[1, stop - counts] - 1] == _COLON
        names, first_codes, fits, codes = _layouts(list(headers), header_of, counts, is_named)
        fits &= numbers > 0
        counts = np.where(fits, counts, 1)
        own_stop, rows = counts.cumsum(), np.arange(len(counts)).repeat(counts)
        place = np.arange(len(rows)) - (own_stop - counts)[rows]
        cells = text.take((stop - counts)[rows] + place)
        code = np.where(fits[rows], codes[(first_codes * fits)[rows] + place], 0)
        misfits = own_stop[~fits] - 1
        cells.start[misfits], cells.end[misfits] = entries.start[~fits], entries.end[~fits]
        return entries, Table(names, code, cells, own_stop, worded=1), fits


def _layouts(
    headers: list[tuple[str, ...]], header_of: Ints, counts: Ints, is_named: Flags
) -> tuple[list[str], Ints, Flags, Ints]:
    """All names; where each row's codes start, and whether it has any; and the codes."""
    shapes, shape_of = np.unique(header_of << 32 | counts << 1 | is_named, return_inverse=True)
    names, codes, starts = {("message", -1): 0}, [0], []
    for shape in shapes.tolist():
        header, count = headers[shape >> 32], shape >> 1 & 0x7FFFFFFF
        has_room = count < MOST_COLUMNS - len(names)
        own = _names_for(header, count, bool(shape & 1)) if has_room else []
        starts.append(len(codes) if own else -1)
        # A name that stands twice in a header is two fields.
        seen: Counter[str] = Counter()
        for name in own:
            codes.append(names.setdefault((name, seen[name]), len(names)))
            seen[name] += 1
    first = np.array(starts, np.int64)[shape_of]
    return [name for name, _ in names], first, first >= 0, np.array(codes)


def _names_for(header: tuple[str, ...], count: int, is_named: bool) -> list[str]:
    """iostat's `avg-cpu:` stands over no column, and df's `Mounted on` over one.

    A row that `is_named`, like free's `Swap:`, may have no header over its name, and end early.
    """
    if not header:
        return [str(number) for number in range(1, count + 1)]
    if len(header) == count + 1 and header[0].endswith((":", "#")):
        return list(header[1:])
    if len(header) == count + 1 and header[-2].istitle() and header[-1].islower():
        return [*header[:-2], " ".join(header[-2:])]
    names = [name.removesuffix(":") for name in header]
    if len(header) == count:
        return names
    return ["row_name", *names[: count - 1]] if is_named and count <= len(header) + 1 else []
