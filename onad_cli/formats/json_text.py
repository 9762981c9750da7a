"""Text as the inside of JSON strings, and pairs of it as the members of objects."""

from typing import NamedTuple

import numpy as np

from onad_cli.core.text import Text, as_bytes
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import helper, kernel, routine

_QUOTE, _BACKSLASH, _COMMA, _COLON, _LOWER_U, _ZERO = b'"\\,:u0'
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[:32] = _LOWER_U
_ESCAPES[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')
LONGEST_ESCAPE = 6
Spans = tuple[Bytes, Ints, Ints]


class Pairs(NamedTuple):
    """For each row, the names and values from `first` up to `stop`, in the order of their names."""

    first: Ints
    stop: Ints
    names: Text
    values: Text


@routine
def escape(text: Bytes, out: Bytes, at: int) -> int:
    for byte in text:
        if not _ESCAPES[byte]:
            out[np.uint64(at)] = byte
            at += 1
            continue
        out[at], out[at + 1] = _BACKSLASH, _ESCAPES[byte]
        at += 2
        if _ESCAPES[byte] == _LOWER_U:
            out[at] = out[at + 1] = _ZERO
            out[at + 2], out[at + 3] = _HEX[byte >> 4], _HEX[byte & 15]
            at += 4
    return at


@helper
def _span(spans: Spans, at: int, out: Bytes, size: int) -> int:
    return escape(spans[0][spans[1][at] : spans[2][at]], out, size)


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
                size = _span(names, at, out, escape(lead, out, size + 2))
                out[size], out[size + 1], out[size + 2] = _QUOTE, _COLON, _QUOTE
                size = _span(values, at, out, size + 3) + 1
                out[size - 1] = _QUOTE
        ends[row] = size


def _room(*texts: Text, more: int = 0) -> Bytes:
    """Memory that is not written to costs nothing."""
    return np.empty(LONGEST_ESCAPE * (more + sum((t.end - t.start).sum() for t in texts)), np.uint8)


def _text(out: Bytes, ends: Ints) -> Text:
    return Text(as_bytes(out[: ends[-1] if len(ends) else 0]), np.append(0, ends)[:-1], ends)


def escaped(text: Text) -> Text:
    out, ends = _room(text), np.empty(len(text), np.int64)
    _escape_all(text.spans, out, ends)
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
