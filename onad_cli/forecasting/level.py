"""The level under each cycle, and under none, smoothed at several speeds. The best forecasts."""

import math

from onad_cli.forecasting.cycles import CYCLES
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import floats, named
from onad_cli.numerics.moments import clipped
from onad_cli.numerics.packed import Fields, Record, scratch
from onad_cli.numerics.vectors import fill

NO_CYCLE = CYCLES
BASELINES = CYCLES + 1
# From "what is normal here" to "the last value", which is best for a random walk.
RATES = (0.004, 0.04, 0.2, 0.5, 1.0)
SLOW, MEDIUM = range(2)
_SPEEDS = len(RATES)
# Half of what would make level and trend swing together, as they would after each slow wave.
_TREND_RATE = 0.12 * RATES[SLOW] ** 2
# A cycle must do a tenth better than what it replaces, or the choice would flicker.
_GAIN_TO_SWITCH = 0.9
_WEIGHT_OF_SLOW = 0.1


Levels = Record
LEVELS: Fields = {
    # The anchor is the level over the long run, incidents included.
    "baseline": named(BASELINES, fields="level trend age proven_at anchor"),
    # Each smoother's recent absolute error, and how far it stands from the slow one.
    "cost": floats(BASELINES, _SPEEDS),
    "lead": floats(BASELINES, _SPEEDS, history=True),
    "shape": floats(BASELINES, history=True),
    "errors": scratch(BASELINES, _SPEEDS),
}


@helper
def begin_baseline(v: Levels, which: int, level: float, like: int) -> None:
    """It starts with the costs of the one in use, and must then earn its own."""
    baseline = v.baseline[which]
    baseline.level = baseline.anchor = level
    baseline.trend, baseline.age = 0.0, 1.0
    for speed in range(_SPEEDS):
        v.lead[which, speed] = 0.0
        v.cost[which, speed] = v.cost[like, speed]


@helper
def compare(v: Levels, which: int, value: float, steps: float, learn: bool) -> None:
    """Follow the trend for so many steps, and fill this baseline's `errors`."""
    baseline = v.baseline[which]
    level = baseline.level + steps * baseline.trend
    baseline.level = level if learn else baseline.level
    error = value - v.shape[which] - level
    for speed in range(_SPEEDS):
        v.errors[which, speed] = error - v.lead[which, speed]


@routine
def resume(v: Levels, most: float) -> None:
    """With no recent past, the quick smoothers of a column that wanders start at its value."""
    for which in range(BASELINES):
        if v.baseline[which].age and best_speed(v, which) > MEDIUM:
            fill(v.lead[which, 1:], clipped(v.errors[which, SLOW], most))


@helper
def best_speed(v: Levels, which: int) -> int:
    cost, best = v.cost[which], 0
    for speed in range(1, _SPEEDS):
        best = speed if cost[speed] < cost[best] else best
    return best


@helper
def charge(v: Levels, which: int, rate: float, most: float) -> None:
    cost = v.cost[which]
    for speed in range(_SPEEDS):
        cost[speed] += rate * (min(abs(v.errors[which, speed]), most) - cost[speed])


@helper
def smooth(v: Levels, which: int, most: float, learn: bool) -> None:
    """No error counts for more than `most`."""
    baseline = v.baseline[which]
    lead, errors, young, slow_move = v.lead[which], v.errors[which], 0.0, 0.0
    if learn:
        baseline.age += 1
        young, error = 1.0 / baseline.age, clipped(errors[SLOW], most)
        slow_move = max(RATES[SLOW], young) * error
        baseline.level += slow_move
        if most == math.inf and baseline.age > 10:
            baseline.trend += max(_TREND_RATE, 2 / (baseline.age + 30) ** 2) * error
    for speed in range(1, _SPEEDS):
        move = max(RATES[speed], 2 * young) * clipped(errors[speed], most)
        lead[speed] += move - slow_move


@helper
def move_baseline(v: Levels, which: int, shift: float) -> None:
    v.baseline[which].level += shift
    for speed in range(_SPEEDS):
        v.lead[which, speed] = 0.0


@helper
def _merit(v: Levels, which: int) -> float:
    cost = v.cost[which]
    return float(cost[best_speed(v, which)] + _WEIGHT_OF_SLOW * cost[SLOW])


@helper
def best_baseline(v: Levels, in_use: int, time: float) -> int:
    for which in range(BASELINES):
        baseline = v.baseline[which]
        is_proven = baseline.age > 0 and time >= baseline.proven_at
        if is_proven and _merit(v, which) < _GAIN_TO_SWITCH * _merit(v, in_use):
            in_use = which
    return in_use
