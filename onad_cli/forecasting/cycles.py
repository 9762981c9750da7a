"""What a column usually is at this point of a cycle: the median of its last visits there.

A median forgets one incident, and learns a nightly job in three nights. A column has three cycles:
the day (or the year, if its records are days apart), the week, and one found in its own past.
"""

import math
from typing import Any

import numpy as np

from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import named, singles
from onad_cli.numerics.moments import LARGEST_SINGLE, clipped
from onad_cli.numerics.packed import Fields, Record, scratch
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.vectors import fill
from onad_cli.numerics.zones import DAY, WEEK

DAILY, WEEKLY, FOUND = range(3)
CYCLES = 3
YEAR = 365.2425 * DAY
_VISITS = 5
# What fits in 32 KB a series: the day in 4 minutes, the week in half hours with three visits.
_MOST_BINS = (366, 336, 366)
_STARTS = (0, 366 * _VISITS, 366 * _VISITS + 336 * 3, 366 * _VISITS + 336 * 3 + 366 * 3)
# On skewed values the medians would sink for ever, and the level rise to make up for it. So each
# new visit is moved back by this share of the way that the shape has gone.
_PULL_BACK = 0.5
# A job may be a quarter of an hour early or late, from a median that is itself a little off.
_LEEWAY_SECONDS = 1200.0
# A step of the shape explains an error if it is this much of it.
_SHARE_EXPLAINED = 0.7


Cycles = Record
CYCLE_FIELDS: Fields = {
    "cycle": named(
        CYCLES, fields="period bins bin first_bin total count origin is_ready centre offset lag"
    ),
    # The medians of the bin last looked up, and of its neighbours.
    "near": named(CYCLES, fields="bin is_known before here after", history=True),
    "ordered": scratch(_VISITS),
    # For each cycle in turn, each bin's last means, less the level at the time.
    "visits": singles(_STARTS[-1], fill=math.nan),
}


