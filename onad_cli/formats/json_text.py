"""Text as the inside of JSON strings and back, and pairs of it as the members of objects."""

from typing import NamedTuple

import numpy as np

from onad_cli.core.text import Text, as_bytes
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.octets import below, equal, first_marked, octet_at, put_octet

_QUOTE, _BACKSLASH, _COMMA, _COLON, _LOWER_U, _ZERO = b'"\\,:u0'
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[:32] = _LOWER_U
_ESCAPES[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')
_MEANINGS = np.zeros(256, np.uint8)
_MEANINGS[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.array([b"0123456789abcdef".find(bytes([byte]).lower()) for byte in range(256)])
_HIGH_HALVES, _LOW_HALVES, _HALVES_END = 0xD800, 0xDC00, 0xE000
LONGEST_ESCAPE = 6
Spans = tuple[Bytes, Ints, Ints]


class Pairs(NamedTuple):
    """For each row, the names and values from `first` up to `stop`, in the order of their names."""

    first: Ints
    stop: Ints
    names: Text
    values: Text


@helper
def _special(octet: np.uint64) -> np.uint64:
    return equal(octet, _QUOTE) | equal(octet, _BACKSLASH) | below(octet, 32)


@routine
def escape(text: Bytes, done: int, end: int, out: Bytes, at: int) -> int:
    """Returns the place after it. Up to eight more bytes are overwritten."""
    while done < end:
        octet = octet_at(text, done)
        put_octet(out, at, octet)
        marks = _special(octet)
        if not marks and done + 8 <= end:
            at, done = at + 8, done + 8
            continue
        plain = min(first_marked(marks), end - done)
        at, done = at + plain, done + plain
        if done == end:
            break
        byte, done = text[np.uint64(done)], done + 1
        out[at], out[at + 1] = _BACKSLASH, _ESCAPES[byte]
        at += 2
        if _ESCAPES[byte] == _LOWER_U:
            out[at] = out[at + 1] = _ZERO
            out[at + 2], out[at + 3] = _HEX[byte >> 4], _HEX[byte & 15]
            at += 4
    return at


@routine
def _unit(text: Bytes, at: int) -> int:
    """The UTF-16 unit that is escaped here; negative if none is."""
    if at + LONGEST_ESCAPE > len(text) or text[at] != _BACKSLASH or text[at + 1] != _LOWER_U:
        return -1
    unit = 0
    for digit in range(at + 2, at + LONGEST_ESCAPE):
        unit = unit << 4 | _HEX_DIGITS[text[digit]]
    return int(unit)


@routine
def _escaped_point(text: Bytes, at: int) -> tuple[int, int]:
    """The code point of the escape that starts here, negative if it is none; and its end."""
    if at + 1 < len(text) and _MEANINGS[text[at + 1]]:
        return np.int64(_MEANINGS[text[at + 1]]), at + 2  # type: ignore[return-value]
    high, low = _unit(text, at), _unit(text, at + LONGEST_ESCAPE)
    if not _HIGH_HALVES <= high < _HALVES_END:
        return high, at + LONGEST_ESCAPE
    if not high < _LOW_HALVES <= low < _HALVES_END:
        return -1, at
    return 0x10000 + (high - _HIGH_HALVES << 10) + low - _LOW_HALVES, at + 2 * LONGEST_ESCAPE


@helper
def string_end(text: Bytes, at: int) -> tuple[int, bool]:
    """The place of its closing quote, or -1 if it is not valid; and whether it has escapes."""
    has_escapes = False
    while True:
        marks = _special(octet_at(text, at))
        if not marks:
            at += 8
            continue
        at += first_marked(marks)
        if at >= len(text) or text[np.uint64(at)] < 32:
            return -1, False
        if text[np.uint64(at)] == _QUOTE:
            return at, has_escapes
        point, at = _escaped_point(text, at)
        if point < 0:
            return -1, False
        has_escapes = True


@kernel
def _unescape(spans: Spans, out: Bytes, ends: Ints) -> None:
    (text, start, end), size = spans, 0
    for row in range(len(ends)):
        at = start[row]
        while at < end[row]:
            if text[np.uint64(at)] != _BACKSLASH:
                out[np.uint64(size)], size, at = text[np.uint64(at)], size + 1, at + 1
                continue
            point, at = _escaped_point(text, at)
            more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
            out[size] = point >> 6 * more | (0xFF80 >> more if more else 0)
            for step in range(1, more + 1):
                out[size + step] = 0x80 | point >> 6 * (more - step) & 0x3F
            size += 1 + more
        ends[row] = size


@helper
def _span(spans: Spans, at: int, out: Bytes, size: int) -> int:
    return escape(spans[0], spans[1][at], spans[2][at], out, size)


@kernel
def _escape_all(spans: Spans, out: Bytes, ends: Ints) -> None:
    size = 0
    for row in range(len(ends)):
        size = ends[row] = _span(spans, row, out, size)


@kernel
def _join(
    first: Ints, stop: Ints, lead: Bytes, names: Spans, values: Spans, out: Bytes, ends: Ints
) -> None:
    size = 0
    for row in range(len(ends)):
        for at in range(first[row], stop[row]):
            if values[1][at] < values[2][at]:
                out[size], out[size + 1] = _COMMA, _QUOTE
                size = _span(names, at, out, escape(lead, 0, len(lead), out, size + 2))
                out[size], out[size + 1], out[size + 2] = _QUOTE, _COLON, _QUOTE
                size = _span(values, at, out, size + 3) + 1
                out[size - 1] = _QUOTE
        ends[row] = size


def _room(*texts: Text, more: int = 0) -> Bytes:
    """Memory that is not written to costs nothing."""
    size = more + sum((text.end - text.start).sum() for text in texts)
    return np.empty(LONGEST_ESCAPE * size + 8, np.uint8)


def _text(out: Bytes, ends: Ints) -> Text:
    return Text(as_bytes(out[: ends[-1] if len(ends) else 0]), np.append(0, ends)[:-1], ends)


def escaped(text: Text) -> Text:
    out, ends = _room(text), np.empty(len(text), np.int64)
    _escape_all(text.spans, out, ends)
    return _text(out, ends)


def unescaped(text: Text) -> Text:
    """Of strings that `string_end` has passed."""
    out, ends = np.empty((text.end - text.start).sum(), np.uint8), np.empty(len(text), np.int64)
    _unescape(text.spans, out, ends)
    return _text(out, ends)


def members(pairs: Pairs, lead: str = "") -> Text:
    """Each row's pairs that have a value, as `,"name":"value"`, with `lead` before each name."""
    first, stop, names, values = pairs
    prefix, ends = as_bytes(lead.encode()), np.empty(len(first), np.int64)
    out = _room(names, values, more=(len(prefix) + 1) * len(names))
    _join(first, stop, prefix, names.spans, values.spans, out, ends)
    return _text(out, ends)


def interleaved(columns: list[Text], rows: int) -> Text:
    """Their cells, row after row."""
    texts = [text.packed() for text in columns]
    shifts = np.cumsum([0, *(len(text.data) for text in texts)])
    start, end = (np.empty((rows, len(texts)), np.int64) for _ in range(2))
    for at, text in enumerate(texts):
        start[:, at], end[:, at] = text.start + shifts[at], text.end + shifts[at]
    return Text(as_bytes(b"".join(text.data.data for text in texts)), start.ravel(), end.ravel())


def pairs_of(columns: dict[str, Text], rows: int) -> Pairs:
    names = sorted(columns, key=lambda name: name.encode(errors="replace"))
    first = len(names) * np.arange(rows)
    repeated = Text.of(names).take(np.tile(np.arange(len(names)), rows))
    return Pairs(
        first, first + len(names), repeated, interleaved([columns[n] for n in names], rows)
    )
