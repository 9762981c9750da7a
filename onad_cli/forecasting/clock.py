"""How far apart a key's records usually are."""

from typing import Any, NamedTuple

from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, floats, named
from onad_cli.numerics.seasons import bin_of

# Their median bears a few missed samples, and is known well before the warm-up ends.
_GAPS = 9
_LATEST = 1e13


class Clock(NamedTuple):
    pace: Array
    gaps: Floats
    recent: Array


def clock() -> Keyed:
    part = Keyed()
    recent = named(fields="time is_started", history=True)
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
def tick(c: Clock, slot: int, time: float, learn: bool) -> float:
    """The record's time. One that has none comes a step after the last."""
    pace: Any = c.pace[slot]
    recent: Any = c.recent[slot]
    if not abs(time) < _LATEST:
        time = recent.time + (pace.step or 1.0)
    if learn and not pace.step and recent.is_started and time > recent.time:
        c.gaps[slot, bin_of(pace.gaps, _GAPS)] = time - recent.time
        pace.gaps += 1
        if pace.gaps >= _GAPS:
            pace.step = _median(c.gaps[slot])
    recent.time, recent.is_started = time, 1.0
    return time
