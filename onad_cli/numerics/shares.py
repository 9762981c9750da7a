"""Values that recur, and whether one has lately come more often than it does in the long run."""

import math
from typing import Any

import numpy as np

from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import PerKey, named

# A column takes few values if this many of them are the same as the one before.
LEAST_SHARE_REPEATED = 0.3
# A rare value that is repeated this often is an incident, however often it has come.
LONGEST_BLIP = 4
WINDOW = 50.0
"""A value's recent count fades over this many records."""
_FADING = np.exp(-np.arange(20 * WINDOW) / WINDOW)
# An exponential window holds as much evidence as a plain one of this many times its length.
_WORTH = 1.5
# Chance seldom takes a share this many standard deviations up.
_SURGING = 4.0
# A surge that should have brought the value so many times, and has not, is over.
_MISSED_TO_END = 6.0


def recent_counts(*shape: int) -> PerKey:
    """A value's count, the record when it last came, and the one when it last was calm."""
    return named(*shape, fields="times seen_at calm_at", history=True)


@helper
def _fading(records: float) -> float:
    """What is left of a count after so many."""
    return float(_FADING[int(records)]) if 0 <= records < len(_FADING) else 0.0


@helper
def _window(records: float) -> float:
    return WINDOW * (1 - _fading(records))


@helper
def recent_share(recent: float, records: float) -> float:
    return min(recent / _window(records), 1.0)


@helper
def _surge(recent: float, times: float, records: float) -> float:
    """In standard deviations, by the binomial deviance. It has come so many `times` in all."""
    window = _window(records)
    share, usual = min(recent / window, 0.999), (times + 1) / (records + 2)
    if not share > usual:
        return 0.0
    deviance = share * math.log(share / usual) + (1 - share) * math.log((1 - share) / (1 - usual))
    return math.sqrt(2 * _WORTH * window * max(deviance, 0.0))


@helper
def arrive(recent: Any, now: float, times: float, records: float) -> float:
    """Count a value in, and return its surge. `now` also counts records that were not learned."""
    gap = max(now - recent.seen_at, 0.0)
    count = recent.times * _fading(gap) if times else 0.0
    if gap * recent.times / WINDOW > _MISSED_TO_END:
        count = min(count, WINDOW * times / (records + 1))
    surge = _surge(count, times, records)
    recent.times, recent.seen_at = count + 1, now
    recent.calm_at = now if surge < _SURGING else recent.calm_at
    return surge


@helper
def accepted(recent: Any, times: float, records: float, patience: float) -> float:
    """The value's count in the long run: once a surge has lasted, as if it had always been so."""
    has_lasted = recent.seen_at - recent.calm_at > patience
    return float(records * min(recent.times / WINDOW, 1.0)) if has_lasted else times
