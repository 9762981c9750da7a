"""Views of a column's errors, each in units of its own usual peak. Some add up over records."""

import math
from typing import Any, NamedTuple

from onad_cli.forecasting.noise import MEMORY, SIGMA, SLOW_MEMORY
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import named
from onad_cli.numerics.moments import clipped
from onad_cli.numerics.packed import Fields, Record, scratch

ERROR, SLOW_ERROR, SHORT_SHIFT, LONG_SHIFT, NOISE, CALM, STUCK, MIX = range(8)
VIEWS = 8
# The usual peaks of normal noise, below which no view's is taken to lie.
LEAST_PEAKS = (2.8, 2.8, 2.4, 2.2, 2.4, 2.8, 3.0, 2.6)
# The shifts are means over about 6 and 25 records.
_SHORT_RATE, _LONG_RATE = 0.3, 0.08
# What those leave of independent noise. No mean is taken to scatter much less.
_SHORT_SPREAD, _LONG_SPREAD = (math.sqrt(rate / (2 - rate)) for rate in (_SHORT_RATE, _LONG_RATE))
_LEAST_SHARE = 0.8
# One normal error in five is this small, and a share of a fifth scatters this much in the mean.
_TINY, _CALM_SPREAD = 0.25, 0.4 * _LONG_SPREAD
# An error counts for at most this many usual peaks, so that one spike is not a shift.
MOST_PEAKS = 4.0
# A value that has come two thirds of the way back from this far out has returned.
_FAR_OUT = 5.0
# Normal errors peak well below the first. The second is how far the mean of 20 independent sizes
# stays below what one normal value reaches.
_HEAVY_PEAK, _MOST_WANDERING = 4.5, 2.5
# Errors are in units of their mean size, so their mean square is 1 for normal noise, and about 1.4
# for a heavy tail, whose one value in 10,000 is four times the highest of its first hundred.
_NORMAL_SQUARE, _HEAVY_EXCESS, _MOST_SQUARE = 1.08, 0.3, 50.0
_MOST_CAUTION, _YOUTH = 4.0, 700.0


class Errors(NamedTuple):
    """A record against three forecasts, and the noise that they are measured in."""

    best: float
    medium: float
    slow: float
    noise: float
    slow_noise: float
    floor: float
    factor: float
    """How much noisier than usual this hour and level are."""
    doubt: float
    """How much wider than it has so far the column may wander."""


class Strength(NamedTuple):
    """In usual peaks: the strongest view; the strongest of those that last; and of the level."""

    lead: int
    highest: float
    lasting: float
    shift: float


Evidence = Record
EVIDENCE: Fields = {
    "sums": named(fields="short long noise calm repeats last_slow_error", history=True),
    # The mean size of each sum, that of an error and its square, and the shares of tiny errors and
    # repeats.
    "usual": named(fields="short long noise error square tiny repeats"),
    "views": scratch(VIEWS),
    "peaks": scratch(VIEWS),
}


@helper
def forget(sums: Any) -> None:
    sums.short = sums.long = sums.noise = sums.calm = sums.last_slow_error = 0.0


@helper
def has_returned(sums: Any, e: Errors) -> bool:
    last = max(abs(sums.last_slow_error), abs(sums.long) * math.sqrt(e.factor))
    return bool(abs(e.slow) < last / 3 and last > _FAR_OUT * e.slow_noise)


@helper
def _error_size(v: Evidence) -> float:
    return float(min(abs(v.views[ERROR]), 1.5 * v.peaks[ERROR]))


