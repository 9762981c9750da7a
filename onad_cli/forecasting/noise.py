"""How far a column usually is from its forecast, at this hour of the day."""

import math
from typing import Any, NamedTuple

from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import Keyed, amounts, floats, named

# The standard deviation of a normal variable, for a mean absolute value of one.
SIGMA = 1.25
MEMORY = 500.0
HOURS = 24
# An hour's factor starts as if it had this many records at one, and then spans about five days.
_PRIOR_RECORDS, _DAYS_REMEMBERED, _LEAST_MEMORY = 8.0, 5.0, 40.0
_QUIETEST = 0.05
_ROUNDING = 1e-12


class Noise(NamedTuple):
    scale: Array
    """Mean absolute errors of the best and the slow forecast, and the smallest step seen."""
    by_hour: Floats
    hour_records: Floats


def noise(width: int) -> Keyed:
    part = Keyed()
    part.declare(
        Noise,
        scale=named(width, fields="records error slow_error grain"),
        by_hour=floats(width, HOURS, fill=1.0),
        hour_records=amounts(width, HOURS),
    )
    return part


@helper
def floor_of(scale: Any, value: float) -> float:
    """No noise is finer than a third of the smallest step that the values take."""
    return float(max(scale.grain / 3, _ROUNDING * abs(value) + 1e-100))


@helper
def hour_factor(n: Noise, slot: int, column: int, hour: int) -> float:
    return float(max(n.by_hour[slot, column, hour], _QUIETEST))


@helper
def learn_grain(scale: Any, change: float) -> None:
    if change and not math.isnan(change):
        scale.grain = min(scale.grain, abs(change)) if scale.grain else abs(change)


@helper
def learn_hour(n: Noise, slot: int, column: int, hour: int, ratio: float, step: float) -> None:
    """`ratio` is an error over the usual one. Where records are few, neighbours share them."""
    factors, records = n.by_hour[slot, column], n.hour_records[slot, column]
    ratio = min(ratio, 3 * max(factors[hour], 0.3))
    memory = max(_DAYS_REMEMBERED * 3600 / step, _LEAST_MEMORY)
    for shift in range(-1, 2):
        near, weight = (hour + shift) % HOURS, min(step / 3600, 1.0) if shift else 1.0
        records[near] += weight
        factors[near] += (
            weight / (min(records[near], memory) + _PRIOR_RECORDS) * (ratio - factors[near])
        )
