"""Where CSV records and cells begin and end.

A quote opens a quoted cell only at the cell's start. A record that spans lines and then turns out
malformed costs its first line only: a stray quote must not swallow the rows after it.
"""

from typing import NamedTuple

import numpy as np

from onad_cli.core.limits import RECORD_BYTES
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.csv.margins import TOTALS
from onad_cli.formats.log_words import place_in
from onad_cli.formats.spans import count_lines
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import helper, kernel

RECORD, BLANK, WRONG_WIDTH, OPEN_QUOTE, DOUBTFUL, _UNFINISHED = range(6)
START, END, STOP, LINE, KIND, CELLS = range(6)
_QUOTE, _RETURN, _SPACE, _TAB = b'"\r \t'
_ZERO, _NINE, _HASH = b"09#"
_LONGEST_TOTAL, _NO_NEWLINE = 16, 256


class Marks(NamedTuple):
    """What rows are known by that may be no records."""

    is_wanted: bool
    header: Ints
    totals: Ints
    has_numerals: bool
    """Whether a name starts with a digit."""
    has_comments: bool


_NO_MARKS = Marks(False, np.zeros(0, np.int64), np.zeros(0, np.int64), False, False)


class Scan(NamedTuple):
    rows: Ints
    """For each record, blank or bad line: START, END, STOP, LINE, KIND and CELLS."""
    edges: Ints
    """For each of kind RECORD: the position before each cell, and the end of the last."""
    size: int
    line_count: int


@helper
def _mark(data: Bytes, start: int, end: int) -> int:
    """A digest of a cell's ASCII letters, whatever their case, quoting and padding."""
    mark = 0
    for position in range(start, min(end, start + 256)):
        if 97 <= data[position] | 32 <= 122:
            mark = (mark * 31 + (int(data[position]) | 32)) & 0xFFFFFFFFFFFF
    return mark


@helper
def _is_header(data: Bytes, edges: Ints, cells: int, marks: Ints) -> bool:
    """Whether the cells look like the header's, in any order. `marks` ends with their total."""
    if not len(marks) or cells != len(marks) - 1:
        return False
    total = 0
    for cell in range(cells):
        mark = _mark(data, edges[cell] + 1, edges[cell + 1])
        if cell < 2 and place_in(mark, marks[:cells]) < 0:
            return False
        total += mark
    return bool(total == marks[cells])


@helper
def _needs_a_look(data: Bytes, edges: Ints, cells: int, marks: Marks) -> bool:
    """Whether it may be a header, a comment or a total. Most rows start with a digit."""
    first = data[edges[0] + 1]
    if (_ZERO <= first <= _NINE and not marks.has_numerals) or not marks.is_wanted:
        return False
    cell = 0
    while cell < cells - 1 and edges[cell + 1] - edges[cell] == 1:
        cell += 1
    is_short = edges[cell + 1] - edges[cell] <= _LONGEST_TOTAL
    if is_short and place_in(_mark(data, edges[cell] + 1, edges[cell + 1]), marks.totals) >= 0:
        return True
    return (first == _HASH and marks.has_comments) or _is_header(data, edges, cells, marks.header)


@kernel
def _scan(
    data: Bytes, separator: int, newline: int, final: bool, marks: Marks, rows: Ints, edges: Ints
) -> tuple[int, int, int]:
    size, width = len(data), edges.shape[1] - 1
    start = line = row = record = 0
    while start < size:
        position, cells, first_break, breaks = start, 0, -1, 0
        kind, stray = RECORD, False
        edges[record, 0] = start - 1
        while True:
            if position < size and data[position] == _QUOTE:
                limit = min(size, start + RECORD_BYTES)
                position += 1
                while position < limit:
                    if data[position] == _QUOTE:
                        if position + 1 == size or data[position + 1] != _QUOTE:
                            break
                        position += 1
                    elif data[position] == newline:
                        first_break = position if first_break < 0 else first_break
                        breaks += 1
                    position += 1
                if position >= limit:
                    kind = OPEN_QUOTE if final or size >= start + RECORD_BYTES else _UNFINISHED
                    position = min(position, size)
                    break
                position += 1
                stray |= position < size and data[position] > _SPACE and data[position] != separator
            while position < size:
                byte = data[np.uint64(position)]
                if (byte == separator) | (byte == newline):
                    break
                position += 1
            cells += 1
            edges[record, min(cells, width)] = position
            if position == size or data[position] == newline:
                break
            position += 1
        if kind == _UNFINISHED:
            break
        if breaks and (kind == OPEN_QUOTE or stray or cells != width):
            kind, position, breaks = OPEN_QUOTE, first_break, 0
        end = position - (position > start and data[position - 1] == _RETURN)
        if kind == RECORD:
            edges[record, min(cells, width)] = end
            kind = BLANK
            for byte in data[start:end]:
                if byte > _SPACE and byte != separator and (byte != _QUOTE or width == 1):
                    kind = RECORD if cells == width else WRONG_WIDTH
                    break
        if kind == RECORD and _needs_a_look(data, edges[record], cells, marks):
            kind = DOUBTFUL
        rows[row, START], rows[row, END], rows[row, STOP] = start, end, min(position + 1, size)
        rows[row, LINE], rows[row, KIND], rows[row, CELLS] = line, kind, cells
        start, line, row = min(position + 1, size), line + breaks + 1, row + 1
        record += (kind == RECORD) | (kind == DOUBTFUL)
    return row, start, line


