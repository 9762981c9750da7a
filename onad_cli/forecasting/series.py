"""All that is known of one column, and what is said of one of its values."""

import math
from typing import Any, NamedTuple

from onad_cli.forecasting.clock_change import clock_changes
from onad_cli.forecasting.cycles import CYCLES, Cycles, cycles
from onad_cli.forecasting.evidence import VIEWS, Errors, Evidence, Strength, evidence, forget
from onad_cli.forecasting.hold import formers, holds
from onad_cli.forecasting.level import NO_CYCLE, Levels, begin_baseline, levels
from onad_cli.forecasting.noise import Noise, Setting, noise
from onad_cli.forecasting.peaks import Peaks, Rule, peaks, start_over
from onad_cli.forecasting.repertoire import Repertoire, repertoire
from onad_cli.forecasting.schedule import Schedule, schedule
from onad_cli.forecasting.search import Past, past
from onad_cli.forecasting.size import Deviations, begin_size, sizes
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import routine
from onad_cli.numerics.keyed import Keyed, named
from onad_cli.numerics.vectors import fill

# A view is odd at this many times its usual peak.
MARGIN = 1.5
# With no noise yet measured, nothing is odd.
FEWEST_RECORDS = 8
# What comes once in about a thousand records is usual.
PEAK_RULE = Rule(length=50.0, least_rank=4.0, rank_share=0.03, tail=1.0, minds_gap=True)


class Series(NamedTuple):
    status: Array
    """`changes` counts the times that the forecast has changed its footing."""
    last: Array
    hold: Array
    former: Array
    clock_change: Array
    size: Array
    cycles: Cycles
    past: Past
    levels: Levels
    noise: Noise
    evidence: Evidence
    peaks: Peaks
    schedule: Schedule
    repertoire: Repertoire
    has_time: bool


class Moment(NamedTuple):
    slot: int
    column: int
    time: float
    step: float
    learn: bool
    is_believed: bool
    """Whether its time is."""


class Forecast(NamedTuple):
    baseline: int
    """The one in use."""
    shaped_by: int
    """The baseline whose long-run level the size is measured from."""
    is_event: bool
    """A cycle expects the column to leave its usual value."""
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


def series(width: int, has_time: bool) -> Keyed:
    part = Keyed()
    parts = {
        "cycles": cycles(width),
        "past": past(width),
        "levels": levels(width),
        "noise": noise(width),
        "evidence": evidence(width),
        "peaks": peaks(width, VIEWS, PEAK_RULE),
        "schedule": schedule(width * has_time),
        "repertoire": repertoire(width),
    }
    part.declare(
        Series,
        status=named(
            width, fields="age learned_at baseline cost_records origin has_calendar changes"
        ),
        last=named(width, fields="value is_known records", history=True),
        hold=holds(width),
        former=formers(width),
        clock_change=clock_changes(width * has_time),
        size=sizes(width),
        has_time=has_time,
        **{name: part.adopt(name, each) for name, each in parts.items()},
    )
    return part


@routine
def begin(s: Series, slot: int, column: int, value: float) -> None:
    """At the column's first value, or when it turns out to be of another kind."""
    status: Any = s.status[slot, column]
    scale: Any = s.noise.scale[slot, column]
    status.baseline, status.origin, status.cost_records, status.has_calendar = NO_CYCLE, value, 0, 0
    status.changes += 1
    for which in range(CYCLES):
        s.cycles.cycle[slot, column, which].period = 0.0
        s.levels.baseline[slot, column, which].age = 0.0
    begin_baseline(s.levels, slot, column, NO_CYCLE, value, NO_CYCLE)
    s.levels.baseline[slot, column, NO_CYCLE].proven_at = -math.inf
    scale.records = scale.grain = s.hold[slot, column].records = s.last[slot, column].is_known = 0.0
    s.past.filling[slot, column].steps = s.former[slot, column].age = 0.0
    begin_size(s.size[slot, column], value)
    start_over(s.peaks, slot, column)
    fill(s.peaks.usual[slot, column], 0.0)
    s.evidence.usual[slot, column].square = 1.0
    forget(s.evidence.sums[slot, column])
