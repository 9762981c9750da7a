"""Wall-clock time in a named zone. The host's own zone never plays a part."""

import functools
from datetime import UTC, datetime, timedelta

import numpy as np

from onad_cli.numerics.arrays import Floats

DAY, WEEK = 86400.0, 604800.0
WEEK_START = 4 * DAY
"""The first Monday of 1970."""
# Clocks change on the quarter hour, so one look-up serves all the times within one.
_STEP = 900
_EPOCH = datetime(1970, 1, 1)


@functools.lru_cache(maxsize=4096)
def _offset(step: float, zone: str, is_local: bool) -> float:
    from zoneinfo import ZoneInfo

    try:
        moment = _EPOCH + timedelta(seconds=step * _STEP)
        place = ZoneInfo(zone)
        moment = moment.replace(tzinfo=place if is_local else UTC).astimezone(place)
    except (OverflowError, ValueError):
        return 0.0
    return (moment.utcoffset() or timedelta()).total_seconds()


def _offsets(seconds: Floats, zone: str, is_local: bool) -> Floats:
    steps, inverse = np.unique(np.floor(seconds / _STEP), return_inverse=True)
    return np.array([_offset(step, zone, is_local) for step in steps.tolist()], float)[inverse]


def to_local(seconds: Floats, zone: str) -> Floats:
    """What the clock shows, as seconds since it showed the start of 1970."""
    return seconds if zone == "UTC" else seconds + _offsets(seconds, zone, False)


def from_local(seconds: Floats, zone: str) -> Floats:
    """The reverse. An hour that occurs twice is taken as the first."""
    return seconds - _offsets(seconds, zone, True)
