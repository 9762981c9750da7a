"""Each point as a line of JSON, whose reader does the rest, the check of numbers included."""

from typing import Any

import numpy as np

from onad_cli.core.text import as_bytes
from onad_cli.formats.json_text import LONGEST_ESCAPE, escape
from onad_cli.numerics.arrays import Array, Bytes, Ints
from onad_cli.numerics.jit import helper, kernel, routine

_SPACE, _TAB, _COMMA, _EQUALS, _QUOTE, _BACKSLASH, _HASH = b' \t,="\\#'
_ZERO, _NINE, _DOT, _PLUS, _MINUS, _LOWER_I, _LOWER_U, _LOWER_E = b"09.+-iue"
_COLON, _NEWLINE, _BAD = b":\n!"
_MEASUREMENT, _NAME, _STRING = 1, 2, 4
_ENDS = np.zeros(256, np.uint8)
"""For each byte, the kinds of text that it ends unless a backslash comes before it."""
_ENDS[[_COMMA, _SPACE]], _ENDS[_EQUALS], _ENDS[_QUOTE] = _MEASUREMENT | _NAME, _NAME, _STRING
_TRUES = tuple(int.from_bytes(word) for word in (b"t", b"T", b"true", b"True", b"TRUE"))
_FALSES = tuple(int.from_bytes(word) for word in (b"f", b"F", b"false", b"False", b"FALSE"))
_OPENING, _TAGS, _FIELDS, _TIME, _LINE, _CLOSING, _TRUE, _FALSE = (
    np.frombuffer(each, np.uint8)
    for each in b'{"name": ,"tags":{ },"fields":{ },"time": ,"line":" "} true false'.split()
)
_PLACE = np.dtype([(name, np.int64) for name in ("at", "end", "size")])
_ROOM_A_LINE = 100


@helper
def _put(byte: int, out: Bytes, p: Any) -> None:
    out[p.size] = byte
    p.size += 1


@routine
def _put_all(text: Bytes, out: Bytes, p: Any) -> None:
    for byte in text:
        _put(byte, out, p)


@helper
def _takes(byte: int, text: Bytes, p: Any) -> bool:
    is_next = p.at < p.end and text[p.at] == byte
    p.at += is_next
    return bool(is_next)


@routine
def _takes_spaces(text: Bytes, p: Any) -> bool:
    start = p.at
    while p.at < p.end and (text[p.at] == _SPACE or text[p.at] == _TAB):
        p.at += 1
    return bool(p.at > start)


@routine
def _text(kind: int, text: Bytes, out: Bytes, p: Any) -> bool:
    """Returns whether there was any."""
    start = first = p.at
    _put(_QUOTE, out, p)
    while p.at < p.end and not _ENDS[text[p.at]] & kind:
        if text[p.at] == _BACKSLASH and p.at + 1 < p.end:
            after = text[p.at + 1]
            if _ENDS[after] & kind or (after == _BACKSLASH and kind == _STRING):
                p.size, start = escape(text, start, p.at, out, p.size), p.at + 1
            p.at += 1
        p.at += 1
    p.size = escape(text, start, p.at, out, p.size)
    _put(_QUOTE, out, p)
    return bool(p.at > first)


@routine
def _scalar(text: Bytes, out: Bytes, p: Any) -> bool:
    start, word = p.at, 0
    while p.at < p.end and not _ENDS[text[p.at]] & _MEASUREMENT:
        word, p.at = word << 8 | int(text[p.at]), p.at + 1
    if p.at - start <= len(_FALSE) and (word in _TRUES or word in _FALSES):
        _put_all(_TRUE if word in _TRUES else _FALSE, out, p)
        return True
    end = p.at - (word & 255 in (_LOWER_I, _LOWER_U))
    for at in range(start, end):
        byte, is_digit = text[at], _ZERO <= text[at] <= _NINE
        if not (is_digit or byte in (_DOT, _PLUS, _MINUS) or byte | 32 == _LOWER_E):
            return False
        # JSON wants a digit on each side of the point, and no plus before a number.
        if byte == _DOT and not _ZERO <= out[p.size - 1] <= _NINE:
            _put(_ZERO, out, p)
        if byte != _PLUS or at > start:
            _put(byte, out, p)
        if byte == _DOT and not (at + 1 < end and _ZERO <= text[at + 1] <= _NINE):
            _put(_ZERO, out, p)
    return bool(end > start)


@routine
def _members(are_tags: bool, text: Bytes, out: Bytes, p: Any) -> bool:
    while _text(_NAME, text, out, p) and _takes(_EQUALS, text, p):
        _put(_COLON, out, p)
        if are_tags:
            is_whole = _text(_MEASUREMENT, text, out, p)
        elif _takes(_QUOTE, text, p):
            _text(_STRING, text, out, p)
            is_whole = _takes(_QUOTE, text, p)
        else:
            is_whole = _scalar(text, out, p)
        if not (is_whole and _takes(_COMMA, text, p)):
            return is_whole
        _put(_COMMA, out, p)
    return False


@helper
def _point(text: Bytes, now: Bytes, out: Bytes, p: Any) -> bool:
    _put_all(_OPENING, out, p)
    is_whole = _text(_MEASUREMENT, text, out, p)
    _put_all(_TAGS, out, p)
    if _takes(_COMMA, text, p):
        is_whole &= _members(True, text, out, p)
    _put_all(_FIELDS, out, p)
    if not (is_whole and _takes_spaces(text, p) and _members(False, text, out, p)):
        return False
    _put_all(_TIME, out, p)
    is_apart, start = _takes_spaces(text, p), p.at
    _takes(_MINUS, text, p)
    while is_apart and p.at < p.end and _ZERO <= text[p.at] <= _NINE:
        p.at += 1
    _put_all(text[start : p.at] if p.at > start else now, out, p)
    _takes_spaces(text, p)
    return bool(p.at == p.end)


@kernel
def _transcode(text: Bytes, start: Ints, end: Ints, now: Bytes, out: Bytes, place: Array) -> None:
    p: Any = place[0]
    for line in range(len(start)):
        p.at, p.end, before = start[line], end[line], p.size
        _takes_spaces(text, p)
        if p.at < p.end and text[p.at] != _HASH:
            if _point(text, now, out, p):
                _put_all(_LINE, out, p)
                p.size = escape(text, start[line], end[line], out, p.size)
                _put_all(_CLOSING, out, p)
            else:
                out[before], p.size = _BAD, before + 1
        _put(_NEWLINE, out, p)


def as_json_lines(data: bytes, start: Ints, end: Ints, now: int) -> bytes:
    """A line for each: empty for a comment, and no JSON for one that is no point."""
    out = np.empty(2 * LONGEST_ESCAPE * len(data) + _ROOM_A_LINE * len(start), np.uint8)
    _transcode(as_bytes(data), start, end, as_bytes(b"%d" % now), out, place := np.zeros(1, _PLACE))
    return out[: place["size"][0]].tobytes()
