"""One column's record through all the parts: forecast it, weigh the error, then learn it."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.cycles import (
    CYCLES,
    DAILY,
    FOUND,
    WEEKLY,
    Cycles,
    begin_calendar,
    begin_cycle,
    cycles,
    enter_bin,
    position_of,
    remember,
    shape_at,
    strongest_lag,
)
from onad_cli.forecasting.evidence import (
    ERROR,
    LEAST_PEAKS,
    LONG_SHIFT,
    MOST_PEAKS,
    NOISE,
    SHORT_SHIFT,
    SLOW_ERROR,
    STUCK,
    VIEWS,
    Errors,
    Evidence,
    evidence,
    forget,
    has_returned,
    learn_repeats,
    learn_usual,
    weigh,
)
from onad_cli.forecasting.hold import follow, has_lasted, holds
from onad_cli.forecasting.level import (
    BASELINES,
    MEDIUM,
    NO_CYCLE,
    SLOW,
    Levels,
    accept,
    begin_baseline,
    best_baseline,
    best_speed,
    charge,
    compare,
    levels,
    smooth,
)
from onad_cli.forecasting.noise import (
    HOURS,
    MEMORY,
    SIGMA,
    Noise,
    floor_of,
    hour_factor,
    learn_grain,
    learn_hour,
    noise,
)
from onad_cli.forecasting.peaks import Peaks, count_record, note, peaks, start_over
from onad_cli.forecasting.schedule import Schedule, is_scheduled, learn_surprise, schedule
from onad_cli.forecasting.size import Size, learn_size, size, size_of
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, named
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.vectors import fill
from onad_cli.numerics.zones import DAY, WEEK

# A view is odd at this many times its usual peak.
_MARGIN = 1.5
# With no noise yet measured, nothing is odd; and the margin is double at the age of `_YOUTH`.
_FEWEST_RECORDS, _YOUTH = 8, 20.0
# The cost of a forecast is remembered for this many records, or for two turns of a week.
_COST_MEMORY, _LONGEST_COST_MEMORY = 1000.0, 20_000.0
_MOST_NOISES_CHARGED = 50.0
# After a change of baseline or level, what is known of errors counts as this many records.
_RECORDS_KEPT = 20.0
# A hold may be a job, which cycles and the schedule must learn; a long one is an incident.
_LONGEST_JOB_SHARE, _LONGEST_JOB_SECONDS = 0.3, 3 * 3600.0


class Series(NamedTuple):
    status: Array
    last: Array
    hold: Array
    cycles: Cycles
    levels: Levels
    noise: Noise
    evidence: Evidence
    peaks: Peaks
    schedule: Schedule
    size: Size
    has_time: bool


class Moment(NamedTuple):
    slot: int
    column: int
    time: float
    step: float
    learn: bool


class Judgement(NamedTuple):
    oddness: float
    """The strongest view, in units of its usual peak."""
    size: float
    is_scheduled: bool
    expected: float


def series(width: int, has_time: bool) -> Keyed:
    part = Keyed()
    parts = {
        "cycles": cycles(width),
        "levels": levels(width),
        "noise": noise(width),
        "evidence": evidence(width),
        "peaks": peaks(width, VIEWS, length=50, least_rank=4, rank_share=0.03),
        "schedule": schedule(width * has_time),
        "size": size(width),
    }
    part.declare(
        Series,
        status=named(width, fields="age baseline cost_records origin has_calendar"),
        last=named(width, fields="value is_known", history=True),
        hold=holds(width),
        has_time=has_time,
        **{name: part.adopt(name, each) for name, each in parts.items()},
    )
    return part


@routine
def _begin(s: Series, slot: int, column: int, value: float) -> None:
    status: Any = s.status[slot, column]
    scale: Any = s.noise.scale[slot, column]
    usual: Any = s.size.usual[slot, column]
    status.baseline, status.origin, status.cost_records, status.has_calendar = NO_CYCLE, value, 0, 0
    for which in range(CYCLES):
        s.cycles.cycle[slot, column, which].period = s.levels.baseline[slot, column, which].age = (
            0.0
        )
    begin_baseline(s.levels, slot, column, NO_CYCLE, value, NO_CYCLE)
    s.levels.baseline[slot, column, NO_CYCLE].proven_at = -math.inf
    scale.records = scale.grain = s.hold[slot, column].records = s.last[slot, column].is_known = 0.0
    usual.mean = usual.shift = value
    usual.from_mean = usual.from_shape = usual.from_level = 0.0
    start_over(s.peaks, slot, column)
    fill(s.peaks.usual[slot, column], 0.0)
    forget(s.evidence.sums[slot, column])


@routine
def _search(s: Series, at: Moment, in_use: int) -> None:
    """A cycle that is in use stays, and the day and the week need no second copy."""
    slot, column, age = at.slot, at.column, s.status[at.slot, at.column].age
    period = at.step * strongest_lag(s.cycles.past[slot, column], age, s.cycles.scratch)
    is_known = period == s.cycles.cycle[slot, column, FOUND].period
    for which in (DAILY, WEEKLY):
        is_known |= abs(period - s.cycles.cycle[slot, column, which].period) < 0.1 * period
    if period and not is_known and in_use != FOUND:
        begin_cycle(s.cycles, slot, column, FOUND, period, at.step)
        s.levels.baseline[slot, column, FOUND].age = 0.0


@helper
def _forecast(s: Series, at: Moment, value: float, in_use: int) -> None:
    """Find each cycle's shape, and the errors of every smoother."""
    slot, column, v = at.slot, at.column, s.levels
    status, last = s.status[slot, column], s.last[slot, column]
    for which in range(CYCLES):
        cycle: Any = s.cycles.cycle[slot, column, which]
        if not cycle.period:
            continue
        position = position_of(cycle, at.time, at.step)
        if at.learn and (np.floor(position) != cycle.bin or cycle.first_bin == -math.inf):
            before, error = (
                last.value if last.is_known else value,
                s.noise.scale[slot, column].error,
            )
            enter_bin(s.cycles, slot, column, which, np.floor(position), before, error)
        shape = (
            shape_at(s.cycles, slot, column, which, position, at.step)
            if cycle.is_ready
            else math.nan
        )
        if math.isnan(shape):
            continue
        v.shape[slot, column, which] = shape
        if at.learn and not v.baseline[slot, column, which].age:
            usual = (
                v.baseline[slot, column, in_use].level + v.lead[slot, column, in_use, MEDIUM + 1]
            )
            level = usual + v.shape[slot, column, in_use] - shape
            begin_baseline(v, slot, column, which, level, in_use)
            v.baseline[slot, column, which].proven_at = at.time + cycle.period
            status.cost_records = min(status.cost_records, WARM_UP)
    for which in range(BASELINES):
        if v.baseline[slot, column, which].age:
            compare(v, slot, column, which, value, at.learn)