def scan(
    data: bytes, separator: int, newline: int, width: int, final: bool, marks: Marks = _NO_MARKS
) -> Scan:
    """Scan whole lines. Unless `final`, it stops before a quoted cell that is still open."""
    view, lines = as_bytes(data), (count_lines(data, newline) if newline != _NO_NEWLINE else 0) + 1
    rows = np.empty((lines, 6), np.int64)
    edges = np.empty((min(lines, len(data) // width + 1) + 1, width + 1), np.int64)
    count, size, line_count = _scan(view, separator, newline, final, marks, rows, edges)
    return Scan(rows[:count], edges, size, line_count)


@kernel
def cell_spans(edges: Ints, columns: Ints, start: Ints, end: Ints) -> None:
    for row in range(len(edges)):
        for at in range(len(columns)):
            start[row, at], end[row, at] = edges[row, columns[at]] + 1, edges[row, columns[at] + 1]


def _digest(name: bytes) -> int:
    """The same as `_mark`."""
    mark = 0
    for byte in name[:256].lower():
        mark = (mark * 31 + byte) & 0xFFFFFFFFFFFF if 97 <= byte <= 122 else mark
    return mark


def marks_of(names: list[bytes], has_comments: bool) -> Marks:
    marks, totals = list(map(_digest, names)), [_digest(word.encode()) for word in TOTALS]
    header = np.array([*marks, sum(marks)]) if any(marks) else _NO_MARKS.header
    return Marks(True, header, np.array(totals), any(n[:1].isdigit() for n in names), has_comments)


@kernel
def _unquote(data: Bytes, start: Ints, end: Ints, trim: bool, doubled: Ints) -> int:
    count = 0
    for cell in range(len(start)):
        first, last = start[cell], end[cell]
        for depth in range(2):
            while trim and first < last and data[first] in (_SPACE, _TAB):
                first += 1
            while trim and first < last and data[last - 1] in (_SPACE, _TAB):
                last -= 1
            if depth or last - first < 2 or data[first] != _QUOTE or data[last - 1] != _QUOTE:
                break
            first, last = first + 1, last - 1
            for position in range(first, last):
                if data[position] == _QUOTE:
                    doubled[count] = cell
                    count += 1
                    break
        start[cell], end[cell] = first, last
    return count


def cell_text(data: bytes, before: Ints, end: Ints, trim: bool = True) -> Text:
    """The content of the cells between these edges."""
    text = Text(as_bytes(data), before + 1, end.copy())
    doubled = np.empty_like(text.start)
    doubled = doubled[: _unquote(text.data, text.start, text.end, trim, doubled)]
    if not len(doubled):
        return text
    spans = zip(text.start[doubled].tolist(), text.end[doubled].tolist(), strict=True)
    extra = Text.of_bytes([data[start:end].replace(b'""', b'"') for start, end in spans])
    return text.replaced(doubled, extra)


def split_cells(line: bytes, separator: int) -> Text | None:
    """The cells of one record, which has no line end; None if a quote stays open."""
    found = scan(line, separator, _NO_NEWLINE, line.count(separator) + 1, True)
    if not len(found.rows) or found.rows[0, KIND] == OPEN_QUOTE:
        return None
    edges = found.edges[0, : found.rows[0, CELLS] + 1]
    return cell_text(line, edges[:-1], edges[1:])
