"""Reading a time in any common form. No library does so at the speed of the rest."""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.formats.log_words import DAYS, MONTHS, is_digit, packed_words, place_in
from onad_cli.formats.numbers import AMBIGUOUS, NUMBER, UNREADABLE
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine

TIME, LOCAL = NUMBER, NUMBER + 1
ANY_ORDER, DAY_FIRST, MONTH_FIRST = range(3)
MOST_TOKENS = 16
# Abbreviations that stand for one offset all over the world.
_HOURS_EAST = dict.fromkeys(("z", "ut", "utc", "gmt", "wet"), 0) | {"west": 1, "msk": 3, "jst": 9}
_HOURS_EAST |= {"cet": 1, "cest": 2, "eet": 2, "eest": 3}
_HOURS_EAST |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES, _ZONE_HOURS = packed_words(" ".join(_HOURS_EAST)), np.array(list(_HOURS_EAST.values()))
_T, _AM, _PM = packed_words("t am pm").tolist()
_DOT, _COMMA, _COLON, _MINUS, _PLUS, _SLASH, _SPACE = b".,:-+/ "
_VALUE, _DIGITS, _BEFORE, _WHOLE = range(4)
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_NO_DATE = -(1 << 40)


class Calendar(NamedTuple):
    order: int
    today: int
    """As 20261231. A date with no year gets the latest that does not put it after this."""


@routine
def _split(text: Bytes, tokens: Ints) -> int:
    """Cut into runs of digits or letters, each with the last mark before it. Words get 0 digits."""
    count = position = 0
    before = _SPACE
    while position < len(text) and count < MOST_TOKENS:
        first, value, whole = position, 0, 0
        while position < len(text) and is_digit(text[position]):
            value = value * 10 + int(text[position]) - 48 if position - first < 9 else value
            position += 1
        digits = min(position - first, 9)
        while not digits and position < len(text) and 97 <= text[position] | 32 <= 122:
            whole = whole << 8 | int(text[position]) | 32
            value, position = whole if position - first < 3 else value, position + 1
        if position == first:
            before, position = text[position], position + 1
        elif digits or not (whole == _T or (not count and place_in(value, DAYS) >= 0)):
            tokens[count, _VALUE], tokens[count, _DIGITS] = value, digits
            tokens[count, _BEFORE], tokens[count, _WHOLE] = before, whole
            count, before = count + 1, _SPACE
    return count


@helper
def _is_leap(year: int) -> bool:
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


