"""A surprise is none if one like it came at about this time on earlier days, or weeks.

This covers what a cycle cannot: a job that starts a little late, or is shorter than a bin.
"""

import math

import numpy as np

from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import PerKey, named
from onad_cli.numerics.packed import Fields, Record
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.zones import DAY, WEEK

_HALF_HOUR = 1800.0
_DAYS, _WEEKS = 7, 3
_HALF_HOURS = int((_WEEKS * WEEK + DAY) / _HALF_HOUR)
# Twice can be chance among seven days, where incidents are common; among three weeks it is not.
_DAYS_NEEDED, _WEEKS_NEEDED = 4, 2
# "Like it" is at most a little larger, and not far smaller: an old disaster excuses no blip.
_LARGER, _SMALLER = 1.3, 2.5
# Sizes are kept as their logarithms, in two bytes.
_CODES_AN_OCTAVE, _CODE_OF_ONE = 32, 1 << 15


Schedule = Record
SCHEDULE: Fields = {
    "now": named(fields="half_hour"),
    # The largest surprise upwards and downwards, in a ring of half hours.
    "largest": PerKey((2, _HALF_HOURS), np.uint16, 0),
}


@helper
def _code(size: float) -> int:
    code = _CODE_OF_ONE + _CODES_AN_OCTAVE * math.log2(size) if size > 0 else 0.0
    return int(min(max(code, 0.0), 2 * _CODE_OF_ONE - 1))


@routine
def _times_seen(s: Schedule, time: float, error: float, period: float, turns: int) -> int:
    """In the two nearest half hours: a wider reach would excuse incidents by chance."""
    count, least, most = 0, _code(abs(error) / _LARGER), _code(abs(error) * _SMALLER)
    for turn in range(1, turns + 1):
        then, side = (time - turn * period) / _HALF_HOUR, int(error < 0)
        earlier, later = bin_of(then - 0.5, _HALF_HOURS), bin_of(then + 0.5, _HALF_HOURS)
        largest = max(s.largest[side, earlier], s.largest[side, later])
        count += least < largest < most
    return count


@helper
def is_scheduled(s: Schedule, time: float, error: float) -> bool:
    return (
        _times_seen(s, time, error, DAY, _DAYS) >= _DAYS_NEEDED
        or _times_seen(s, time, error, WEEK, _WEEKS) >= _WEEKS_NEEDED
    )


@helper
def learn_surprise(s: Schedule, time: float, error: float) -> None:
    """`error` is 0 for a record that was no surprise."""
    now, half_hour = s.now, np.floor(time / _HALF_HOUR)
    for earlier in range(int(min(max(half_hour - now.half_hour, 0.0), _HALF_HOURS))):
        place = bin_of(half_hour - earlier, _HALF_HOURS)
        s.largest[0, place] = s.largest[1, place] = 0
    now.half_hour = half_hour
    if error:
        side, place = int(error < 0), bin_of(half_hour, _HALF_HOURS)
        s.largest[side, place] = max(s.largest[side, place], _code(abs(error)))
