"""What a column's value should have been, and how far off that may be."""

import math
from typing import Any

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.cycles import CYCLES, DAILY, WEEKLY, enter_bin, position_of, shape_at
from onad_cli.forecasting.evidence import Errors
from onad_cli.forecasting.level import (
    BASELINES,
    MEDIUM,
    NO_CYCLE,
    SLOW,
    begin_baseline,
    best_speed,
    compare,
)
from onad_cli.forecasting.noise import (
    HOURS,
    SIGMA,
    SLOW_MEMORY,
    Setting,
    doubt_of,
    factor_of,
    floor_of,
    level_cell,
)
from onad_cli.forecasting.series import Forecast, Moment, Series
from onad_cli.forecasting.size import Deviations
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.zones import DAY

# In steps. Between bursts of records, a trend that is only noise would be followed far.
_LONGEST_GAP = 1000.0
# The level wanders with the busy hours, so a forecast of rest is off by this share of the spread.
_NEAR_REST = 0.2


@routine
def _try_cycle(s: Series, at: Moment, which: int, in_use: int) -> None:
    """A cycle that has come round once gets a level, and one more turn to prove itself."""
    v = s.levels
    usual = v.baseline[in_use].level + v.lead[in_use, MEDIUM + 1]
    level = usual + v.shape[in_use] - v.shape[which]
    begin_baseline(v, which, level, in_use)
    v.baseline[which].proven_at = at.time + s.cycles.cycle[which].period
    s.status.cost_records = min(s.status.cost_records, WARM_UP)


@helper
def _find_shapes(s: Series, at: Moment, value: float, in_use: int) -> None:
    last = s.last
    for which in range(CYCLES):
        cycle = s.cycles.cycle[which]
        if not cycle.period:
            continue
        position = position_of(cycle, at.time, at.step)
        if at.learn and (np.floor(position) != cycle.bin or cycle.first_bin == -math.inf):
            before = last.value if last.is_known else value
            error = s.noise.scale.error
            enter_bin(s.cycles, which, np.floor(position), before, error)
        if not cycle.is_ready:
            continue
        shape = shape_at(s.cycles, which, position, at.step)
        if not math.isnan(shape):
            s.levels.shape[which] = shape
            if at.learn and not s.levels.baseline[which].age:
                _try_cycle(s, at, which, in_use)


@helper
def steps_since(status: Any, at: Moment) -> float:
    """A trend is followed through a gap, but for no longer than it has been watched."""
    steps = (at.time - status.learned_at) / at.step if at.step else 1.0
    return float(min(steps, status.age, _LONGEST_GAP)) if steps > 1.5 else 1.0


@helper
def predict(s: Series, at: Moment, value: float, steps: float) -> Forecast:
    v = s.levels
    scale, usual = s.noise.scale, s.size
    in_use = bin_of(s.status.baseline, BASELINES)
    _find_shapes(s, at, value, in_use)
    for which in range(BASELINES):
        if v.baseline[which].age:
            compare(v, which, value, steps, at.learn)
    errors, speed = v.errors[in_use], best_speed(v, in_use)
    best = errors[speed]
    # A quick smoother may have been held at a stray value.
    if s.hold.records and abs(errors[MEDIUM]) < abs(best):
        best = errors[MEDIUM]
    has_days = s.cycles.cycle[DAILY].period == DAY
    setting = Setting(
        bin_of(at.time / 3600, HOURS) if has_days else -1,
        level_cell(s.noise, value - best, at.learn),
    )
    factor = factor_of(s.noise, setting)
    is_whole = not s.repertoire.has_been.fractional
    is_event = in_use != NO_CYCLE and abs(value - errors[SLOW] - usual.mean) > scale.grain / 2
    floor = floor_of(scale, value - errors[SLOW], is_whole, is_event)
    noise = max(SIGMA * scale.error * factor, floor)
    slow_noise = max(SIGMA * scale.slow_error * factor, floor)
    doubt = doubt_of(slow_noise, noise, min(scale.records, SLOW_MEMORY))
    shaped_by = DAILY if in_use == NO_CYCLE and v.baseline[DAILY].age else in_use
    from_shape = value - v.shape[shaped_by] - v.baseline[shaped_by].anchor
    medium, slow = errors[MEDIUM], errors[SLOW]
    is_near = abs(slow) < _NEAR_REST * math.sqrt(usual.from_mean)
    is_resting = in_use in (DAILY, WEEKLY) and value == 0 and is_near
    if is_resting:
        best = medium = slow = 0.0
    return Forecast(
        in_use,
        shaped_by,
        is_event,
        is_resting,
        setting,
        Errors(best, medium, slow, noise, slow_noise, floor, factor, doubt),
        Deviations(value, from_shape, in_use != NO_CYCLE, best, floor),
    )
