"""All that is known of one column, and what is said of one of its values."""

import math
from typing import NamedTuple

from onad_cli.forecasting.clock_change import CLOCK_CHANGE
from onad_cli.forecasting.counter import COUNTER
from onad_cli.forecasting.cycles import CYCLE_FIELDS, CYCLES
from onad_cli.forecasting.evidence import (
    EVIDENCE,
    VIEWS,
    Errors,
    Strength,
    forget,
)
from onad_cli.forecasting.hold import FORMER, HOLD
from onad_cli.forecasting.level import LEVELS, NO_CYCLE, begin_baseline
from onad_cli.forecasting.noise import NOISE_FIELDS, Setting
from onad_cli.forecasting.peaks import Rule, peak_fields, start_over
from onad_cli.forecasting.repertoire import REPERTOIRE
from onad_cli.forecasting.schedule import SCHEDULE
from onad_cli.forecasting.search import PAST
from onad_cli.forecasting.size import SIZE, Deviations, begin_size
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import routine
from onad_cli.numerics.keyed import named
from onad_cli.numerics.packed import Fields, Record
from onad_cli.numerics.vectors import fill

# A view is odd at this many times its usual peak.
MARGIN = 1.5
# With no noise yet measured, nothing is odd.
FEWEST_RECORDS = 8
# What comes once in about a thousand records is usual.
PEAK_RULE = Rule(length=50.0, least_rank=4.0, rank_share=0.03, tail=1.0, minds_gap=True)


Series = Record
SERIES: Fields = {
    # `changes` counts the times that the forecast has changed its footing.
    "status": named(fields="age learned_at baseline cost_records origin has_calendar changes"),
    "last": named(fields="value is_known records", history=True),
    "hold": HOLD,
    "former": FORMER,
    "clock_change": CLOCK_CHANGE,
    "size": SIZE,
    "counter": COUNTER,
    "levels": LEVELS,
    "evidence": EVIDENCE,
    "noise": NOISE_FIELDS,
    "repertoire": REPERTOIRE,
    "peaks": peak_fields(VIEWS),
    "cycles": CYCLE_FIELDS,
    "past": PAST,
    "schedule": SCHEDULE,
}


class Moment(NamedTuple):
    time: float
    step: float
    learn: bool
    is_believed: bool
    """Whether its time is."""
    has_calendar: bool
    """Whether times are real ones, and not counts of records."""
    scratch: Floats


class Forecast(NamedTuple):
    baseline: int
    """The one in use."""
    shaped_by: int
    """The baseline whose long-run level the size is measured from."""
    is_event: bool
    """A cycle expects the column to leave its usual value."""
    is_resting: bool
    """It is zero, as the day or the week foretold: a shop at night."""
    setting: Setting
    errors: Errors
    deviations: Deviations


class Judgement(NamedTuple):
    strength: Strength
    """A young column's is played down."""
    error: float
    """From the forecast that the strongest view goes by."""
    is_back: bool
    is_shifted: bool
    """The day's shape came early or late."""
    is_excused: bool


@routine
def begin(s: Series, value: float) -> None:
    """At the column's first value, or when it turns out to be of another kind."""
    status = s.status
    scale = s.noise.scale
    status.baseline, status.origin, status.cost_records, status.has_calendar = NO_CYCLE, value, 0, 0
    status.changes += 1
    for which in range(CYCLES):
        s.cycles.cycle[which].period = 0.0
        s.levels.baseline[which].age = 0.0
    begin_baseline(s.levels, NO_CYCLE, value, NO_CYCLE)
    s.levels.baseline[NO_CYCLE].proven_at = -math.inf
    scale.records = scale.grain = s.hold.records = s.last.is_known = 0.0
    s.past.filling.steps = s.former.age = 0.0
    begin_size(s.size, value)
    start_over(s.peaks)
    fill(s.peaks.usual, 0.0)
    s.evidence.usual.square = 1.0
    forget(s.evidence.sums)
