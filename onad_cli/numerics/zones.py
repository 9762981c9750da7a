"""Wall-clock time in a named zone. The host's own zone never plays a part."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np

from onad_cli.numerics.arrays import Floats, Ints

DAY, WEEK = 86400.0, 604800.0
WEEK_START = 4 * DAY
"""The first Monday of 1970."""
# Clocks change on the quarter hour, so one look-up serves all the times within one.
_STEP = 900
_FEW_ROWS = 1000
_EPOCH = datetime(1970, 1, 1)


@functools.lru_cache(maxsize=4096)
def _offset(step: float, zone: str, is_local: bool, fold: int = 0) -> float:
    from zoneinfo import ZoneInfo

    try:
        moment = _EPOCH + timedelta(seconds=step * _STEP)
        place = ZoneInfo(zone)
        moment = moment.replace(tzinfo=place if is_local else UTC, fold=fold).astimezone(place)
    except (OverflowError, ValueError):
        return 0.0
    return (moment.utcoffset() or timedelta()).total_seconds()


def _offsets(seconds: Floats, zone: str, is_local: bool, fold: int = 0) -> Floats:
    steps, inverse = np.unique(np.floor(seconds / _STEP), return_inverse=True)
    return np.array([_offset(step, zone, is_local, fold) for step in steps.tolist()], float)[
        inverse
    ]


def to_local(seconds: Floats, zone: str) -> Floats:
    """What the clock shows, as seconds since it showed the start of 1970."""
    return seconds if zone == "UTC" else seconds + _offsets(seconds, zone, False)


def from_local(seconds: Floats, zone: str) -> Floats:
    """The reverse. An hour that occurs twice is taken as the first."""
    return seconds - _offsets(seconds, zone, True)


def repeats(local: Floats, zone: str) -> Floats:
    """How long after the first time the clock shows each of these again; else 0."""
    return np.maximum(_offsets(local, zone, True) - _offsets(local, zone, True, 1), 0.0)


def settle_repeated_hour(
    times: Floats, rows: Ints, zone: str | None, last: Callable[[], float]
) -> None:
    """Move these rows to their hour's second round, where that is nearer to the time before."""
    if zone and len(rows):
        shifts = repeats(to_local(times[rows], zone), zone)
        for row, shift in zip(rows.tolist(), shifts.tolist(), strict=True):
            known = np.flatnonzero(~np.isnan(times[max(row - _FEW_ROWS, 0) : row]))
            before = times[max(row - _FEW_ROWS, 0) + known[-1]] if len(known) else last()
            times[row] += shift * (before - times[row] >= shift / 2)
