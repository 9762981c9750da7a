"""Reading lines of known shapes. It takes only those that it surely reads as orjson would."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.text import as_bytes
from onad_cli.formats.json_text import string_end
from onad_cli.formats.jsonl.shapes import NONE, ROOT, Graph
from onad_cli.formats.log_words import digits_end
from onad_cli.formats.numbers import plain_decimal
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.octets import octet_at

ABSENT, NUMBER, BOOLEAN, NULL, TEXT, ESCAPED, LONG_INTEGER, OTHER_NUMBER = range(8)
"""The kinds of cell. From TEXT on, a cell holds its span, and not its value."""
SPAN_BITS = 32
UNSEEN = 1 << 62
_QUOTE, _MINUS, _PLUS, _ZERO, _LOWER_E = b'"-+0e'
_EXACT_INTEGERS = 2.0**53
_WORDS = np.array(
    [int.from_bytes(w, "little") for w in b"true false null {} []".split()], np.uint64
)
_SIZES, _KINDS = (4, 5, 4, 2, 2), (BOOLEAN, BOOLEAN, NULL, ABSENT, ABSENT)


class Scan(NamedTuple):
    stop: Ints
    closing: Ints
    """For each line: its end, and the place of its last bracket, or NONE if it was not taken."""
    kinds: Bytes
    values: Floats
    spans: Ints
    """By line that was taken, and field. The last two are one array."""
    first_at: Ints
    last_at: Ints
    """For each field, where it first stands, and where it last did."""


@helper
def _follows(data: Bytes, at: int, link: Any, octets: Ints) -> bool:
    octet, left = np.uint64(link.first), link.size
    while left >= 8:
        if octet_at(data, at) != octets[octet]:
            return False
        octet, at, left = octet + np.uint64(1), at + 8, left - 8
    return not (octet_at(data, at) ^ octets[octet]) & ~(~np.uint64(0) << np.uint64(8 * left))


@routine
def _word(data: Bytes, at: int) -> tuple[int, float, int]:
    for which in range(len(_WORDS)):
        if not (octet_at(data, at) ^ _WORDS[which]) << np.uint64(64 - 8 * _SIZES[which]):
            return _KINDS[which], 1.0 * (not which), at + _SIZES[which]
    return ABSENT, 0.0, NONE


@helper
def _scalar(data: Bytes, at: int) -> tuple[int, float, int]:
    """The kind, value and end of what is no string. The end is NONE if it is not valid."""
    start = at + (data[np.uint64(at)] == _MINUS)
    value, point, stop = plain_decimal(data, start, len(data))
    if point == start:
        return _word(data, at)
    if stop == point + 1 or (point > start + 1 and data[np.uint64(start)] == _ZERO):
        return ABSENT, 0.0, NONE
    if stop + 1 < len(data) and data[np.uint64(stop)] | 32 == _LOWER_E:
        power = stop + 1 + (data[stop + 1] == _MINUS) + (data[stop + 1] == _PLUS)
        stop = digits_end(data, power, len(data))
        return OTHER_NUMBER, 0.0, stop if stop > power else NONE
    if math.isnan(value) or value >= _EXACT_INTEGERS:
        return LONG_INTEGER if point == stop else OTHER_NUMBER, 0.0, stop
    return NUMBER, 0.0 - value if start > at else value, stop


@helper
def _line(data: Bytes, start: int, graph: Graph, row: int, out: Scan) -> tuple[int, int]:
    """The place of its last bracket, or NONE; and its end."""
    at, field, own = start, np.uint64(ROOT), np.uint64(row)
    while True:
        which = graph.first_link[field]
        while which != NONE and not _follows(data, at, graph.links[np.uint64(which)], graph.octets):
            which = graph.links[np.uint64(which)].other
        if which == NONE:
            return NONE, at
        link: Any = graph.links[np.uint64(which)]
        at, field = at + link.size, np.uint64(link.to)
        if link.to == ROOT:
            return at - link.opened - 1, at
        member, levels = field, link.opened
        while levels:
            # Of a key that stands twice, orjson drops the first, with all that lies below it.
            if out.last_at[member] >= start or at >= len(data):
                return NONE, at
            out.first_at[member], out.last_at[member] = min(out.first_at[member], at), at
            member, levels = np.uint64(graph.parent[member]), levels - 1
        if data[np.uint64(at)] == _QUOTE:
            stop, has_escapes = string_end(data, at + 1)
            out.kinds[own, field] = TEXT + has_escapes
            out.spans[own, field] = at + 1 << SPAN_BITS | stop
            stop += stop != NONE
        else:
            kind, out.values[own, field], stop = _scalar(data, at)
            out.kinds[own, field] = kind
            if kind >= TEXT:
                out.spans[own, field] = at << SPAN_BITS | stop
        if stop == NONE:
            return NONE, at
        at = stop


@kernel
def _scan(data: Bytes, newline: int, graph: Graph, out: Scan) -> None:
    start = row = 0
    for line in range(len(out.stop)):
        out.closing[line], stop = _line(data, start, graph, row, out)
        if out.closing[line] == NONE:
            for field in range(len(graph.parent)):
                out.kinds[row, field], out.last_at[field] = ABSENT, NONE
                out.first_at[field] = out.first_at[field] if out.first_at[field] < start else UNSEEN
            while stop < len(data) and data[stop] != newline:
                stop += 1
            row, stop = row - 1, min(stop + 1, len(data))
        start = out.stop[line] = stop
        row += 1


def scan(data: bytes, newline: int, lines: int, graph: Graph) -> Scan:
    values, fields = np.empty((lines, len(graph.parent))), len(graph.parent)
    (stop, closing), kinds = np.empty((2, lines), np.int64), np.zeros(values.shape, np.uint8)
    first_at, last_at = np.full(fields, UNSEEN), np.full(fields, NONE)
    out = Scan(stop, closing, kinds, values, values.view(np.int64), first_at, last_at)
    _scan(as_bytes(data), newline, graph, out)
    return out
