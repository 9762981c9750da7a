"""A message as its first words, with those masked that vary by their nature.

Such are numbers and all else with a digit, paths and addresses, dates, and the names of accounts.
"""

from typing import NamedTuple

import numpy as np

from onad_cli.formats.log_words import DAYS, MONTHS, packed_words, place_in
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import helper, routine

MOST_WORDS, TEXT_BYTES = 32, 240
MASKED, ANY = 0, 1
"""In place of a word's hash: a run of masked words; a word that a template leaves open."""
BLANK = b"<*>"
_BLANK = np.frombuffer(BLANK, np.uint8)
_LONGEST_MESSAGE = 4096
_GOLDEN = 0x1E3779B97F4A7C15
_HEX, _LETTER, _DIGIT, _SLASH, _WIDE, _MARK, _BREAK, _ENDS_PATH = (1 << bit for bit in range(8))
_KIND = np.full(256, _MARK, np.uint8)
_KIND[65:91] = _KIND[97:123] = _LETTER
_KIND[65:71] = _KIND[97:103] = _HEX
_KIND[48:58], _KIND[list(b"/\\")], _KIND[128:] = _DIGIT, _SLASH, _WIDE
_KIND[list(b";=:([{}<>|")] = _BREAK
_KIND[:33] = _KIND[list(b"\"',)]")] = _BREAK | _ENDS_PATH
_DOT, _COLON, _NEWLINE, _SPACE, _LOWER_A = b".:\n a"
_UNITS = packed_words("b kb mb gb tb kib mib gib ns us ms s sec")
_USER, _FOR, _FROM, _ED = packed_words("user for from ed").tolist()
# Words that tell of trouble, by their first four letters. No template leaves one open.
_TROUBLE = packed_words("fail erro fata pani deni refu time kill cras abor corr")


class Words(NamedTuple):
    hashes: Ints
    start: Ints
    end: Ints

    @classmethod
    def scratch(cls) -> "Words":
        return cls(*np.zeros((3, MOST_WORDS), np.int64))


@helper
def _is_hex_id(text: Bytes, start: int, end: int) -> bool:
    """A word of a to f: too long to be English, or part of a MAC or IPv6 address."""
    has_colon = (start > 0 and text[start - 1] == _COLON) or (
        end < len(text) and text[end] == _COLON
    )
    return bool(
        end - start >= 7 or (has_colon and end - start in (2, 4) and text[start] >= _LOWER_A)
    )


@helper
def _is_dotted(word: Bytes) -> bool:
    """Hosts, files and packages are. Classes and constants, which end in a capital, are not."""
    for at in range(len(word) - 2, 0, -1):
        if word[at] == _DOT:
            return bool(_LOWER_A <= word[at + 1] <= _LOWER_A + 25)
    return False


@routine
def _exception(text: Bytes, at: int) -> tuple[int, int, int]:
    """The span and the hash of the first name of a class that starts a later line."""
    while at < len(text):
        at += 1
        if text[at - 1] == _NEWLINE:
            start, initial, digest = at, at, 0
            while at < len(text) and (
                _KIND[text[at]] & (_HEX | _LETTER | _DIGIT) or text[at] == _DOT
            ):
                initial = at + 1 if text[at] == _DOT else initial
                digest, at = digest * 1021 + int(text[at]), at + 1
            is_alone = at == len(text) or text[at] == _COLON or text[at] < _SPACE
            if is_alone and initial < at and ord("A") <= text[initial] <= ord("Z"):
                return start, at, digest
    return 0, 0, 0


@helper
def _word_hash(digest: int) -> int:
    return digest * _GOLDEN >> 33 & 0x7FFFFFFF | 2


@helper
def split_words(whole: Bytes, out: Words) -> tuple[int, bool]:
    """Of the first line, and then any exception. Returns their number, and whether there is one."""
    text = whole[:_LONGEST_MESSAGE]
    count = at = last = before = 0
    while at < len(text) and count < MOST_WORDS:
        start, kinds, digest, packed = at, 0, 0, 0
        while at < len(text):
            byte = int(text[np.uint64(at)]) + 0
            kind = _KIND[np.uint64(byte)]
            # Scripts with no spaces have their numbers inside their words.
            if kind & _BREAK or (kinds | kind) & (_WIDE | _DIGIT) == _WIDE | _DIGIT:
                break
            kinds |= kind
            digest, packed, at = digest * 1021 + byte, packed << 8 | byte | 32, at + 1
        if at == start:
            if text[at] == _NEWLINE and count:
                break
            at += 1
            continue
        while kinds & _SLASH and at < len(text) and not _KIND[text[np.uint64(at)]] & _ENDS_PATH:
            at += 1
        if kinds == _MARK:
            continue
        size, follows_mask = at - start, count > 0 and out.hashes[count - 1] == MASKED
        varies = kinds & (_DIGIT | _SLASH) != 0
        if not varies:
            varies = (last == _USER and packed & 0xFFFF != _ED) or (
                kinds == _HEX and _is_hex_id(text, start, at)
            )
            varies |= kinds & _MARK != 0 and _is_dotted(text[start:at])
            if size <= 3:
                varies |= follows_mask and place_in(packed, _UNITS) >= 0
                varies |= (
                    text[start] < _LOWER_A
                    and max(place_in(packed, MONTHS), place_in(packed, DAYS)) >= 0
                )
        if packed == _FROM and before == _FOR:
            out.hashes[count - 1] = MASKED
        before, last = last, 0 if varies else packed
        if not (varies and follows_mask):
            digest = _word_hash(digest)
            out.hashes[count], out.start[count] = MASKED if varies else digest, start
            count += 1
        out.end[count - 1] = at
    start, end, digest = _exception(whole, at) if at < len(whole) else (0, 0, 0)
    if end:
        count = min(count + 1, MOST_WORDS)
        out.hashes[count - 1] = _word_hash(digest)
        out.start[count - 1] = start
        out.end[count - 1] = end
    return count, end > 0


@routine
def tells_of_trouble(word: Bytes) -> bool:
    packed = 0
    for byte in word[:4]:
        packed = packed << 8 | int(byte) | 32
    return place_in(packed, _TROUBLE) >= 0


@routine
def write_template(text: Bytes, words: Words, count: int, out: Bytes) -> int:
    """The message with `BLANK` for its masked and open words. Returns its size."""
    size = at = word = 0
    while at < len(text) and word < MOST_WORDS and size + len(_BLANK) < len(out):
        byte = text[at]
        if byte == _NEWLINE and word >= count:
            break
        if byte == _NEWLINE and word:
            text = text[: words.end[word]]
            out[size], size, at = _SPACE, size + (out[size - 1] != _SPACE), words.start[word]
            continue
        if word < count and at == words.start[word] and words.hashes[word] <= ANY:
            for mark in _BLANK:
                out[size], size = mark, size + 1
            at = words.end[word]
        else:
            out[size] = max(byte, _SPACE)
            size += byte > _SPACE or (size > 0 and out[size - 1] != _SPACE)
            at += 1
        word += word < count and at == words.end[word]
    # Never half a character.
    while size and at < len(text) and text[at] >> 6 == 2:
        size, at = size - 1, at - 1
    return size - (size > 0 and out[size - 1] == _SPACE)
