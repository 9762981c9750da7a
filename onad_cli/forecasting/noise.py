"""How far a column usually is from its forecast, at this hour of the day and at this level."""

import math
from typing import Any, NamedTuple

from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import amounts, floats, named
from onad_cli.numerics.packed import Fields, Record
from onad_cli.numerics.seasons import bin_of

# The standard deviation of a normal variable, for a mean absolute value of one.
SIGMA = 1.25
# The slow forecast's errors follow one another, so it takes more of them to know their size.
MEMORY, SLOW_MEMORY = 500.0, 4000.0
HOURS = 24
# Levels are told apart by half octaves, over a range of four thousand to one.
_LEVELS, _LEVELS_AN_OCTAVE = 24, 2
# A factor starts as if it had this many records at one. An hour's then spans about five days.
_PRIOR_RECORDS, _DAYS_REMEMBERED, _LEAST_MEMORY = 8.0, 5.0, 40.0
# Until then it is the mean error; later none counts for more than a few times it.
_FEWEST_FOR_REFERENCE, _MOST_REFERENCES = 20.0, 3.0
# From here on, the first move of a whole number by one starts to be odd.
_STILL_RECORDS = 250.0
_FEW_RECORDS_SECONDS = 90.0
_QUIETEST = 0.05
_ROUNDING = 1e-12
# A spread that rests on this many independent values may well be half the true one.
_DOUBT = 8.0


class Setting(NamedTuple):
    """A record's cells in `factors`. A column that has no days has the hour -1."""

    hour: int
    level: int


Noise = Record
NOISE_FIELDS: Fields = {
    # Mean absolute errors: of the best and the slow forecast at a factor of one, and the one that
    # factors are measured against. Then the smallest step, the first value but zero, and a cell.
    "scale": named(fields="records error slow_error reference grain unit level"),
    # For each hour, and then for each level.
    "factors": floats(HOURS + _LEVELS, fill=1.0),
    "records": amounts(HOURS + _LEVELS),
}


@helper
def floor_of(scale: Any, value: float, is_whole: bool, is_event: bool) -> float:
    """A flicker of the smallest step that the values take is noise, unless it was due to come.

    A whole number that has never moved may well move by one, but less so with each record.
    """
    grain = scale.grain or is_whole * min(_STILL_RECORDS / scale.records, 1.0)
    return float(max(grain / (8 if is_event else 3), _ROUNDING * abs(value) + 1e-100))


@helper
def doubt_of(spread: float, step: float, records: float) -> float:
    """By what factor a `spread` may be too small, if values wander over it in such steps."""
    return 1 + _DOUBT * max((spread / step) ** 2 - 1, 0.0) / max(records, 1.0)


@helper
def level_cell(n: Noise, expected: float, learn: bool) -> int:
    """A level that is new starts from the last one's noise. Those near zero are all one."""
    scale = n.scale
    ratio = (abs(expected) + scale.reference) / scale.unit
    cell = HOURS + bin_of(_LEVELS_AN_OCTAVE * math.log2(ratio) + 0.5, _LEVELS)
    last = HOURS + bin_of(scale.level - HOURS, _LEVELS)
    if learn and not n.records[cell]:
        n.factors[cell] = n.factors[last]
    return cell if learn or n.records[cell] else last


@helper
def _factor(n: Noise, cell: int) -> float:
    return float(max(n.factors[cell], _QUIETEST)) if cell >= 0 else 1.0


@helper
def factor_of(n: Noise, setting: Setting) -> float:
    return _factor(n, setting.hour) * _factor(n, setting.level)


@helper
def learn_units(scale: Any, value: float, change: float) -> None:
    scale.unit = scale.unit or abs(value)
    if change and not math.isnan(change):
        scale.grain = min(scale.grain, abs(change)) if scale.grain else abs(change)


@helper
def learn_reference(scale: Any, error: float, floor: float) -> None:
    """It moves slowly, or the factors would chase it. A wild stretch counts as merely noisy."""
    if scale.records <= _FEWEST_FOR_REFERENCE:
        scale.reference = scale.error
    change = (min(error, _MOST_REFERENCES * scale.reference) - scale.reference) / min(
        scale.records, SLOW_MEMORY
    )
    scale.reference = max(scale.reference + change, floor / SIGMA)


@helper
def _learn_factor(n: Noise, cell: int, ratio: float, weight: float, memory: float) -> None:
    factors, records = n.factors, n.records
    records[cell] += weight
    rate = weight / (min(records[cell], memory) + _PRIOR_RECORDS)
    factors[cell] += rate * (min(ratio, 3 * max(factors[cell], 0.3)) - factors[cell])


@helper
def learn_factors(n: Noise, setting: Setting, ratio: float, step: float) -> None:
    """`ratio` is an error over the usual one. The hour learns what the level leaves."""
    for_hour = ratio / _factor(n, setting.level)
    _learn_factor(n, setting.level, ratio, 1.0, MEMORY)
    n.scale.level = setting.level
    if setting.hour >= 0:
        memory = max(_DAYS_REMEMBERED * 3600 / step, _LEAST_MEMORY)
        # Where records are few, neighbours share them.
        reach = int(step > _FEW_RECORDS_SECONDS)
        for shift in range(-reach, reach + 1):
            weight = min(step / 3600, 1.0) if shift else 1.0
            _learn_factor(n, (setting.hour + shift) % HOURS, for_hour, weight, memory)