@routine
def days_of(year: int, month: int, day: int) -> int:
    """Since 1970, if there is such a date."""
    if not (1 <= month <= 12 and 1 <= day <= _MONTH_DAYS[month] + (month == 2 and _is_leap(year))):
        return _NO_DATE
    year -= month <= 2
    in_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return int(year * 365 + year // 4 - year // 100 + year // 400 + in_year - 719468)


@routine
def _named_date(tokens: Ints, count: int, named: int, today: int) -> tuple[int, int, int]:
    """The days, the token after the date, and the one that the rest ends before."""
    month, day = place_in(tokens[named, _VALUE], MONTHS) + 1, tokens[1 - named, _VALUE]
    if tokens[0, _DIGITS] == 4:
        return days_of(day, month, tokens[2, _VALUE]), 3, count
    if count < 4 or tokens[3, _BEFORE] != _COLON or tokens[2, _DIGITS] == 4:
        return (
            days_of(tokens[2, _VALUE], month, day) if tokens[2, _DIGITS] == 4 else _NO_DATE,
            3,
            count,
        )
    if tokens[count - 1, _DIGITS] == 4 and tokens[count - 1, _BEFORE] == _SPACE:
        return days_of(tokens[count - 1, _VALUE], month, day), 2, count - 1
    year = today // 10000 - (100 * month + day > today % 10000)
    while month == 2 and day == 29 and not _is_leap(year):
        year -= 1
    return days_of(year, month, day), 2, count


@routine
def _numeric_date(tokens: Ints, order: int) -> tuple[int, int]:
    """The days, and a status."""
    first, second, third = tokens[0, _VALUE], tokens[1, _VALUE], tokens[2, _VALUE]
    mark = tokens[1, _BEFORE]
    has_digits = tokens[0, _DIGITS] and 0 < tokens[1, _DIGITS] <= 2 and tokens[2, _DIGITS]
    if not has_digits or mark != tokens[2, _BEFORE] or not _MINUS <= mark <= _SLASH:
        return _NO_DATE, UNREADABLE
    if tokens[0, _DIGITS] == 4:
        return days_of(first, second, third) if tokens[2, _DIGITS] <= 2 else _NO_DATE, TIME
    if tokens[2, _DIGITS] != 4:
        is_date = mark != _DOT and tokens[2, _DIGITS] == 2 and max(first, second) <= 31
        return 0, AMBIGUOUS if is_date else UNREADABLE
    day_first = days_of(third, second, first) if order != MONTH_FIRST else _NO_DATE
    is_dotted = mark == _DOT and order == ANY_ORDER
    month_first = (
        days_of(third, first, second) if order != DAY_FIRST and not is_dotted else _NO_DATE
    )
    is_open = _NO_DATE < min(day_first, month_first) < max(day_first, month_first)
    return max(day_first, month_first), AMBIGUOUS if is_open else TIME


@helper
def _clock(hours: int, minutes: int, seconds: int) -> int:
    """-1 if there is no such time. A leap second is one."""
    clock = 3600 * hours + 60 * minutes + seconds
    return clock if clock <= 86400 and minutes < 60 and seconds <= 60 else -1


@routine
def _zone(tokens: Ints, at: int, count: int, clock: int) -> tuple[int, int]:
    """The clock after `pm` and any offset, and a status."""
    status, unit, sign = LOCAL, 3600, 0
    for token in range(at, count):
        value = tokens[token, _VALUE]
        digits = tokens[token, _DIGITS]
        before = tokens[token, _BEFORE]
        if not digits:
            word = tokens[token, _WHOLE]
            if (word == _AM) | (word == _PM):
                clock = clock % 43200 + (43200 if word == _PM else 0)
            elif not sign and place_in(word, _ZONES) < 0:
                return 0, UNREADABLE
            elif not sign:
                clock, status = clock - 3600 * _ZONE_HOURS[place_in(word, _ZONES)], TIME
        elif unit == 3600 and ((before == _PLUS) | (before == _MINUS)) and digits in (1, 2, 4, 6):
            packed = value * (10000 if digits <= 2 else 100 if digits == 4 else 1)
            offset = _clock(packed // 10000, packed // 100 % 100, packed % 100)
            if not 0 <= offset <= 18 * 3600:
                return 0, UNREADABLE
            sign, status, unit = (1 if before == _MINUS else -1), TIME, 60 * (digits <= 2)
            clock += sign * offset
        elif 0 < unit < 3600 and before == _COLON and value < 60:
            clock, unit = clock + sign * value * unit, unit // 60
        else:
            return 0, UNREADABLE
    return clock, status


@routine
def _read(text: Bytes, tokens: Ints, calendar: Calendar) -> tuple[float, int]:
    count, days, at, status = _split(text, tokens), _NO_DATE, 3, TIME
    first, is_compact = tokens[0, _VALUE], count >= 2 and tokens[0, _DIGITS] == 8
    if is_compact:
        days, at = days_of(first // 10000, first // 100 % 100, first % 100), 1
    elif count >= 2 and tokens[1, _BEFORE] == _COLON and 0 < tokens[0, _DIGITS] <= 2:
        days = at = 0
    elif count >= 3 and not (tokens[0, _DIGITS] and tokens[1, _DIGITS]):
        if tokens[0, _DIGITS] or tokens[1, _DIGITS]:
            days, at, count = _named_date(
                tokens, count, int(tokens[0, _DIGITS] > 0), calendar.today
            )
    elif count >= 3:
        days, status = _numeric_date(tokens, calendar.order)
    packed, unit, fraction = 0, 10000, 0.0
    if is_compact and tokens[1, _DIGITS] in (4, 6):
        packed, unit, at = tokens[1, _VALUE] * (100 if tokens[1, _DIGITS] == 4 else 1), 0, 2
    elif is_compact and (count < 3 or tokens[2, _BEFORE] != _COLON):
        return math.nan, UNREADABLE
    while at < count and unit and 0 < tokens[at, _DIGITS] <= 2:
        if unit < 10000 and tokens[at, _BEFORE] != _COLON:
            break
        packed, unit, at = packed + tokens[at, _VALUE] * unit, unit // 100, at + 1
    if at < count and not unit and tokens[at, _DIGITS] and tokens[at, _BEFORE] in (_DOT, _COMMA):
        fraction, at = tokens[at, _VALUE] / 10.0 ** tokens[at, _DIGITS], at + 1
    clock = _clock(packed // 10000, packed // 100 % 100, packed % 100)
    if days == _NO_DATE or clock < 0:
        return math.nan, UNREADABLE
    clock, zoned = _zone(tokens, at, count, clock)
    if status != TIME or zoned == UNREADABLE:
        return math.nan, UNREADABLE if zoned == UNREADABLE else status
    return (days * 86400 + clock) + fraction, zoned


@helper
def _seconds_apart(text: Bytes, before: Bytes) -> int:
    """If both are alike but for the seconds of an ISO 8601 time; else a value of 60 or more."""
    if len(text) != len(before) or len(text) < 19 or text[16] != _COLON or text[4] != _MINUS:
        return 60
    differences = 0
    for at in range(len(text)):
        differences |= (text[at] ^ before[at]) * ((at < 17) | (at > 18))
    is_second = text[13] == _COLON and 48 <= text[17] <= 53 and is_digit(text[18])
    if differences or not (is_second and is_digit(before[18])):
        return 60
    return 10 * (int(text[17]) - int(before[17])) + int(text[18]) - int(before[18])


@kernel
def parse_cells(
    data: Bytes,
    start: Ints,
    end: Ints,
    calendar: Calendar,
    tokens: Ints,
    out: Floats,
    status: Bytes,
) -> None:
    for cell in range(len(start)):
        text, apart = data[start[cell] : end[cell]], 60
        if cell and status[cell - 1] <= LOCAL and out[cell - 1] == np.floor(out[cell - 1]):
            apart = _seconds_apart(text, data[start[cell - 1] : end[cell - 1]])
        if apart < 60:
            out[cell], status[cell] = out[cell - 1] + apart, status[cell - 1]
        else:
            out[cell], status[cell] = _read(text, tokens, calendar)


@kernel
def from_digits(numbers: Floats, out: Floats) -> None:
    """Such as 20260303100000, which as milliseconds would lie centuries ahead. Else NaN."""
    for at, number in enumerate(numbers):
        date, time = divmod(int(number), 1_000_000)
        days = days_of(date // 10000, date // 100 % 100, date % 100)
        clock = _clock(time // 10000, time // 100 % 100, time % 100)
        out[at] = days * 86400 + clock + number % 1 if days != _NO_DATE and clock >= 0 else math.nan
