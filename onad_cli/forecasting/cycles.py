"""What a column usually is at this point of a cycle: the median of its last visits there.

A median forgets one incident, and learns a nightly job in three nights. A column has three cycles:
the day (or the year, if its records are days apart), the week, and one found in its own past.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Floats, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, PerKey, named, singles
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.vectors import dot, fill
from onad_cli.numerics.zones import DAY, WEEK

DAILY, WEEKLY, FOUND = range(3)
CYCLES = 3
YEAR = 365.2425 * DAY
_VISITS = 5
# What fits in 32 KB a series: the day in 4 minutes, the week in half hours with three visits.
_RECENT = 512
_MOST_BINS = (366, 336, _RECENT // 3)
_STARTS = (
    0,
    366 * _VISITS,
    366 * _VISITS + 336 * 3,
    366 * _VISITS + 336 * 3 + _RECENT // 3 * _VISITS,
)
_FIRST_SEARCH, _SEARCH_EVERY = 64, 1024
# By this much, the autocorrelation must climb back from its lowest: six standard errors at 512.
_REBOUND = 0.3
_LARGEST = 1e30


class Cycles(NamedTuple):
    cycle: Array
    visits: Singles
    """For each cycle in turn, each bin's last means, less the level at the time."""
    near: Array
    """The medians of the bin last looked up, and of its neighbours."""
    past: Singles
    scratch: Floats


def cycles(width: int) -> Keyed:
    part = Keyed()
    part.declare(
        Cycles,
        cycle=named(width, CYCLES, fields="period bins bin first_bin total count origin is_ready"),
        visits=PerKey((width, _STARTS[-1]), np.float32, math.nan),
        near=named(width, CYCLES, fields="bin is_known before here after", history=True),
        past=singles(width, _RECENT),
        scratch=np.zeros(_RECENT),
    )
    return part


