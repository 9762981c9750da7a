"""How odd a value is, given its forecast and the errors before it, and whether it has an excuse."""

import math

from onad_cli.forecasting.cycles import DAILY, FOUND, has_come_twice, is_early_or_late, position_of
from onad_cli.forecasting.evidence import (
    ERROR,
    LEAST_PEAKS,
    MIX,
    NOISE,
    SHORT_SHIFT,
    STUCK,
    VIEWS,
    Strength,
    forget,
    has_returned,
    strongest,
    weigh,
)
from onad_cli.forecasting.level import SLOW, best_speed
from onad_cli.forecasting.repertoire import commonest_value, meet
from onad_cli.forecasting.schedule import is_scheduled
from onad_cli.forecasting.series import Forecast, Judgement, Moment, Series
from onad_cli.numerics.jit import helper
from onad_cli.numerics.moments import clipped
from onad_cli.numerics.shares import LEAST_SHARE_REPEATED, LONGEST_BLIP

# At this age, a view must be twice as strong.
_YOUTH = 20.0
# An error up to this is noise, and a familiar value counts for no more.
_FAMILIAR_NOISES = 2.0
# A column is flat if its slow level errs at most this many times as much as its best.
_FLAT = 2.0
# A job stands this many spreads from the mean, as no peak of a wave does, and its size varies by
# this share from run to run.
_JOB_SPREADS, _JOB_VARIATION = 3.0, 0.4


@helper
def _is_like_its_job(s: Series, f: Forecast) -> bool:
    if not f.is_event or f.setting.hour < 0:
        return False
    job = abs(s.levels.shape[f.baseline] - s.cycles.cycle[f.baseline].centre)
    is_job = job > _JOB_SPREADS * math.sqrt(s.size.from_mean)
    return bool(is_job and abs(f.errors.slow) < _JOB_VARIATION * job)


@helper
def _is_flat(s: Series, in_use: int) -> bool:
    """Whole degrees repeat too, but they wander, and each has its own time to come."""
    cost = s.levels.cost[in_use]
    return bool(cost[SLOW] <= _FLAT * cost[best_speed(s.levels, in_use)])


@helper
def recognise(s: Series, at: Moment, value: float, f: Forecast) -> tuple[float, float]:
    """How much of the error to let pass, and the value's surge.

    A job may vary in size. In a column of few values, one that keeps coming is judged as a flicker,
    and by how often it comes.
    """
    e, r = f.errors, s.repertoire
    last, age = s.last, s.status.age
    if _is_like_its_job(s, f):
        return e.slow - clipped(e.slow, e.noise), 0.0
    is_discrete = s.evidence.usual.repeats > LEAST_SHARE_REPEATED
    is_discrete &= value != r.has_been.mostly
    is_odd = is_discrete and abs(e.slow) > _FAMILIAR_NOISES * e.noise
    if f.is_event or not (is_odd and _is_flat(s, f.baseline)):
        return 0.0, 0.0
    is_run, known, lately = value == last.value, r.odd, r.recent
    is_familiar, surge = meet(known, lately, value, last.records, age, is_run, at.learn)
    if not is_familiar or (is_run and s.evidence.sums.repeats >= LONGEST_BLIP):
        return 0.0, surge
    return e.slow - clipped(e.slow, _FAMILIAR_NOISES * e.noise), surge


@helper
def judge(s: Series, at: Moment, value: float, f: Forecast, surge: float) -> Judgement:
    v, e = s.evidence, f.errors
    last, hold, age = s.last, s.hold, s.status.age
    sums = v.sums
    for view in range(VIEWS):
        v.peaks[view] = max(s.peaks.usual[view], LEAST_PEAKS[view])
    is_back = has_returned(sums, e)
    if is_back:
        forget(sums)
    # A column that was foretold to rest is not stuck.
    sums.repeats *= not f.is_resting
    weigh(v, sums, v.usual, e, bool(last.is_known) and value == last.value, age)
    v.views[MIX] = surge
    lead, highest, lasting, shift = strongest(v)
    error = e.best if lead in (ERROR, NOISE) else e.medium if lead == SHORT_SHIFT else e.slow
    is_shifted = is_excused = False
    if f.setting.hour >= 0 and highest > 1 and lead != STUCK:
        largest = error if abs(error) > abs(e.best) else e.best
        if f.baseline == DAILY:
            position = position_of(s.cycles.cycle[DAILY], at.time, at.step)
            lasted = at.step + (at.time - hold.since if hold.records and not hold.calm else 0.0)
            is_shifted = is_early_or_late(s.cycles, position, largest, lasted)
        is_excused = is_shifted or is_scheduled(s.schedule, at.time, largest)
    if f.baseline == FOUND and highest > 1 and not is_excused:
        position = position_of(s.cycles.cycle[FOUND], at.time, at.step)
        is_excused = has_come_twice(s.cycles, position, e.slow)
    if value == commonest_value(s.repertoire.has_been) and abs(e.slow) < e.noise and lead != STUCK:
        # It is back at its commonest value, whatever the values before it did to the sums.
        highest = 0.0
    trust = age / (age + _YOUTH)
    strength = Strength(lead, highest * trust, lasting * trust, shift * trust)
    return Judgement(strength, error if highest > 1 else e.best, is_back, is_shifted, is_excused)
