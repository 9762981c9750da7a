"""The words that logs have in common: months, days and levels; and a line's leading time."""

import numpy as np

from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import helper, routine

NO_LEVEL, ORDINARY, ERROR = range(3)
ORDINARY_LEVELS = "trace debug dbg info inf notice warn warning wrn"
ERROR_LEVELS = "error err severe crit critical alert emerg fatal ftl panic"
_SPACE, _COLON, _DOT, _COMMA, _PLUS, _MINUS, _SLASH, _OPEN, _CLOSE = b" :.,+-/[]"
_UPPER_T, _UPPER_Z, _ONE, _ESCAPE = b"TZ1\x1b"
_MOST_WORDS_BEFORE_CLOCK, _MOST_WORDS_BEFORE_LEVEL, _EPOCH_DIGITS = 4, 3, 10


def packed_words(words: str) -> Ints:
    """Of up to 8 letters each, as `letters_at` gives them."""
    return np.array([int.from_bytes(word.encode()) for word in words.split()])


MONTHS = packed_words("jan feb mar apr may jun jul aug sep oct nov dec")
DAYS = packed_words("mon tue wed thu fri sat sun")
_ZONES = packed_words("am pm utc gmt")
_ORDINARY, _ERRORS = packed_words(ORDINARY_LEVELS), packed_words(ERROR_LEVELS)
_LETTERS, _ERROR_LETTERS = packed_words("i w"), packed_words("e f")


@helper
def place_in(word: int, words: Ints) -> int:
    for at in range(len(words)):
        if words[at] == word:
            return at
    return -1


