"""The one reader of numbers written as text: CSV cells, quoted JSON numbers, regex groups."""

import math
import re

import numpy as np

from onad_cli.core.text import Text
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine

NUMBER, BOOLEAN, MISSING, UNREADABLE, AMBIGUOUS, _HARD_POINT, _HARD_COMMA = range(7)
# The decimal mark, which says what a mark before exactly three digits means.
UNSETTLED, POINT, COMMA, EITHER, NEITHER = range(5)

_WORD_VALUES = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n", "?", "-"],
    math.nan,
)
_WORD_VALUES |= dict.fromkeys(["inf", "infinity", "\u2014", "\u2013"], math.nan)
_WORDS = np.array([int.from_bytes(word.encode()) for word in _WORD_VALUES], np.uint64)
_MEANINGS = np.array(list(_WORD_VALUES.values()))
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_TYPOGRAPHIC = tuple(int.from_bytes(each.encode()) for each in "\u2212\u00a0\u202f")
_WIDEST_POWER = 64
_MOST_DIGITS = 19
"""That 64 bits hold."""
_DOT, _COMMA, _SPACE, _APOSTROPHE, _QUOTE, _MINUS, _PLUS, _ZERO = b"., '\"-+0"
_TAB, _DOLLAR, _PERCENT, _LOWER_E = b"\t$%e"


def _two_floats(power: int) -> tuple[float, float]:
    top, bottom = (10**power, 1) if power >= 0 else (1, 10**-power)
    high = top / bottom
    numerator, denominator = high.as_integer_ratio()
    return high, (top * denominator - numerator * bottom) / (bottom * denominator)


_POWERS = np.array([_two_floats(power) for power in range(-_WIDEST_POWER, _WIDEST_POWER + 1)])


@helper
def _halves(value: float) -> tuple[float, float]:
    big = value * 134217729.0
    high = big - (big - value)
    return high, value - high


@helper
def _scaled(digits: np.uint64, power: int) -> float:
    """digits x 10^power, correctly rounded; NaN in the rare case that this cannot be sure."""
    if digits < np.uint64(1 << 53) and -22 <= power <= 22:
        whole = float(np.int64(digits))
        return float(whole / _EXACT_POWERS[-power] if power < 0 else whole * _EXACT_POWERS[power])
    if abs(power) > _WIDEST_POWER:
        return math.nan
    # Twice the precision of a float (Dekker 1971), then a check that the rounding is beyond doubt.
    low = float(np.int64(digits & np.uint64(0xFFFFFFFF)))
    high = float(np.int64(digits >> np.uint64(32))) * 4294967296.0
    whole = high + low
    scale, scale_rest = _POWERS[power + _WIDEST_POWER, 0], _POWERS[power + _WIDEST_POWER, 1]
    product = whole * scale
    a, b = _halves(whole)
    c, d = _halves(scale)
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += whole * scale_rest + (low - (whole - high)) * scale
    doubt = product * 1e-28
    result = product + (rest + doubt)
    return float(result) if result == product + (rest - doubt) else math.nan


@helper
def _word(data: Bytes, start: int, end: int) -> tuple[float, int]:
    packed = np.uint64(0)
    for position in range(start, min(end, start + 8)):
        byte = data[position]
        packed = packed << np.uint64(8) | np.uint64(byte + 32 if 65 <= byte <= 90 else byte)
    for index in range(len(_WORDS)):
        if _WORDS[index] == packed and end - start <= 8:
            return _MEANINGS[index], MISSING if math.isnan(_MEANINGS[index]) else BOOLEAN
    return math.nan, UNREADABLE


@helper
def _is_padding(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _QUOTE) | (byte == _TAB)


