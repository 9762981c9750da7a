"""What a kernel finds in a log: cells, each a field's code and a span of one buffer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import COLUMNS
from onad_cli.core.text import Text, as_bytes
from onad_cli.numerics.arrays import Array, Bytes, Flags, Ints
from onad_cli.numerics.jit import helper, named_kernel, routine
from onad_cli.numerics.octets import equal, first_marked, octet_at

MESSAGE = 0
"""The code of the field that holds the whole of a line that does not fit."""
_USED = np.dtype([(name, np.int64) for name in ("cells", "bytes", "names", "fixed")])
_QUOTE, _BACKSLASH, _LOWER_N, _LOWER_T, _NEWLINE, _TAB, _SPACE = b'"\\nt\n\t '
# What a kernel writes is at most this many times its input, and this much more for each record.
_GROWTH, _ROOM_A_RECORD, _CELLS_A_RECORD = 3, 128, 16


class Cells(NamedTuple):
    text: Bytes
    """The input, and after it what the kernel has written."""
    code: Ints
    start: Ints
    end: Ints
    stop: Ints
    """For each record, how many cells there are up to its last."""
    fits: Flags
    names: Ints
    """The spans of the names that lines have brought. Their codes follow the fixed ones."""
    table: Ints
    used: Array

    @classmethod
    def room_for(cls, data: bytes, rows: int, fixed: int) -> "Cells":
        text = np.empty((1 + _GROWTH) * len(data) + _ROOM_A_RECORD * rows, np.uint8)
        text[: len(data)] = as_bytes(data)
        most = len(data) // 2 + _CELLS_A_RECORD * rows
        code, start, end = np.empty((3, most), np.int64)
        names = np.empty((min(most, COLUMNS), 2), np.int64)
        table = np.zeros(2 << len(names).bit_length(), np.int64)
        used = np.array([(0, len(data), 0, fixed)], _USED)
        by_row = np.empty(rows, np.int64), np.empty(rows, np.bool_)
        return cls(text, code, start, end, *by_row, names, table, used)

    def found_names(self) -> list[str]:
        spans = self.names[: self.used["names"][0]]
        return Text(self.text, spans[:, 0], spans[:, 1]).strings()


@helper
def put(out: Cells, code: int, start: int, end: int) -> None:
    used: Any = out.used[0]
    out.code[used.cells], out.start[used.cells], out.end[used.cells] = code, start, end
    used.cells += start < end and code >= 0


@helper
def written(out: Cells) -> int:
    return int(out.used[0].bytes)


@helper
def write(out: Cells, byte: int) -> None:
    used: Any = out.used[0]
    out.text[used.bytes] = byte
    used.bytes += 1


@routine
def write_all(out: Cells, text: Bytes) -> None:
    for byte in text:
        write(out, byte)


@routine
def write_digits(out: Cells, number: int, least: int) -> None:
    unit, digits = 1, 1
    while digits < least or unit <= number // 10:
        unit, digits = unit * 10, digits + 1
    while unit:
        write(out, 48 + number // unit % 10)
        unit //= 10


@routine
def code_of(out: Cells, start: int, end: int) -> int:
    """For the name in this span; -1 past the limit on fields."""
    used: Any = out.used[0]
    place = 0
    for byte in out.text[start:end]:
        place = (place * 1021 + int(byte)) & 0xFFFFFFFF
    while True:
        place = (place + 1) & (len(out.table) - 1)
        known = out.table[place] - 1
        if known < 0:
            if used.names == len(out.names):
                return -1
            out.names[used.names, 0], out.names[used.names, 1] = start, end
            used.names = out.table[place] = used.names + 1
            return int(used.fixed + used.names - 1)
        first = out.names[known, 0]
        is_same = out.names[known, 1] - first == end - start
        for at in range((end - start) * is_same):
            is_same &= out.text[first + at] == out.text[start + at]
        if is_same:
            return int(used.fixed + known)


@helper
def word_end(text: Bytes, at: int, end: int) -> int:
    while at < end and text[np.uint64(at)] > _SPACE:
        at += 1
    return at


@helper
def past_spaces(text: Bytes, at: int, end: int) -> int:
    while at < end and text[np.uint64(at)] <= _SPACE:
        at += 1
    return at


@routine
def value_at(out: Cells, at: int, end: int) -> tuple[int, int, int]:
    """A word, or text in quotes with its escapes undone: its span, and the place after it."""
    text = out.text
    if at == end or text[at] != _QUOTE:
        stop = word_end(text, at, end)
        return at, stop, stop
    stop, has_escapes = at + 1, False
    while stop < end and text[np.uint64(stop)] != _QUOTE:
        if text[np.uint64(stop)] == _BACKSLASH and stop + 1 < end:
            stop, has_escapes = stop + 1, True
        octet = octet_at(text, stop + 1)
        stop = min(stop + 1 + first_marked(equal(octet, _QUOTE) | equal(octet, _BACKSLASH)), end)
    if not has_escapes:
        return at + 1, stop, min(stop + 1, end)
    start, at = written(out), at + 1
    while at < stop:
        byte, after = text[at], text[min(at + 1, stop - 1)]
        if byte == _BACKSLASH and at + 1 < stop:
            if (after == _LOWER_N) | (after == _LOWER_T):
                byte, at = _NEWLINE if after == _LOWER_N else _TAB, at + 1
            elif (after == _QUOTE) | (after == _BACKSLASH):
                byte, at = after, at + 1
        write(out, byte)
        at += 1
    return start, written(out), min(stop + 1, end)


def line_kernel(read: Callable[[Cells, int, int], bool]) -> Callable[..., None]:
    """`read` puts the cells of a record's first line, and says whether it fits the format."""

    def run(start: Ints, line_end: Ints, end: Ints, out: Cells) -> None:
        used: Any = out.used[0]
        for row in range(len(start)):
            before = used.cells
            out.fits[row] = read(out, start[row], line_end[row])
            last = used.cells - 1
            if not out.fits[row]:
                used.cells = before
                put(out, MESSAGE, start[row], end[row])
            elif last >= before and out.code[last] == MESSAGE and out.end[last] == line_end[row]:
                out.end[last] = end[row]
            out.stop[row] = used.cells

    return named_kernel(run, read)
