"""Times, as seconds since 1970: ISO 8601, dotted and Apache dates, epochs, or a given pattern."""

import functools
import math
import re
from datetime import UTC, datetime, tzinfo

import numpy as np

from onad_cli.core.errors import UsageError
from onad_cli.core.text import Text
from onad_cli.formats.numbers import AMBIGUOUS, MISSING, NUMBER, UNREADABLE
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import kernel, routine
from onad_cli.numerics.zones import from_local

TIME, _LOCAL = NUMBER, NUMBER + 1
_MONTH_NAMES = b"janfebmaraprmayjunjulaugsepoctnovdec"
_MONTHS = np.array([int.from_bytes(_MONTH_NAMES[at : at + 3]) for at in range(0, 36, 3)])
_ZERO_OFFSETS = (int.from_bytes(b"z"), int.from_bytes(b"utc"), int.from_bytes(b"gmt"))
_T, _AM, _PM = (int.from_bytes(word) for word in (b"t", b"am", b"pm"))
_DOT, _COMMA, _COLON, _MINUS, _PLUS, _SLASH, _SPACE = b".,:-+/ "
_MOST_TOKENS = 12
_VALUE, _DIGITS, _BEFORE = range(3)


@routine
def _split(text: Bytes, tokens: Ints) -> int:
    """Cut into runs of digits or letters, each with the last mark before it. Words get 0 digits."""
    count = position = 0
    before = _SPACE
    while position < len(text) and count < _MOST_TOKENS:
        first, value = position, 0
        while position < len(text) and 48 <= text[position] <= 57:
            if position - first < 9:
                value = value * 10 + int(text[position]) - 48
            position += 1
        digits = min(position - first, 9)
        while not digits and position < len(text) and 97 <= text[position] | 32 <= 122:
            if position - first < 3:
                value = value << 8 | int(text[position]) | 32
            position += 1
        if position == first:
            before = text[position]
            position += 1
        elif digits or value != _T:
            tokens[count, _VALUE], tokens[count, _DIGITS] = value, digits
            tokens[count, _BEFORE] = before
            count, before = count + 1, _SPACE
    return count


@routine
def _days(tokens: Ints) -> tuple[int, int]:
    """The first three tokens as days since 1970, and a status."""
    named = -1
    for place in range(2):
        for index in range(12):
            if not tokens[place, _DIGITS] and tokens[place, _VALUE] == _MONTHS[index]:
                tokens[place, _VALUE], tokens[place, _DIGITS], named = index + 1, 2, place
    day, month, year = tokens[0, _VALUE], tokens[1, _VALUE], tokens[2, _VALUE]
    mark = tokens[1, _BEFORE]
    if not (tokens[0, _DIGITS] and 0 < tokens[1, _DIGITS] <= 2 and tokens[2, _DIGITS]):
        return 0, UNREADABLE
    if named < 0 and (mark != tokens[2, _BEFORE] or not _MINUS <= mark <= _SLASH):
        return 0, UNREADABLE
    if tokens[0, _DIGITS] == 4:
        day, year = year, day
    elif tokens[2, _DIGITS] != 4 or (named < 0 and mark != _DOT):
        could_be_date = mark != _DOT and max(day, month) <= 31 and tokens[2, _DIGITS] % 2 == 0
        return 0, AMBIGUOUS if could_be_date else UNREADABLE
    elif named == 0:
        day, month = month, day
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return 0, UNREADABLE
    year -= month <= 2
    in_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return int(year * 365 + year // 4 - year // 100 + year // 400 + in_year - 719468), TIME


@kernel
def _parse(data: Bytes, start: Ints, end: Ints, tokens: Ints, out: Floats, status: Bytes) -> None:
    for cell in range(len(start)):
        count = _split(data[start[cell] : end[cell]], tokens)
        days, kind, at = 0, UNREADABLE, 3
        if count >= 2 and tokens[1, _BEFORE] == _COLON and 0 < tokens[0, _DIGITS] <= 2:
            kind, at = TIME, 0
        elif count >= 3:
            days, kind = _days(tokens)
        clock, unit, fraction = 0, 3600, 0.0
        while at < count and unit and 0 < tokens[at, _DIGITS] <= 2:
            if unit < 3600 and tokens[at, _BEFORE] != _COLON:
                break
            kind = kind if tokens[at, _VALUE] <= (24 if unit == 3600 else 60) else UNREADABLE
            clock, unit, at = clock + tokens[at, _VALUE] * unit, unit // 60, at + 1
        if at < count and not unit and tokens[at, _BEFORE] in (_DOT, _COMMA):
            fraction = tokens[at, _VALUE] / 10.0 ** tokens[at, _DIGITS]
            at += 1
        zoned, unit, sign = False, 3600, 0
        for token in range(at, count):
            value, before = tokens[token, _VALUE], tokens[token, _BEFORE]
            if not tokens[token, _DIGITS]:
                if (value == _AM) | (value == _PM):
                    clock = clock % 43200 + (43200 if value == _PM else 0)
                elif value in _ZERO_OFFSETS:
                    zoned = True
                elif not sign:
                    kind = UNREADABLE
            elif unit == 3600 and ((before == _PLUS) | (before == _MINUS)):
                sign, zoned, unit = (1 if before == _MINUS else -1), True, 60
                is_packed = tokens[token, _DIGITS] == 4
                clock += sign * (
                    value // 100 * 3600 + value % 100 * 60 if is_packed else value * 3600
                )
            elif unit == 60 and before == _COLON:
                clock, unit = clock + sign * value * 60, 0
            else:
                kind = UNREADABLE
        out[cell] = (days * 86400 + clock) + fraction if kind == TIME else math.nan
        status[cell] = _LOCAL if kind == TIME and not zoned else kind


def parse_times(text: Text, pattern: str | None, zone: str | None) -> tuple[Floats, Bytes]:
    """Each cell's time, NaN if it has none, and its status. Bare numbers are not read here."""
    if pattern:
        distinct, inverse = text.distinct()
        seconds = np.array([_by_pattern(cell, pattern, zone) for cell in distinct], float)[inverse]
        status = np.where(np.isnan(seconds), UNREADABLE, TIME).astype(np.uint8)
    else:
        seconds, status = np.empty(len(text)), np.empty(len(text), np.uint8)
        tokens = np.zeros((_MOST_TOKENS, 3), np.int64)
        _parse(text.data, text.start, text.end, tokens, seconds, status)
        local = status == _LOCAL
        if zone and local.any():
            seconds[local] = from_local(seconds[local], zone)
        status[local] = TIME
    status[text.start == text.end] = MISSING
    return seconds, status


@functools.lru_cache(maxsize=256)
def _by_pattern(cell: str, pattern: str, zone: str | None) -> float:
    from zoneinfo import ZoneInfo

    try:
        moment = datetime.strptime(cell.strip(), pattern)
    except ValueError:
        return math.nan
    except re.error:
        raise UsageError(f"the time format '{pattern}' has the same directive twice") from None
    place: tzinfo = moment.tzinfo or (ZoneInfo(zone) if zone else UTC)
    return moment.replace(tzinfo=place).timestamp()


def from_epoch(numbers: Floats) -> Floats:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    size = np.abs(numbers)
    unit = np.where(size < 1e14, np.where(size < 1e11, 1, 1e3), np.where(size < 1e17, 1e6, 1e9))
    seconds: Floats = numbers / unit
    return seconds
