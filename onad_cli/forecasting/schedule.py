"""A surprise is none if one like it came at about this time on earlier days, or weeks.

This covers what a cycle cannot: a job that starts a little late, or is shorter than a bin.
"""

import math

import numpy as np

from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import PerKey, named
from onad_cli.numerics.packed import Fields, Record
from onad_cli.numerics.seasons import bin_of

_HALF_HOUR = 1800.0
_DAYS, _WEEKS = 7, 3
# Twice can be chance among seven days, where incidents are common; among three weeks it is not.
_DAYS_NEEDED, _WEEKS_NEEDED = 4, 2
# "Like it" is at most a little larger, and not far smaller: an old disaster excuses no blip.
_LARGER, _SMALLER = 1.3, 2.5
# Sizes are kept as their logarithms, in two bytes.
_CODES_AN_OCTAVE, _CODE_OF_ONE = 32, 1 << 15


Schedule = Record
SCHEDULE: Fields = {
    "now": named(fields="half_hour"),
    # The largest surprise upwards and downwards, by half hour, today and on earlier days.
    "daily": PerKey((2, 48, _DAYS + 1), np.uint16, 0),
    "weekly": PerKey((2, 168, _WEEKS + 1), np.uint16, 0),
}


@helper
def _code(size: float) -> int:
    code = _CODE_OF_ONE + _CODES_AN_OCTAVE * math.log2(size) if size > 0 else 0.0
    return int(min(max(code, 0.0), 2 * _CODE_OF_ONE - 1))


@helper
def _cell(table: Array, number: float) -> tuple[int, int]:
    return bin_of(number, table.shape[1]), bin_of(number / table.shape[1], table.shape[2])


@routine
def _times_seen(table: Array, side: int, number: float, size: float) -> int:
    count, least, most = 0, _code(size / _LARGER), _code(size * _SMALLER)
    for turns in range(1, table.shape[2]):
        largest = 0
        for shift in range(-1, 2):
            place, turn = _cell(table, number + shift - turns * table.shape[1])
            largest = max(largest, table[side, place, turn])
        count += least < largest < most
    return count


@helper
def is_scheduled(s: Schedule, time: float, error: float) -> bool:
    half_hour, side = np.floor(time / _HALF_HOUR), int(error < 0)
    return (
        _times_seen(s.daily[:], side, half_hour, abs(error)) >= _DAYS_NEEDED
        or _times_seen(s.weekly[:], side, half_hour // 2, abs(error)) >= _WEEKS_NEEDED
    )


@helper
def _note(table: Array, number: float, is_new: bool, error: float) -> None:
    place, turn = _cell(table, number)
    if is_new:
        table[0, place, turn] = table[1, place, turn] = 0
    side = int(error < 0)
    table[side, place, turn] = max(table[side, place, turn], _code(abs(error)))


@helper
def learn_surprise(s: Schedule, time: float, error: float) -> None:
    """`error` is 0 for a record that was no surprise."""
    now = s.now
    half_hour = np.floor(time / _HALF_HOUR)
    if error or half_hour != now.half_hour:
        _note(s.daily[:], half_hour, half_hour != now.half_hour, error)
        hour = np.floor(half_hour / 2)
        _note(s.weekly[:], hour, hour != np.floor(now.half_hour / 2), error)
        now.half_hour = half_hour