@helper
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@helper
def letters_at(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Those that start here, in lower case and packed, or 0 if over 8; and the place after them."""
    word, start = 0, at
    while at < end and 97 <= text[at] | 32 <= 122:
        word, at = word << 8 | int(text[at]) | 32, at + 1
    return word * (at - start <= 8), at


@helper
def digits_end(text: Bytes, at: int, end: int) -> int:
    while at < end and is_digit(text[np.uint64(at)]):
        at += 1
    return at


@routine
def _date_word(text: Bytes, at: int, end: int) -> tuple[int, bool]:
    """The end of a run of digits and their marks, and whether it has a clock's colon."""
    has_clock, stop = False, at
    while at < end:
        byte = text[at]
        if is_digit(byte):
            after = digits_end(text, at, end)
            has_clock |= stop + 1 == at and text[stop] == _COLON and after - at <= 2
            at = stop = after
        elif _PLUS <= byte <= _SLASH or byte == _COLON or (byte == _UPPER_T and stop == at):
            if at > stop and text[at - 1] != _SLASH:
                break
            at += 1
        else:
            word, after = letters_at(text, at, end)
            if place_in(word, MONTHS) < 0:
                return stop + (byte == _UPPER_Z and at == stop and after == at + 1), has_clock
            at = stop = after
    return stop, has_clock


@routine
def time_end(text: Bytes, start: int, end: int) -> int:
    """The end of a time with a clock that starts here, or else `start`."""
    at, has_clock, has_day, after_month = start, False, False, False
    for _ in range(_MOST_WORDS_BEFORE_CLOCK + 1):
        word, stop = letters_at(text, at, end)
        is_month = place_in(word, MONTHS) >= 0
        if stop > at and not (is_month or place_in(word, DAYS) >= 0):
            return start
        if stop == at and at < end and is_digit(text[at]):
            stop, has_clock = _date_word(text, at, end)
            is_bare = stop == digits_end(text, at, end)
            # A bare number is part of a date only beside a month.
            if (
                is_bare
                and not after_month
                and place_in(letters_at(text, stop + 1, end)[0], MONTHS) < 0
            ):
                return start
        if stop == at or has_clock:
            at = stop
            break
        has_day, after_month = has_day or (word > 0 and not is_month), after_month or is_month
        at = stop + (stop < end and text[stop] == _COMMA)
        while at < end and text[at] == _SPACE:
            at += 1
    if not has_clock:
        return start
    for _ in range(2):
        if at + 2 >= end or text[at] != _SPACE:
            break
        word, stop = letters_at(text, at + 1, end)
        is_signed = (text[at + 1] == _PLUS) | (text[at + 1] == _MINUS)
        if (is_signed or has_day) and digits_end(
            text, at + 1 + is_signed, end
        ) == at + 5 + is_signed:
            at += 5 + is_signed
        elif place_in(word, _ZONES) >= 0:
            at = stop
    return at


@helper
def level_of(word: int) -> int:
    return ERROR if place_in(word, _ERRORS) >= 0 else int(place_in(word, _ORDINARY) >= 0)


@routine
def _leading_time(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Perhaps in brackets, and perhaps seconds since 1970."""
    start = at + (at < end and text[at] == _OPEN)
    stop = digits_end(text, start, end)
    if stop - start == _EPOCH_DIGITS and text[start] == _ONE:
        return start, digits_end(text, stop + 1, end) if stop < end and text[stop] == _DOT else stop
    return start, time_end(text, start, end)


@helper
def _past_marks(text: Bytes, at: int, end: int, opens: bool) -> int:
    """Past what parts the head of a line: spaces, bars, colons, dashes and brackets."""
    while at < end:
        byte = text[at]
        if byte == _ESCAPE and at + 1 < end and text[at + 1] == _OPEN:
            while at + 1 < end and text[at] != ord("m"):
                at += 1
            byte = _SPACE
        is_dash = byte == _MINUS and at + 1 < end and text[at + 1] == _SPACE
        is_mark = (byte == _COLON) | (byte == _COMMA) | (byte == _CLOSE) | (byte == ord("|"))
        if not (byte <= _SPACE or is_mark or is_dash or (opens and byte == _OPEN)):
            break
        at += 1
    return at


@routine
def _level_at(text: Bytes, at: int, end: int, is_expected: bool) -> tuple[int, int, int]:
    """Its span and its grade. Where none `is_expected`, it must be in capitals, or be marked."""
    start = _past_marks(text, at, end, True)
    word, stop = letters_at(text, start, end)
    if stop == start + 1 == at + 1 and digits_end(text, stop, end) == stop + len("0102"):
        # As Google's libraries start a line: a letter, the month and the day.
        grade = ERROR if place_in(word, _ERROR_LETTERS) >= 0 else int(place_in(word, _LETTERS) >= 0)
        return start, start + (grade > 0), grade
    if (
        word
        and stop + 1 < end
        and (text[stop] == _DOT or (text[stop] == _COLON and text[start - 1] == _OPEN))
    ):
        # `daemon.err` and `[core:error]`.
        second, second_end = letters_at(text, stop + 1, end)
        if level_of(second) and (second_end == end or text[second_end] in (_SPACE, _CLOSE)):
            return stop + 1, second_end, level_of(second)
    after = text[stop] if stop < end else _SPACE
    is_marked = (after == _COLON) | (after == _CLOSE)
    is_whole = is_marked or after <= _SPACE or after == _OPEN or after == ord("|")
    if not (word and is_whole and (is_expected or is_marked or text[stop - 1] < ord("a"))):
        return start, start, NO_LEVEL
    grade = level_of(word)
    return start, stop if grade else start, grade


@routine
def head_of(text: Bytes, start: int, end: int) -> tuple[int, int, int, int, int, int]:
    """The spans of a line's time and level, the level's grade, and where the rest starts."""
    level, level_end, grade = _level_at(text, start, end, False)
    at = _past_marks(text, level_end, end, False) if grade and level_end > level + 1 else start
    time, stop = _leading_time(text, _past_marks(text, at, end, False), end)
    if stop > time:
        at = _past_marks(text, stop, end, False)
    word = at
    for count in range((_MOST_WORDS_BEFORE_LEVEL + 1) * (grade == NO_LEVEL)):
        level, level_end, grade = _level_at(text, word, end, stop > time and not count)
        if grade:
            at = at if count else _past_marks(text, level_end, end, False)
            break
        word = level
        while word < end and text[word] > _SPACE and text[word] != ord("|"):
            word += 1
    return time, stop, level, level_end, grade, at
