"""What a column usually is at this time of day and of the week: medians over its last visits."""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Floats, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, floats, singles
from onad_cli.numerics.zones import DAY

_DAYS, _WEEKS = 7, 3
_NEIGHBOURS = 2
_ORIGIN, _VISIT, _SUM, _IN_VISIT = range(4)
_LOOKED_UP, _DAILY, _WEEKLY = 0, 1, 4
_LOW, _HIGH, _COUNT = range(3)


class Seasons(NamedTuple):
    daily: Singles
    """For each column and time of day: its mean on the last visits, newest first, less _ORIGIN."""
    weekly: Singles
    running: Floats
    current: Floats
    """For each column: the bin last looked up, then its daily and its weekly medians."""
    bin_seconds: float
    scratch: Floats


def seasons(width: int, bin_seconds: float, weekly: bool = True) -> Keyed:
    part, bins = Keyed(), int(DAY // bin_seconds)
    part.declare(
        Seasons,
        daily=singles(width, bins, _DAYS, fill=math.nan),
        weekly=singles(width, 7 * bins, _WEEKS * weekly, fill=math.nan),
        running=floats(width, 4),
        current=floats(width, 7, fill=math.nan, history=True),
        bin_seconds=float(bin_seconds),
        scratch=np.zeros(_DAYS),
    )
    return part


@helper
def closer(value: float, first: float, second: float) -> float:
    return second if math.isnan(first) or abs(value - second) < abs(value - first) else first


@helper
def bin_of(visit: float, bins: int) -> int:
    """`visit` modulo `bins`, in whole numbers: that of floats is many times slower."""
    if 0 <= visit < bins:
        return int(visit)
    return math.floor(visit) % bins if abs(visit) < 1e18 else 0


@routine
def _medians(visits: Singles, visit: float, origin: float, scratch: Floats, out: Floats) -> None:
    """The two middle visits of a bin, or of a near bin if it has had none, and their number."""
    count = 0
    for step in range(2 * _NEIGHBOURS + 1):
        shift = (step + 1) // 2 * (1 if step & 1 else -1)
        for mean in visits[bin_of(visit + shift, len(visits))]:
            if not math.isnan(mean):
                at, count = count, count + 1
                while at and scratch[at - 1] > mean:
                    scratch[at], at = scratch[at - 1], at - 1
                scratch[at] = mean
        if count:
            break
    out[_LOW] = origin + scratch[(count - 1) // 2] if count else math.nan
    out[_HIGH], out[_COUNT] = origin + scratch[count // 2] if count else math.nan, count


@helper
def usual(s: Seasons, slot: int, column: int, visit: float, value: float) -> tuple[float, float]:
    """The expected value, NaN if there is none yet, and the number of days that it rests on.

    `visit` counts bins since 1970. Of the daily and the weekly pattern, the closer one counts.
    """
    current, running = s.current[slot, column], s.running[slot, column]
    if current[_LOOKED_UP] != visit:
        current[_LOOKED_UP] = visit
        _medians(s.daily[slot, column], visit, running[_ORIGIN], s.scratch, current[_DAILY:])
        _medians(s.weekly[slot, column], visit, running[_ORIGIN], s.scratch, current[_WEEKLY:])
    daily = closer(value, current[_DAILY + _LOW], current[_DAILY + _HIGH])
    weekly = closer(value, current[_WEEKLY + _LOW], current[_WEEKLY + _HIGH])
    return closer(value, daily, weekly), current[_DAILY + _COUNT]


@routine
def _close_visit(visits: Singles, visit: float, mean: float) -> None:
    own = visits[bin_of(visit, len(visits))]
    for at in range(len(own) - 1, -1, -1):
        own[at] = own[at - 1] if at else mean


@helper
def learn_season(
    s: Seasons, slot: int, column: int, visit: float, value: float, bounded: float
) -> None:
    """The true value is kept, since a daily peak looks absurd to a fence. Medians bear the rest."""
    running = s.running[slot, column]
    if not running[_IN_VISIT]:
        running[_ORIGIN] = bounded
    elif visit != running[_VISIT]:
        mean = running[_SUM] / running[_IN_VISIT]
        _close_visit(s.daily[slot, column], running[_VISIT], mean)
        _close_visit(s.weekly[slot, column], running[_VISIT], mean)
        running[_SUM] = running[_IN_VISIT] = 0.0
    running[_VISIT] = visit
    running[_SUM] += min(max(value - running[_ORIGIN], -1e30), 1e30)
    running[_IN_VISIT] += 1
