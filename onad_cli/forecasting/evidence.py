"""Six views of a column's errors, each in units of its own usual peak. Some add up over records."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.forecasting.noise import MEMORY, SIGMA
from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import Keyed, named

ERROR, SLOW_ERROR, SHORT_SHIFT, LONG_SHIFT, NOISE, STUCK = range(6)
VIEWS = 6
# The usual peaks of normal noise, below which no view's is taken to lie.
LEAST_PEAKS = (2.8, 2.8, 2.4, 2.2, 2.4, 3.0)
# The shifts are means over about 6 and 25 records.
_SHORT_RATE, _LONG_RATE = 0.3, 0.08
# An error counts for at most this many usual peaks, so that one spike is not a shift.
MOST_PEAKS = 4.0
# A value that has come two thirds of the way back from this far out has returned.
_FAR_OUT = 5.0


class Errors(NamedTuple):
    """A record against three forecasts, and the noise that they are measured in."""

    best: float
    medium: float
    slow: float
    noise: float
    slow_noise: float
    floor: float
    hour_factor: float


class Evidence(NamedTuple):
    sums: Array
    usual: Array
    """The mean size of each sum, that of an error, and the share of values that repeat."""
    views: Floats
    peaks: Floats


def evidence(width: int) -> Keyed:
    part = Keyed()
    part.declare(
        Evidence,
        sums=named(width, fields="short long noise repeats last_slow_error", history=True),
        usual=named(width, fields="short long noise error repeats"),
        views=np.zeros(VIEWS),
        peaks=np.zeros(VIEWS),
    )
    return part


@helper
def forget(sums: Any) -> None:
    sums.short = sums.long = sums.noise = sums.last_slow_error = 0.0


@helper
def has_returned(sums: Any, e: Errors) -> bool:
    last = abs(sums.last_slow_error)
    return bool(abs(e.slow) < last / 3 and last > _FAR_OUT * e.slow_noise)


@helper
def _clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)


@helper
def _error_size(v: Evidence) -> float:
    return float(min(abs(v.views[ERROR]), 1.5 * v.peaks[ERROR]))


@helper
def weigh(v: Evidence, sums: Any, usual: Any, e: Errors, is_repeat: bool, age: float) -> None:
    """Add a record to the sums, and fill `views`, in standard deviations."""
    views, calm = v.views, math.sqrt(e.hour_factor)
    views[ERROR], views[SLOW_ERROR] = e.best / e.noise, e.slow / e.slow_noise
    medium = _clipped(e.medium, MOST_PEAKS * v.peaks[ERROR] * e.noise)
    slow = _clipped(e.slow, MOST_PEAKS * v.peaks[SLOW_ERROR] * e.slow_noise)
    sums.short += _SHORT_RATE * (medium / calm - sums.short)
    sums.long += _LONG_RATE * (slow / calm - sums.long)
    sums.noise += _LONG_RATE * (_error_size(v) - usual.error - sums.noise)
    sums.repeats, sums.last_slow_error = (sums.repeats + 1) * is_repeat, e.slow
    views[SHORT_SHIFT] = sums.short / max(SIGMA * usual.short, e.floor / 2)
    views[LONG_SHIFT] = sums.long / max(SIGMA * usual.long, e.floor / 4)
    views[NOISE] = max(sums.noise, 0.0) / max(SIGMA * usual.noise, 0.1)
    views[STUCK] = 0.0
    if sums.repeats > 1:
        # Repeats come in clumps, so a run counts as half as unlikely as independent ones would be.
        views[STUCK] = math.sqrt(-sums.repeats * math.log(min(usual.repeats + 1 / age, 1.0)))


@helper
def learn_usual(v: Evidence, sums: Any, usual: Any, rate: float) -> None:
    usual.short += rate * (abs(sums.short) - usual.short)
    usual.long += rate * (abs(sums.long) - usual.long)
    usual.noise += rate * (abs(sums.noise) - usual.noise)
    usual.error += rate * (_error_size(v) - usual.error)


@helper
def learn_repeats(sums: Any, usual: Any, age: float) -> None:
    usual.repeats += ((sums.repeats > 0) - usual.repeats) / min(age, MEMORY)
