"""Text to lower-case words and n-grams."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from onad_cli.core.text import Text, Words, as_bytes
from onad_cli.numerics.arrays import Bytes, Flags, Ints
from onad_cli.numerics.jit import kernel

_MASK, _SPACE, _UNDERSCORE = b"# _"
_LONGEST_NUMBERED_WORD = 7
# Combining marks belong to their word, though `\w` leaves them out.
_WORD = re.compile(r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0e4e]+")


class Tokenizing(NamedTuple):
    shortest: int = 1
    longest: int = 1
    """The n-grams to make."""
    mask_digits: bool = False
    mask_ids: bool = False


class _Out(NamedTuple):
    data: Bytes
    start: Ints
    end: Ints
    first: Ints
    stop: Ints
    is_wide: Flags


@kernel
def _split(data: Bytes, starts: Ints, ends: Ints, how: Tokenizing, out: _Out) -> None:
    """Words are written one space apart, so that an n-gram is one span. Non-ASCII is a letter."""
    size = count = 0
    for row in range(len(starts)):
        text, first, position = data[starts[row] : ends[row]], count, 0
        while position < len(text):
            word, length, digit_runs, after_digit, is_hex = size, 0, 0, False, True
            while position < len(text):
                byte = int(text[position]) + 0
                position += 1
                byte += 32 * (65 <= byte <= 90)
                is_digit = 48 <= byte <= 57
                if not (is_digit or 97 <= byte <= 122 or byte >= 128 or byte == _UNDERSCORE):
                    break
                out.is_wide[row] |= byte >= 128
                out.data[size] = _MASK if is_digit and how.mask_digits else byte
                size += not (is_digit and how.mask_digits and after_digit)
                digit_runs += is_digit and not after_digit
                is_hex &= is_digit or 97 <= byte <= 102
                length, after_digit = length + 1, is_digit
            if not length:
                continue
            is_id = length > _LONGEST_NUMBERED_WORD or digit_runs > 1 or (is_hex and length > 3)
            if how.mask_ids and digit_runs and is_id:
                out.data[word], size = _MASK, word + 1
            out.start[count], out.end[count], out.data[size] = word, size, _SPACE
            count, size = count + 1, size + 1
        words = count - first
        out.first[row] = first if how.shortest == 1 else count
        for n in range(max(how.shortest, 2), how.longest + 1):
            for word in range(first, first + words - n + 1):
                out.start[count], out.end[count] = out.start[word], out.end[word + n - 1]
                count += 1
        out.stop[row] = count


def _tokenize(text: Text, how: Tokenizing) -> tuple[Words, Flags]:
    rows = len(text)
    size = int((text.end - text.start).sum()) + rows
    start, end = (np.empty((size // 2 + 1) * how.longest, np.int64) for _ in range(2))
    first, stop = np.empty(rows, np.int64), np.empty(rows, np.int64)
    out = _Out(np.empty(size, np.uint8), start, end, first, stop, np.zeros(rows, np.bool_))
    _split(text.data, text.start, text.end, how, out)
    count = int(stop[-1]) if rows else 0
    return Words(Text(as_bytes(out.data), start[:count], end[:count]), first, stop), out.is_wide


def tokenize(text: Text, how: Tokenizing) -> Words:
    words, is_wide = _tokenize(text, how)
    if not is_wide.any():
        return words
    rows = np.flatnonzero(is_wide)
    lowered = (unicodedata.normalize("NFC", each).lower() for each in text.take(rows).strings())
    plain = Text.of(" ".join(_WORD.findall(each)) for each in lowered)
    return _tokenize(text.replaced(rows, plain), how)[0]