@routine
def begin_cycle(c: Cycles, which: int, period: float, step: float) -> None:
    """A bin is a whole number of steps. A period of 0 is no cycle."""
    cycle = c.cycle[which]
    steps = max(period / step + 0.5, 1.0) // 1
    cycle.period, cycle.bins = period, -(-steps // -(-steps // _MOST_BINS[which]))
    cycle.count = cycle.total = cycle.is_ready = cycle.offset = cycle.lag = 0.0
    cycle.first_bin = -math.inf
    c.near[which].is_known = 0.0
    fill(c.visits[_STARTS[which] : _STARTS[which + 1]], math.nan)


@routine
def begin_calendar(c: Cycles, step: float, has_time: bool) -> None:
    day = DAY if step <= DAY / 3 else YEAR if DAY * 0.9 <= step <= YEAR / 3 else 0.0
    begin_cycle(c, DAILY, day * has_time, step)
    begin_cycle(c, WEEKLY, WEEK * (has_time and step <= 2 * DAY), step)
    begin_cycle(c, FOUND, 0.0, step)


@helper
def _place(cycle: Any, which: int, number: float) -> tuple[int, int]:
    """Where the visits of the bin of this number start, and how many there are."""
    bins = 1 + bin_of(cycle.bins - 1, _MOST_BINS[which])
    visits = min(_VISITS, (_STARTS[which + 1] - _STARTS[which]) // bins)
    return _STARTS[which] + bin_of(number, bins) * visits, visits


@routine
def _median(c: Cycles, which: int, number: float) -> float:
    start, size = _place(c.cycle[which], which, number)
    ordered, count = c.ordered, 0
    for at in range(_VISITS):
        mean = c.visits[start + min(at, size - 1)]
        is_known = (at < size) & (mean == mean)
        ordered[at], count = mean if is_known else math.inf, count + is_known
        # With no branch to mispredict.
        for place in range(at, 0, -1):
            before, own = ordered[place - 1], ordered[place]
            ordered[place - 1], ordered[place] = min(before, own), max(before, own)
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count else math.nan


@routine
def _mean_shape(c: Cycles, which: int) -> float:
    total = count = 0.0
    for number in range(bin_of(c.cycle[which].bins, 1 + _MOST_BINS[which])):
        median = _median(c, which, float(number))
        total, count = (total, count) if math.isnan(median) else (total + median, count + 1)
    return total / max(count, 1.0)


@helper
def position_of(cycle: Any, time: float, step: float) -> float:
    """In bins since 1970. A record that is a little early or late stays in its bin."""
    return float((time - cycle.lag + 0.5 * step) * cycle.bins / cycle.period)


@helper
def stretch(cycle: Any, period: float, time: float, step: float) -> None:
    """Give it another length. It keeps its shape, and its position at this time."""
    cycle.lag = time + 0.5 * step - position_of(cycle, time, step) * period / cycle.bins
    cycle.period = period


@helper
def shape_at(c: Cycles, which: int, position: float, step: float) -> float:
    """NaN where the cycle has never been."""
    cycle, near = c.cycle[which], c.near[which]
    number, is_coarse = np.floor(position), cycle.period > 1.5 * step * cycle.bins
    if not near.is_known or near.bin != number:
        near.here = _median(c, which, number)
        if is_coarse or math.isnan(near.here):
            near.before = _median(c, which, number - 1)
            near.after = _median(c, which, number + 1)
        near.bin, near.is_known = number, 1.0
    if math.isnan(near.here):
        return float(near.after if math.isnan(near.before) else near.before)
    into, out_of = near.here - near.before, near.after - near.here
    if not (is_coarse and into * out_of > 0):
        return float(near.here)
    # The harmonic mean of the slopes (van Leer 1974) follows a curve, and leaves an edge sharp.
    return float(near.here + (position - number - 0.5) * 2 * into * out_of / (into + out_of))


@routine
def enter_bin(c: Cycles, which: int, number: float, last: float, noise: float) -> None:
    """Store the visit that has ended. After one whole turn, the cycle is ready.

    If the column then stands far from where it began, that was a trend, and is taken out.
    """
    cycle = c.cycle[which]
    visits = c.visits
    if cycle.count:
        start, size = _place(cycle, which, cycle.bin)
        mean = clipped(cycle.total / cycle.count, LARGEST_SINGLE)
        visits[start + bin_of(cycle.bin / cycle.bins, size)] = mean
    cycle.total = cycle.count = 0.0
    is_new_turn = np.floor(number / cycle.bins) != np.floor(cycle.bin / cycle.bins)
    cycle.bin = number
    if cycle.first_bin == -math.inf:
        cycle.first_bin, cycle.origin = number, last
    elif not cycle.is_ready and abs(number - cycle.first_bin) >= cycle.bins:
        cycle.is_ready, rise = 1.0, clipped(last - cycle.origin, LARGEST_SINGLE)
        for at in range(bin_of(cycle.bins, 1 + _MOST_BINS[which]) * (abs(rise) > 10 * noise)):
            start, size = _place(cycle, which, cycle.first_bin + at)
            for visit in range(start, start + size):
                visits[visit] -= rise * (at + 0.5) / cycle.bins
        cycle.centre = _mean_shape(c, which)
    elif cycle.is_ready and is_new_turn:
        cycle.offset = _PULL_BACK * (_mean_shape(c, which) - cycle.centre)


@routine
def is_early_or_late(c: Cycles, position: float, error: float, lasted: float) -> bool:
    """Whether the day has a step of this size nearby, and has not been kept waiting too long.

    `lasted` is in seconds. A job that is late by more than half its length has failed.
    """
    cycle = c.cycle[DAILY]
    number, seconds = np.floor(position), cycle.period / cycle.bins
    here = _median(c, DAILY, number)
    reach = 1 + bin_of(2 * _LEEWAY_SECONDS // seconds, _MOST_BINS[DAILY])
    nearest, extent = reach, -1
    for side in range(-1, 2, 2):
        bins = 1
        while bins < reach:
            there = _median(c, DAILY, number + side * bins)
            if (there - here) / error > _SHARE_EXPLAINED:
                break
            bins += 1
        nearest, extent = min(nearest, bins), extent + bins
    is_near = nearest < reach and nearest * seconds <= _LEEWAY_SECONDS + seconds / 2
    return bool(is_near and lasted <= min(_LEEWAY_SECONDS, extent * seconds / 2))


@routine
def has_come_twice(c: Cycles, position: float, error: float) -> bool:
    """Whether two of the last visits to this point of the found cycle strayed as far."""
    cycle, visits, number = c.cycle[FOUND], c.visits, np.floor(position)
    here, count = _median(c, FOUND, number), 0
    start, size = _place(cycle, FOUND, number)
    for mean in visits[start : start + size]:
        count += _SHARE_EXPLAINED < (mean - here) / error < 1 / _SHARE_EXPLAINED
    return count >= 2


@routine
def rise_within(c: Cycles, which: int, position: float, seconds: float) -> float:
    cycle, number = c.cycle[which], np.floor(position)
    later = np.floor(position + seconds * cycle.bins / cycle.period)
    here = _median(c, which, number)
    return _median(c, which, later) - here