@routine
def begin_cycle(c: Cycles, slot: int, column: int, which: int, period: float, step: float) -> None:
    """A bin is a whole number of steps. A period of 0 is no cycle."""
    cycle: Any = c.cycle[slot, column, which]
    steps = max(period / step + 0.5, 1.0) // 1
    cycle.period, cycle.bins = period, -(-steps // -(-steps // _MOST_BINS[which]))
    cycle.count = cycle.total = cycle.is_ready = 0.0
    cycle.first_bin = -math.inf
    c.near[slot, column, which].is_known = 0.0
    fill(c.visits[slot, column, _STARTS[which] : _STARTS[which + 1]], math.nan)


@routine
def begin_calendar(c: Cycles, slot: int, column: int, step: float, has_time: bool) -> None:
    day = DAY if step <= DAY / 3 else YEAR if DAY * 0.9 <= step <= YEAR / 3 else 0.0
    begin_cycle(c, slot, column, DAILY, day * has_time, step)
    begin_cycle(c, slot, column, WEEKLY, WEEK * (has_time and step <= 2 * DAY), step)
    begin_cycle(c, slot, column, FOUND, 0.0, step)


@helper
def _place(cycle: Any, which: int, number: float) -> tuple[int, int]:
    """Where the visits of the bin of this number start, and how many there are."""
    bins = 1 + bin_of(cycle.bins - 1, _MOST_BINS[which])
    visits = min(_VISITS, (_STARTS[which + 1] - _STARTS[which]) // bins)
    return _STARTS[which] + bin_of(number, bins) * visits, visits


@routine
def _median(visits: Singles, cycle: Any, which: int, number: float, scratch: Floats) -> float:
    start, size = _place(cycle, which, number)
    count = 0
    for mean in visits[start : start + size]:
        if not math.isnan(mean):
            at, count = count, count + 1
            while at and scratch[at - 1] > mean:
                scratch[at], at = scratch[at - 1], at - 1
            scratch[at] = mean
    return float(scratch[(count - 1) // 2] + scratch[count // 2]) / 2 if count else math.nan


@helper
def position_of(cycle: Any, time: float, step: float) -> float:
    """In bins since 1970. A record that is a little early or late stays in its bin."""
    return float((time + 0.5 * step) * cycle.bins / cycle.period)


@helper
def shape_at(c: Cycles, slot: int, column: int, which: int, position: float, step: float) -> float:
    """NaN where the cycle has never been."""
    cycle, visits = c.cycle[slot, column, which], c.visits[slot, column]
    near: Any = c.near[slot, column, which]
    number, is_coarse = np.floor(position), cycle.period > 1.5 * step * cycle.bins
    if not near.is_known or near.bin != number:
        near.here = _median(visits, cycle, which, number, c.scratch)
        if is_coarse or math.isnan(near.here):
            near.before = _median(visits, cycle, which, number - 1, c.scratch)
            near.after = _median(visits, cycle, which, number + 1, c.scratch)
        near.bin, near.is_known = number, 1.0
    if math.isnan(near.here):
        return float(near.after if math.isnan(near.before) else near.before)
    into, out_of = near.here - near.before, near.after - near.here
    if not (is_coarse and into * out_of > 0):
        return float(near.here)
    # The harmonic mean of the slopes (van Leer 1974) follows a curve, and leaves an edge sharp.
    return float(near.here + (position - number - 0.5) * 2 * into * out_of / (into + out_of))


@routine
def enter_bin(
    c: Cycles, slot: int, column: int, which: int, number: float, last: float, noise: float
) -> None:
    """Store the visit that has ended. After one whole turn, the cycle is ready.

    If the column then stands far from where it began, that was a trend, and is taken out.
    """
    cycle: Any = c.cycle[slot, column, which]
    visits = c.visits[slot, column]
    if cycle.count:
        start, size = _place(cycle, which, cycle.bin)
        mean = min(max(cycle.total / cycle.count, -_LARGEST), _LARGEST)
        visits[start + bin_of(cycle.bin // cycle.bins, size)] = mean
    cycle.total = cycle.count = 0.0
    cycle.bin = number
    if cycle.first_bin == -math.inf:
        cycle.first_bin, cycle.origin = number, last
    elif not cycle.is_ready and abs(number - cycle.first_bin) >= cycle.bins:
        cycle.is_ready, rise = 1.0, min(max(last - cycle.origin, -_LARGEST), _LARGEST)
        for at in range(bin_of(cycle.bins, 1 + _MOST_BINS[which]) * (abs(rise) > 10 * noise)):
            start, size = _place(cycle, which, cycle.first_bin + at)
            for visit in range(start, start + size):
                visits[visit] -= rise * (at + 0.5) / cycle.bins


@helper
def remember(c: Cycles, slot: int, column: int, age: float, deviation: float) -> bool:
    """Keep a value for the search, and say whether one is due: as the past doubles, at first."""
    c.past[slot, column, bin_of(age - 1, _RECENT)] = min(max(deviation, -_LARGEST), _LARGEST)
    count = int(min(max(age, 0.0), 1e18)) if age == age else 0
    is_doubled = count >= _FIRST_SEARCH and count & (count - 1) == 0
    return is_doubled or count % _SEARCH_EVERY == 0


@routine
def strongest_lag(past: Singles, age: float, scratch: Floats) -> int:
    """That of the highest autocorrelation after a fall and a rise; 0 if there is none."""
    count = int(age) if 0 < age < _RECENT else _RECENT
    values, mean = scratch[:count], 0.0
    for at in range(count):
        values[at] = past[bin_of(age - count + at, _RECENT)]
        mean += values[at] / count
    for at in range(count):
        values[at] -= mean
    total, best, highest, lowest = dot(values, values), 0, 0.0, 1.0
    for lag in range(1, count // 3):
        correlation = dot(values[lag:], values[: count - lag]) / total
        lowest = min(lowest, correlation)
        if correlation > max(highest, max(lowest, 0.0) + _REBOUND):
            best, highest = lag, correlation
    return best
