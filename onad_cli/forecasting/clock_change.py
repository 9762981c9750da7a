"""Noticing that a day's shape has moved by an hour, as it does in UTC when the clocks change."""

from typing import Any

from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import named

HOUR = 3600.0
# The errors of one change come in waves, on the day's slopes, with at most this long between.
_LONGEST_CALM = 12 * HOUR
_SHARE_UNEXPLAINED = 1 / 3


CLOCK_CHANGE = named(fields="as_is if_earlier if_later above below last_time")
"""Sums of errors: as they were, and had the shape been earlier or later. Then times."""


@helper
def weigh_clock_change(
    sums: Any, time: float, step: float, error: float, rise_ahead: float, rise_behind: float
) -> float:
    """Add an odd record. Returns by how many seconds the shape now lags, once that is sure.

    On one slope, a shift of the level looks the same. So it takes an hour on a slope of each sign.
    """
    if abs(time - sums.last_time) > _LONGEST_CALM:
        sums.as_is = sums.if_earlier = sums.if_later = sums.above = sums.below = 0.0
    sums.last_time = time
    sums.as_is += abs(error)
    sums.if_earlier += abs(error - rise_ahead)
    sums.if_later += abs(error - rise_behind)
    sums.above += step * (error > 0)
    sums.below += step * (error < 0)
    is_explained = min(sums.if_earlier, sums.if_later) < _SHARE_UNEXPLAINED * sums.as_is
    if not (is_explained and min(sums.above, sums.below) >= HOUR):
        return 0.0
    sums.last_time = time - 2 * _LONGEST_CALM
    return -HOUR if sums.if_earlier < sums.if_later else HOUR
