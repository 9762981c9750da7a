"""One column's value through all the parts: forecast it, judge the error, then learn it."""

import math
from typing import NamedTuple

from onad_cli.forecasting.changing import returns_to_former
from onad_cli.forecasting.cycles import begin_calendar
from onad_cli.forecasting.evidence import ERROR, caution_of, wandering_of
from onad_cli.forecasting.judging import judge, recognise
from onad_cli.forecasting.learning import absorb
from onad_cli.forecasting.level import resume
from onad_cli.forecasting.noise import learn_units
from onad_cli.forecasting.predicting import predict, steps_since
from onad_cli.forecasting.series import FEWEST_RECORDS, MARGIN, Forecast, Moment, Series, begin
from onad_cli.forecasting.size import Size, beyond_extremes, size_of
from onad_cli.numerics.jit import helper, routine

_MOST_NOISES_RESUMED = 3.0


class Finding(NamedTuple):
    oddness: float
    """The strongest view, in units of its usual peak."""
    size: Size
    caution: float
    is_excused: bool
    expected: float
    reach: float
    """How far from that a single value would be odd."""
    shape: float
    beyond: float


@routine
def _predict_again(s: Series, at: Moment, value: float, steps: float) -> Forecast:
    again = Moment(at.time, at.step, False, at.is_believed, at.has_calendar, at.scratch)
    return predict(s, again, value, 0.0 if at.learn else steps)


@helper
def examine(s: Series, at: Moment, value: float) -> Finding:
    """The column must have an age, unless it learns."""
    status = s.status
    last = s.last
    if not status.age:
        begin(s, value)
    if at.learn and at.step and not status.has_calendar:
        status.has_calendar = 1.0
        begin_calendar(s.cycles, at.step, at.has_calendar)
    steps = steps_since(status, at)
    status.age += at.learn
    status.learned_at = at.time if at.learn else status.learned_at
    last.records += 1
    f, excess, surge = predict(s, at, value, steps), 0.0, 0.0
    is_resumed = status.age > 1 and not last.is_known
    if is_resumed:
        resume(s.levels, _MOST_NOISES_RESUMED * f.errors.slow_noise)
    has_returned = returns_to_former(s, at, value, f)
    if not has_returned:
        excess, surge = recognise(s, at, value, f)
    if is_resumed or has_returned or excess:
        f = _predict_again(s, at, value - excess, steps)
    j = judge(s, at, value, f, surge)
    is_known = status.age > FEWEST_RECORDS
    size = size_of(s.size, f.deviations, f.errors.slow / math.sqrt(f.errors.doubt))
    lasting = size.lasting / wandering_of(s.evidence, f.errors)
    size = Size(size.score, size.sudden, lasting) if is_known else Size(0.0, 0.0, 0.0)
    reach = MARGIN * s.evidence.peaks[ERROR] * f.errors.noise
    caution = caution_of(s.evidence.usual, status.age)
    beyond = beyond_extremes(s.size, f.deviations, status.age) / caution
    absorb(s, at, f, j)
    if at.learn:
        learn_units(s.noise.scale, value, (value - last.value) * last.is_known)
    last.value, last.is_known = value, 1.0
    oddness, shape = j.strength.highest * is_known, s.levels.shape[f.baseline]
    return Finding(
        oddness, size, caution, j.is_excused, value - excess - j.error, reach, shape, beyond
    )