@helper
def _hour(s: Series, at: Moment) -> int:
    """-1 for a column that has no days."""
    has_days = s.cycles.cycle[at.slot, at.column, DAILY].period == DAY
    return bin_of(at.time // 3600, HOURS) if has_days else -1


@helper
def _errors(s: Series, at: Moment, value: float, in_use: int, hour: int) -> Errors:
    errors, scale = s.levels.errors[in_use], s.noise.scale[at.slot, at.column]
    best = errors[best_speed(s.levels, at.slot, at.column, in_use)]
    # A quick smoother may have been held at a stray value.
    if s.hold[at.slot, at.column].records and abs(errors[MEDIUM]) < abs(best):
        best = errors[MEDIUM]
    factor = hour_factor(s.noise, at.slot, at.column, hour) if hour >= 0 else 1.0
    floor = floor_of(scale, value - errors[SLOW])
    noise, slow_noise = (
        max(SIGMA * scale.error * factor, floor),
        max(SIGMA * scale.slow_error * factor, floor),
    )
    return Errors(best, errors[MEDIUM], errors[SLOW], noise, slow_noise, floor, factor)


@helper
def _move_levels(s: Series, at: Moment, e: Errors, in_use: int, age: float) -> None:
    """One surprise is a spike, and moves little. A second on the same side is a step."""
    slot, column, status = at.slot, at.column, s.status[at.slot, at.column]
    hold: Any = s.hold[slot, column]
    is_surprise = (
        age > _FEWEST_RECORDS and abs(e.best) > _MARGIN * s.evidence.peaks[ERROR] * e.noise
    )
    jump = e.best * (is_surprise and hold.last_surprise * e.best > 0)
    hold.last_surprise = e.best * is_surprise
    memory = _COST_MEMORY
    if s.levels.baseline[slot, column, WEEKLY].age:
        memory = min(max(2 * WEEK / at.step, memory), _LONGEST_COST_MEMORY)
    status.cost_records += at.learn
    most_charged = _MOST_NOISES_CHARGED * e.noise if age > _FEWEST_RECORDS else math.inf
    for which in range(BASELINES):
        if not s.levels.baseline[slot, column, which].age:
            continue
        if at.learn and hold.records <= 3:
            charge(
                s.levels, slot, column, which, 1 / min(status.cost_records, memory), most_charged
            )
        if not (hold.records and hold.is_shift):
            most = e.noise if is_surprise else math.inf
            smooth(s.levels, slot, column, which, most, jump, at.learn and not hold.records)


@helper
def _learn_cycles(s: Series, at: Moment, value: float, in_use: int, age: float) -> None:
    slot, column, status, hold = (
        at.slot,
        at.column,
        s.status[at.slot, at.column],
        s.hold[at.slot, at.column],
    )
    for which in range(CYCLES):
        cycle: Any = s.cycles.cycle[slot, column, which]
        baseline = s.levels.baseline[slot, column, which]
        if cycle.period and not (
            hold.records and at.time - hold.since > _LONGEST_JOB_SHARE * cycle.period
        ):
            cycle.total += value - (baseline.level if baseline.age else cycle.origin)
            cycle.count += 1
    if remember(s.cycles, slot, column, age, value - status.origin) and at.step:
        _search(s, at, in_use)
    if not hold.records and age % 8 == 0:
        status.baseline = best_baseline(s.levels, slot, column, in_use, at.time)
        if status.baseline != in_use:
            scale = s.noise.scale[slot, column]
            scale.records = min(scale.records, _RECORDS_KEPT)
            forget(s.evidence.sums[slot, column])
            start_over(s.peaks, slot, column)
            usual = s.size.usual[slot, column]
            usual.shift = s.levels.baseline[slot, column, int(status.baseline)].level


@helper
def _learn_noise(s: Series, at: Moment, e: Errors, is_odd: bool, hour: int, age: float) -> None:
    slot, column, v = at.slot, at.column, s.evidence
    scale: Any = s.noise.scale[slot, column]
    scale.records += 1
    rate = 1 / min(scale.records, MEMORY)
    most = MOST_PEAKS / 2 if age > _FEWEST_RECORDS else math.inf
    error = min(abs(e.best), most * v.peaks[ERROR] * e.noise)
    slow_error = min(abs(e.slow), most * v.peaks[SLOW_ERROR] * e.slow_noise)
    scale.error += rate * (error / e.hour_factor - scale.error)
    scale.slow_error += rate * (slow_error / e.hour_factor - scale.slow_error)
    if not is_odd:
        learn_usual(v, v.sums[slot, column], v.usual[slot, column], rate)
    learn_repeats(v.sums[slot, column], v.usual[slot, column], age)
    if hour >= 0 and age > WARM_UP:
        learn_hour(
            s.noise, slot, column, hour, abs(e.best) / max(scale.error, e.floor / SIGMA), at.step
        )


@routine
def _accept(s: Series, slot: int, column: int) -> None:
    hold, status, scale = s.hold[slot, column], s.status[slot, column], s.noise.scale[slot, column]
    sums, usual = s.evidence.sums[slot, column], s.evidence.usual[slot, column]
    accept(s.levels, slot, column, hold.offset)
    forget(sums)
    if s.evidence.views[STUCK] > s.evidence.peaks[STUCK]:
        usual.repeats = 1.0
    hold.records = hold.last_surprise = sums.repeats = 0.0
    scale.records = min(scale.records, _RECORDS_KEPT)
    status.cost_records = min(status.cost_records, _RECORDS_KEPT)


@helper
def _strongest(v: Evidence) -> tuple[int, float, float, float]:
    """The strongest view, and its strength; that of those that last; and of those of the level."""
    lead, strongest, lasting, shift = ERROR, 0.0, 0.0, 0.0
    for view in range(VIEWS):
        strength = abs(v.views[view]) / v.peaks[view]
        lead, strongest = (view, strength) if strength > strongest else (lead, strongest)
        lasting = lasting if view in (ERROR, SHORT_SHIFT) else max(lasting, strength)
        shift = max(shift, strength) if view in (SLOW_ERROR, LONG_SHIFT) else shift
    return lead, strongest, lasting, shift


@helper
def judge(s: Series, at: Moment, value: float) -> Judgement:
    """Then learn the value, if `at.learn`. The column must have an age, unless it learns."""
    slot, column, v = at.slot, at.column, s.evidence
    status: Any = s.status[slot, column]
    last: Any = s.last[slot, column]
    hold, sums = s.hold[slot, column], v.sums[slot, column]
    if not status.age:
        _begin(s, slot, column, value)
    if at.learn and at.step and not status.has_calendar:
        status.has_calendar = 1.0
        begin_calendar(s.cycles, slot, column, at.step, s.has_time)
    status.age += at.learn
    age, in_use, hour = status.age, bin_of(status.baseline, BASELINES), _hour(s, at)
    _forecast(s, at, value, in_use)
    e = _errors(s, at, value, in_use, hour)
    for view in range(VIEWS):
        v.peaks[view] = max(s.peaks.usual[slot, column, view], LEAST_PEAKS[view])
    is_back = has_returned(sums, e)
    if is_back:
        forget(sums)
    weigh(v, sums, v.usual[slot, column], e, bool(last.is_known) and value == last.value, age)
    lead, oddness, lasting, shift = _strongest(v)
    usual = 1 + _YOUTH / age
    is_odd = oddness > _MARGIN * usual
    error = e.best if lead in (ERROR, NOISE) else e.medium if lead == SHORT_SHIFT else e.slow
    largest = error if abs(error) > abs(e.best) else e.best
    is_excused = hour >= 0 and oddness > 1 and lead != STUCK
    is_excused = is_excused and is_scheduled(s.schedule, slot, column, at.time, largest)
    shape = s.levels.shape[slot, column, in_use]
    size = size_of(s.size.usual[slot, column], value, shape, e.medium, e.floor)

    is_held = age >= WARM_UP and lasting > usual * (1.0 if hold.records else _MARGIN)
    follow(hold, is_held, shift > usual, is_back, e.slow, at.time)
    if at.learn and has_lasted(hold, at.time, age):
        _accept(s, slot, column)
    else:
        _move_levels(s, at, e, in_use, age)
    if at.learn:
        if hour >= 0:
            is_job = not hold.records or at.time - hold.since < _LONGEST_JOB_SECONDS
            learn_surprise(
                s.schedule, slot, column, at.time, largest * (oddness > _MARGIN and is_job)
            )
        shape_age = s.levels.baseline[slot, column, in_use].age
        learn_size(s.size.usual[slot, column], value, shape, e.medium, e.floor, age, shape_age)
        if hold.records <= 1:
            _learn_noise(s, at, e, is_odd, hour, age)
        learn_grain(s.noise.scale[slot, column], (value - last.value) * last.is_known)
        for view in range(VIEWS * (age > _FEWEST_RECORDS and not is_excused)):
            note(s.peaks, slot, column, view, abs(v.views[view]))
        count_record(s.peaks, slot, column, hold.records > 0)
        _learn_cycles(s, at, value, in_use, age)
    last.value, last.is_known = value, 1.0
    is_known = age > _FEWEST_RECORDS
    return Judgement(oddness / usual * is_known, size * is_known, is_excused, value - error)
