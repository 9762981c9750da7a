"""What each part takes from a value, and what an incident keeps from it."""

import math

from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.changing import accept, change_footing, consider_cycle, follow_the_clocks
from onad_cli.forecasting.cycles import CYCLES, DAILY, WEEKLY
from onad_cli.forecasting.evidence import (
    ERROR,
    MOST_PEAKS,
    SLOW_ERROR,
    VIEWS,
    learn_repeats,
    learn_tail,
    learn_usual,
)
from onad_cli.forecasting.hold import follow, has_lasted
from onad_cli.forecasting.level import (
    BASELINES,
    best_baseline,
    charge,
    smooth,
)
from onad_cli.forecasting.noise import MEMORY, SLOW_MEMORY, Setting, learn_factors, learn_reference
from onad_cli.forecasting.peaks import count_record, note, start_over
from onad_cli.forecasting.schedule import learn_surprise
from onad_cli.forecasting.search import remember
from onad_cli.forecasting.series import (
    FEWEST_RECORDS,
    MARGIN,
    PEAK_RULE,
    Forecast,
    Judgement,
    Moment,
    Series,
)
from onad_cli.forecasting.size import MEMORY as LONG_RUN
from onad_cli.forecasting.size import learn_size
from onad_cli.numerics.jit import helper
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.shares import LONGEST_BLIP
from onad_cli.numerics.zones import WEEK

# The cost of a forecast is remembered for this many records, or for two turns of a week.
_COST_MEMORY, _LONGEST_COST_MEMORY = 1000.0, 20_000.0
# An incident counts against the forecasts only in part: enough for a cycle to earn by a job.
_MOST_NOISES_CHARGED, _HELD_RECORDS_CHARGED = 50.0, 3
_CHOOSE_EVERY = 8
_STILL_SHARE = 0.99
# A hold may be a job, which cycles and the schedule must learn; a long one is an incident.
_LONGEST_JOB_SHARE, _LONGEST_JOB_SECONDS = 0.3, 3 * 3600.0


@helper
def _move_levels(s: Series, at: Moment, f: Forecast, age: float) -> None:
    """A surprise moves a level no more than noise would."""
    status, hold, e = s.status, s.hold, f.errors
    is_charged = at.learn and not f.is_resting
    is_surprise = age > FEWEST_RECORDS and abs(e.best) > MARGIN * s.evidence.peaks[ERROR] * e.noise
    memory = _COST_MEMORY
    if s.levels.baseline[WEEKLY].age:
        memory = min(max(2 * WEEK / at.step, memory), _LONGEST_COST_MEMORY)
    status.cost_records += is_charged
    rate = 1 / min(status.cost_records, memory)
    most_charged = _MOST_NOISES_CHARGED * e.noise if age > FEWEST_RECORDS else math.inf
    for which in range(BASELINES):
        if not s.levels.baseline[which].age:
            continue
        if is_charged and hold.records <= _HELD_RECORDS_CHARGED:
            charge(s.levels, which, rate, most_charged)
        if not (hold.records and hold.is_shift):
            most = e.noise if is_surprise else math.inf
            smooth(s.levels, which, most, at.learn and not hold.records)


@helper
def _learn_cycles(s: Series, at: Moment, value: float, in_use: int, age: float) -> None:
    status, hold = s.status, s.hold
    lasted = at.time - hold.since if hold.records else 0.0
    for which in range(CYCLES):
        cycle = s.cycles.cycle[which]
        baseline = s.levels.baseline[which]
        if cycle.period and lasted <= _LONGEST_JOB_SHARE * cycle.period:
            cycle.total += value - (baseline.level + cycle.offset if baseline.age else cycle.origin)
            cycle.count += 1
    if at.step:
        lag = remember(s.past, at.time / at.step, value - status.origin, at.scratch)
        if lag:
            consider_cycle(s, at, lag * at.step, in_use)
    if not hold.records and not bin_of(age, _CHOOSE_EVERY):
        status.baseline = best_baseline(s.levels, in_use, at.time)
        if status.baseline != in_use:
            change_footing(s)
            start_over(s.peaks)


@helper
def _is_switched_off(s: Series) -> bool:
    """Such a column keeps the noise that it had, for when it comes back."""
    is_still = s.evidence.usual.repeats > _STILL_SHARE
    return bool(is_still and s.former.age and s.evidence.sums.repeats)


@helper
def _learn_noise(s: Series, at: Moment, f: Forecast, is_odd: bool, age: float) -> None:
    v, e = s.evidence, f.errors
    scale = s.noise.scale
    learn_repeats(v.sums, v.usual, age)
    if f.is_resting or (f.deviations.value == 0 and v.sums.repeats >= LONGEST_BLIP):
        # It tells of this level, and nothing of the busy ones.
        learn_factors(s.noise, Setting(-1, f.setting.level), 0.0, at.step)
        return
    scale.records += 1
    most = MOST_PEAKS / 2 if age > FEWEST_RECORDS else math.inf
    error = min(abs(e.best), most * v.peaks[ERROR] * e.noise)
    slow_error = min(abs(e.slow), most * v.peaks[SLOW_ERROR] * e.slow_noise)
    scale.error += (error / e.factor - scale.error) / min(scale.records, MEMORY)
    scale.slow_error += (slow_error / e.factor - scale.slow_error) / min(scale.records, SLOW_MEMORY)
    if not is_odd or scale.records < WARM_UP:
        learn_usual(v, v.sums, v.usual, scale.records)
    if age > FEWEST_RECORDS:
        learn_tail(v, v.usual, scale.records)
    learn_reference(scale, error, e.floor)
    if age > WARM_UP:
        learn_factors(s.noise, f.setting, abs(e.best) / scale.reference, at.step)


@helper
def absorb(s: Series, at: Moment, f: Forecast, j: Judgement) -> None:
    """Holds and quick smoothers always follow the value. The rest does if `at.learn`."""
    e, strength = f.errors, j.strength
    hold, age = s.hold, s.status.age
    is_held = age >= WARM_UP and strength.lasting > (1.0 if hold.records else MARGIN)
    is_held &= at.is_believed or hold.records > 0
    follow(hold, is_held, strength.shift > 1, j.is_back, e, at.time)
    if at.learn and has_lasted(hold, at.time, age, f.baseline in (DAILY, WEEKLY)):
        accept(s, f.baseline)
    else:
        _move_levels(s, at, f, age)
    if not at.learn:
        return
    is_odd = strength.highest > MARGIN
    if f.setting.hour >= 0:
        is_job = not hold.records or at.time - hold.since < _LONGEST_JOB_SECONDS
        largest = j.error if abs(j.error) > abs(e.best) else e.best
        is_news = is_odd and is_job and not j.is_shifted
        learn_surprise(s.schedule, at.time, largest * is_news)
        if is_odd and f.baseline in (DAILY, WEEKLY):
            follow_the_clocks(s, at, f.baseline, e.slow)
    shaped = s.levels.baseline[f.shaped_by]
    from_shape = learn_size(s.size, f.deviations, age, not s.evidence.sums.repeats)
    shaped.anchor += from_shape / min(shaped.age, LONG_RUN)
    if hold.records <= 1 and not _is_switched_off(s):
        _learn_noise(s, at, f, is_odd, age)
    for view in range(VIEWS * (age > FEWEST_RECORDS and not j.is_excused)):
        note(s.peaks, view, abs(s.evidence.views[view]))
    count_record(s.peaks, PEAK_RULE, hold.records > 0)
    _learn_cycles(s, at, f.deviations.value, f.baseline, age)