@helper
def _character(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The byte here and 1, or the ASCII twin of a typographic minus or space, and its length."""
    packed = 0
    for position in range(at, min(at + 3, end) if data[at] > 127 else at):
        packed = packed << 8 | int(data[position])
        if packed in _TYPOGRAPHIC:
            return _MINUS if packed == _TYPOGRAPHIC[0] else _SPACE, position + 1 - at
    return data[at] + 0, 1


@routine
def _any_number(data: Bytes, start: int, end: int, decimal: int) -> tuple[float, int]:
    while start < end and (_is_padding(data[start]) or data[start] == _DOLLAR):
        start += 1
    while start < end and (_is_padding(data[end - 1]) or data[end - 1] == _PERCENT):
        end -= 1
    sign, length = _character(data, start, end) if start < end else (0, 0)
    negative = sign == _MINUS
    start += length if negative or sign == _PLUS else 0
    digits, significant, run, seen = np.uint64(0), 0, 0, 0
    marks = first_mark = last_mark = 0
    grouped = True
    position = start
    while position < end:
        byte, length = _character(data, position, end)
        if _ZERO <= byte <= _ZERO + 9:
            digits = digits * np.uint64(10) + np.uint64(byte - _ZERO)
            significant += significant > 0 or byte != _ZERO
            run += 1
            seen += 1
        elif (byte == _DOT) | (byte == _COMMA) | (byte == _SPACE) | (byte == _APOSTROPHE):
            if marks:
                grouped &= run == 3 and last_mark == first_mark
            else:
                grouped, first_mark = 1 <= run <= 3 and data[start] != _ZERO, int(byte)
            marks, last_mark, run = marks + 1, int(byte), 0
        else:
            break
        position += length
    if not seen:
        return _word(data, start, end)
    power, has_exponent = 0, position < end
    if has_exponent:
        if data[position] | 32 != _LOWER_E or position + 1 == end:
            return math.nan, UNREADABLE
        sign = data[position + 1]
        first = position + 1 + (((sign == _MINUS) | (sign == _PLUS)) and position + 2 < end)
        for position in range(first, end):
            if not _ZERO <= data[position] <= _ZERO + 9:
                return math.nan, UNREADABLE
            power = min(power * 10 + int(data[position] - _ZERO), 1 << 40)
        power = -power if sign == _MINUS else power

    could_group = grouped and run == 3 and last_mark == first_mark and not has_exponent
    is_fraction = (last_mark == _DOT) | (last_mark == _COMMA)
    if marks == 1 and could_group and last_mark == _COMMA:
        if decimal == UNSETTLED:
            return math.nan, AMBIGUOUS
        is_fraction = decimal not in (POINT, NEITHER)
    elif could_group and last_mark == _DOT:
        is_fraction = decimal not in (COMMA, NEITHER) and (marks != 2 or decimal != EITHER)
    elif could_group:
        is_fraction = False
    if is_fraction:
        if marks > 1 and not (grouped and last_mark != first_mark):
            return math.nan, UNREADABLE
        power -= run
    elif marks and not could_group:
        return math.nan, UNREADABLE
    value = _scaled(digits, power) if significant <= _MOST_DIGITS else math.nan
    if math.isnan(value):
        comma_is_decimal = (last_mark == _COMMA) if is_fraction else (last_mark == _DOT)
        return math.nan, _HARD_COMMA if comma_is_decimal else _HARD_POINT
    return (0.0 - value if negative else value), NUMBER


@helper
def _more_digits(digits: np.uint64, data: Bytes, start: int, end: int) -> tuple[np.uint64, int]:
    while start < end:
        digit = np.uint64(data[np.uint64(start)]) - np.uint64(_ZERO)
        if digit > np.uint64(9):
            break
        digits, start = digits * np.uint64(10) + digit, start + 1
    return digits, start


@helper
def plain_decimal(data: Bytes, start: int, end: int) -> tuple[float, int, int]:
    """Digits with at most a point, and no sign. It reads as far as they go.

    Returns the value, NaN if this short way cannot give it; the end of the whole part; and the end.
    """
    digits, point = _more_digits(np.uint64(0), data, start, end)
    stop, power = point, 0
    if point < end and data[np.uint64(point)] == _DOT:
        digits, stop = _more_digits(digits, data, point + 1, end)
        power = point + 1 - stop
    value = _scaled(digits, power) if 0 < point - start - power <= _MOST_DIGITS else math.nan
    return value, point, stop


@helper
def read_number(data: Bytes, start: int, end: int, decimal: int) -> tuple[float, int]:
    """The value and the status. Plain decimals, nearly all cells, take the short way."""
    is_negative = start < end and data[np.uint64(start)] == _MINUS
    value, point, stop = plain_decimal(data, start + is_negative, end)
    if math.isnan(value) or stop < end or (point < stop and decimal in (COMMA, NEITHER)):
        return _any_number(data, start, end, decimal)
    return 0.0 - value if is_negative else value, NUMBER


@kernel
def _parse(data: Bytes, start: Ints, end: Ints, decimal: int, out: Floats, status: Bytes) -> int:
    """Returns the highest status."""
    highest = NUMBER
    for cell in range(len(start)):
        out[cell], kind = read_number(data, start[cell], end[cell], decimal)
        status[cell], highest = kind, max(highest, kind)
    return highest


def parse_numbers(text: Text, decimal: int = UNSETTLED) -> tuple[Floats, Bytes]:
    """Each cell's value, NaN if it has none, and its status."""
    values, status = np.empty(len(text)), np.empty(len(text), np.uint8)
    if _parse(text.data, text.start, text.end, decimal, values, status) >= _HARD_POINT:
        for cell in np.flatnonzero(status >= _HARD_POINT).tolist():
            mark = "," if status[cell] == _HARD_COMMA else "."
            numeral = re.sub(rf"[^-+\deE{mark}]", "", text[cell].replace("\u2212", "-"))
            value = float(numeral.replace(",", ".")) + 0.0
            values[cell], status[cell] = (math.nan, MISSING) if math.isinf(value) else (value, 0)
    return values, status
