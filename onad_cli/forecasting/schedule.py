"""A surprise is none if one like it came at about this time on earlier days, or weeks.

This covers what a cycle cannot: a job that starts a little late, or is shorter than a bin.
"""

from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, named, singles
from onad_cli.numerics.seasons import bin_of

_HALF_HOUR = 1800.0
_DAYS, _WEEKS = 7, 3
# Twice can be chance among seven days, where incidents are common; among three weeks it is not.
_DAYS_NEEDED, _WEEKS_NEEDED = 3, 2
# "Like it" is at most a little larger, and not far smaller: an old disaster excuses no blip.
_LARGER, _SMALLER = 1.3, 2.5
_LARGEST = 1e30


class Schedule(NamedTuple):
    daily: Singles
    """The largest surprise upwards and downwards, by half hour, today and on earlier days."""
    weekly: Singles
    now: Array


def schedule(width: int) -> Keyed:
    part = Keyed()
    daily, weekly = singles(width, 2, 48, _DAYS + 1), singles(width, 2, 168, _WEEKS + 1)
    part.declare(Schedule, daily=daily, weekly=weekly, now=named(width, fields="half_hour"))
    return part


@helper
def _cell(table: Singles, number: float) -> tuple[int, int]:
    return bin_of(number, table.shape[1]), bin_of(number // table.shape[1], table.shape[2])


@routine
def _times_seen(table: Singles, side: int, number: float, size: float) -> int:
    count = 0
    for turns in range(1, table.shape[2]):
        largest = 0.0
        for shift in range(-1, 2):
            place, turn = _cell(table, number + shift - turns * table.shape[1])
            largest = max(largest, table[side, place, turn])
        count += largest / _SMALLER < size < largest * _LARGER
    return count


@helper
def is_scheduled(s: Schedule, slot: int, column: int, time: float, error: float) -> bool:
    half_hour, side = np.floor(time / _HALF_HOUR), int(error < 0)
    return (
        _times_seen(s.daily[slot, column], side, half_hour, abs(error)) >= _DAYS_NEEDED
        or _times_seen(s.weekly[slot, column], side, half_hour // 2, abs(error)) >= _WEEKS_NEEDED
    )


@helper
def _note(table: Singles, number: float, is_new: bool, error: float) -> None:
    place, turn = _cell(table, number)
    if is_new:
        table[0, place, turn] = table[1, place, turn] = 0.0
    side = int(error < 0)
    table[side, place, turn] = max(table[side, place, turn], min(abs(error), _LARGEST))


@helper
def learn_surprise(s: Schedule, slot: int, column: int, time: float, error: float) -> None:
    """`error` is 0 for a record that was no surprise."""
    now: Any = s.now[slot, column]
    half_hour = np.floor(time / _HALF_HOUR)
    if error or half_hour != now.half_hour:
        _note(s.daily[slot, column], half_hour, half_hour != now.half_hour, error)
        _note(s.weekly[slot, column], half_hour // 2, half_hour // 2 != now.half_hour // 2, error)
        now.half_hour = half_hour
