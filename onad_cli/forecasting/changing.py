"""Taking up another normal: a change that has lasted, the one before, another clock or cycle."""

import math

from onad_cli.forecasting.clock_change import HOUR, weigh_clock_change
from onad_cli.forecasting.cycles import (
    DAILY,
    FOUND,
    WEEKLY,
    begin_cycle,
    position_of,
    rise_within,
    stretch,
)
from onad_cli.forecasting.evidence import STUCK, forget
from onad_cli.forecasting.hold import is_as_formerly
from onad_cli.forecasting.level import BASELINES, NO_CYCLE, SLOW, move_baseline
from onad_cli.forecasting.series import Forecast, Moment, Series
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.vectors import fill

# After a change of baseline or level, what is known of errors counts as this many records.
_RECORDS_KEPT = 20.0
# Two cycles are the same if their lengths differ by less than this share.
_SAME_CYCLE = 0.1


@routine
def change_footing(s: Series) -> None:
    scale = s.noise.scale
    scale.records = min(scale.records, _RECORDS_KEPT)
    s.status.changes += 1
    # Errors that shrink now are the forecast's doing, and so were the large ones before.
    usual = s.evidence.usual
    usual.tiny = usual.square = 1.0
    forget(s.evidence.sums)


@routine
def _settle(s: Series) -> None:
    hold, status = s.hold, s.status
    hold.records = s.evidence.sums.repeats = 0.0
    status.cost_records = min(status.cost_records, _RECORDS_KEPT)
    change_footing(s)


@routine
def accept(s: Series, in_use: int) -> None:
    """A change that has lasted is the new normal."""
    former = s.former
    scale, usual = s.noise.scale, s.evidence.usual
    former.baseline, former.level = in_use, s.levels.baseline[in_use].level
    former.error, former.slow_error, former.repeats = scale.error, scale.slow_error, usual.repeats
    former.age = s.status.age
    is_stuck = s.evidence.views[STUCK] > s.evidence.peaks[STUCK]
    noise = 0.0 if is_stuck else s.levels.errors[in_use, SLOW] - s.hold.offset
    for which in range(BASELINES):
        move_baseline(s.levels, which, s.levels.errors[which, SLOW] - noise)
        s.levels.baseline[which].trend *= not is_stuck
    if is_stuck:
        usual.repeats, s.status.baseline = 1.0, NO_CYCLE
        fill(s.levels.cost[NO_CYCLE], 0.0)
    _settle(s)


@helper
def returns_to_former(s: Series, at: Moment, value: float, f: Forecast) -> bool:
    """Take up again what was normal before the last change, if the value is back there."""
    v = s.levels
    former = s.former
    if not (former.age and at.learn):
        return False
    status, scale = s.status, s.noise.scale
    which = bin_of(former.baseline, BASELINES)
    error = value - v.shape[which] - former.level
    is_jump = abs(f.errors.medium) > abs(f.errors.slow) / 2
    if not (is_jump and is_as_formerly(former, status.age, error, f.errors.slow)):
        return False
    for each in range(BASELINES):
        move_baseline(v, each, v.errors[each, SLOW] - error)
        fill(v.cost[each], former.error)
    status.baseline, scale.error, scale.slow_error = which, former.error, former.slow_error
    s.evidence.usual.repeats, former.age = former.repeats, 0.0
    _settle(s)
    return True


@routine
def follow_the_clocks(s: Series, at: Moment, in_use: int, error: float) -> None:
    position = position_of(s.cycles.cycle[in_use], at.time, at.step)
    ahead = rise_within(s.cycles, in_use, position, HOUR)
    behind = rise_within(s.cycles, in_use, position, -HOUR)
    if math.isnan(ahead + behind):
        return
    lag = weigh_clock_change(s.clock_change, at.time, at.step, error, ahead, behind)
    if lag:
        for which in (DAILY, WEEKLY):
            s.cycles.cycle[which].lag += lag
            move_baseline(s.levels, which, 0.0)
        s.hold.records = 0.0
        forget(s.evidence.sums)


@routine
def consider_cycle(s: Series, at: Moment, period: float, in_use: int) -> None:
    """The day and the week need no second copy, and a cycle on trial gets its chance.

    One that was found from two turns is measured better from more.
    """
    found, baseline = s.cycles.cycle[FOUND], s.levels.baseline[FOUND]
    is_wanted = not found.period or (baseline.age > 0 and at.time > baseline.proven_at)
    for which in (DAILY, WEEKLY, FOUND):
        is_wanted &= abs(period - s.cycles.cycle[which].period) > _SAME_CYCLE * period
    cell = s.past.filling.steps * at.step
    if cell < abs(period - found.period) <= _SAME_CYCLE * period:
        stretch(found, period, at.time, at.step)
    elif is_wanted and in_use != FOUND:
        begin_cycle(s.cycles, FOUND, period, at.step)
        baseline.age = 0.0
