"""How far apart a key's records usually are, and whether a time can be believed."""

from typing import Any, NamedTuple

from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, floats, named
from onad_cli.numerics.seasons import bin_of

# Their median bears a few missed samples, and is known well before the warm-up ends.
_GAPS = 9
_LATEST = 1e13
# A leap is longer than a few missed samples, and than the pauses that this key has lately had.
_LEAP_STEPS, _LEAP_GAPS, _GAP_DECAY = 16.0, 4.0, 0.999


class Clock(NamedTuple):
    pace: Array
    gaps: Floats
    recent: Array


def clock() -> Keyed:
    part = Keyed()
    recent = named(fields="time is_started longest_gap has_leapt", history=True)
    part.declare(Clock, pace=named(fields="step gaps"), gaps=floats(_GAPS), recent=recent)
    return part


@routine
def _median(values: Floats) -> float:
    for value in values:
        below = at_most = 0
        for other in values:
            below, at_most = below + (other < value), at_most + (other <= value)
        if below <= len(values) // 2 < at_most:
            return float(value)
    return 0.0


@helper
def tick(c: Clock, slot: int, time: float, learn: bool) -> tuple[float, bool]:
    """The record's time, and whether it is believed. A leap is not, until the next record.

    One that has no time comes a step after the last.
    """
    pace: Any = c.pace[slot]
    recent: Any = c.recent[slot]
    if not abs(time) < _LATEST:
        time = recent.time + (pace.step or 1.0)
    gap = (time - recent.time) * recent.is_started
    is_far = abs(gap) > max(_LEAP_STEPS * pace.step, _LEAP_GAPS * recent.longest_gap)
    recent.has_leapt = is_far and pace.step > 0 and not recent.has_leapt
    if recent.has_leapt:
        return time, False
    if learn and not pace.step and gap > 0:
        c.gaps[slot, bin_of(pace.gaps, _GAPS)] = gap
        pace.gaps += 1
        if pace.gaps >= _GAPS:
            pace.step = _median(c.gaps[slot])
    elif pace.step:
        recent.longest_gap = max(_GAP_DECAY * recent.longest_gap, abs(gap))
    recent.time, recent.is_started = time, 1.0
    return time, True