@helper
def weigh(v: Evidence, sums: Any, usual: Any, e: Errors, is_repeat: bool, age: float) -> None:
    """Add a record to the sums, and fill `views`, in standard deviations."""
    views, calm = v.views, math.sqrt(e.factor)
    views[ERROR], views[SLOW_ERROR] = e.best / e.noise, e.slow / (e.slow_noise * e.doubt)
    medium = clipped(e.medium, MOST_PEAKS * v.peaks[ERROR] * e.noise)
    slow = clipped(e.slow, MOST_PEAKS * v.peaks[SLOW_ERROR] * e.slow_noise)
    sums.short += _SHORT_RATE * (medium / calm - sums.short)
    sums.long += _LONG_RATE * (slow / calm - sums.long)
    sums.noise += _LONG_RATE * (_error_size(v) - usual.error - sums.noise)
    sums.repeats, sums.last_slow_error = (sums.repeats + 1) * is_repeat, e.slow
    least = max(e.noise / calm * _LEAST_SHARE, e.floor)
    views[SHORT_SHIFT] = sums.short / max(SIGMA * usual.short, _SHORT_SPREAD * least)
    views[LONG_SHIFT] = sums.long / max(SIGMA * usual.long * e.doubt, _LONG_SPREAD * least)
    views[NOISE] = max(sums.noise, 0.0) / max(SIGMA * usual.noise, 0.1)
    tiny = 0.0 if is_repeat else (abs(views[ERROR]) < _TINY) - usual.tiny
    sums.calm += _LONG_RATE * (tiny - sums.calm)
    views[CALM] = max(sums.calm, 0.0) / _CALM_SPREAD
    views[STUCK] = 0.0
    if sums.repeats > 1:
        # Repeats come in clumps, so a run counts as half as unlikely as independent ones would be.
        views[STUCK] = math.sqrt(-sums.repeats * math.log(min(usual.repeats + 1 / age, 1.0)))


@helper
def learn_usual(v: Evidence, sums: Any, usual: Any, records: float) -> None:
    rate = 1 / min(records, MEMORY)
    usual.short += rate * (abs(sums.short) - usual.short)
    usual.long += (abs(sums.long) - usual.long) / min(records, SLOW_MEMORY)
    usual.noise += rate * (abs(sums.noise) - usual.noise)
    usual.tiny += rate * ((abs(v.views[ERROR]) < _TINY) - usual.tiny)
    usual.error += rate * (_error_size(v) - usual.error)


@helper
def learn_tail(v: Evidence, usual: Any, records: float) -> None:
    """From odd records too."""
    usual.square += (min(v.views[ERROR] ** 2, _MOST_SQUARE) - usual.square) / records


@helper
def caution_of(usual: Any, age: float) -> float:
    """By what factor to raise the bar for a heavy tail whose peaks have not had time to come."""
    heaviness = min(max((usual.square - _NORMAL_SQUARE) / _HEAVY_EXCESS, 0.0), 1.0)
    return float(1 + _MOST_CAUTION * heaviness * (_YOUTH / (_YOUTH + age)) ** 2)


@helper
def learn_repeats(sums: Any, usual: Any, age: float) -> None:
    usual.repeats += ((sums.repeats > 0) - usual.repeats) / min(age, MEMORY)


@helper
def strongest(v: Evidence) -> Strength:
    lead, highest, lasting, shift = ERROR, 0.0, 0.0, 0.0
    for view in range(VIEWS):
        strength = abs(v.views[view]) / v.peaks[view]
        lead, highest = (view, strength) if strength > highest else (lead, highest)
        lasting = lasting if view in (ERROR, SHORT_SHIFT, MIX) else max(lasting, strength)
        shift = max(shift, strength) if view in (SLOW_ERROR, LONG_SHIFT) else shift
    return Strength(lead, highest, lasting, shift)


@helper
def wandering_of(v: Evidence, e: Errors) -> float:
    """How much further than independent values a column's lasting size may go by chance.

    Normal steps add up to long excursions. A column that has a heavy tail is judged by that.
    """
    is_normal = min(max(_HEAVY_PEAK - v.peaks[ERROR], 0.0), 1.0)
    return float(1 + is_normal * (min(max(e.slow_noise / e.noise, 1.0), _MOST_WANDERING) - 1))
