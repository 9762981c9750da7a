"""A record's columns, each by itself and then against the others."""

import math
from typing import Any, NamedTuple

from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.clock import Clock, tick
from onad_cli.forecasting.column import examine
from onad_cli.forecasting.counter import changes_kind, signal_of
from onad_cli.forecasting.finding import clear, expect
from onad_cli.forecasting.relations import Relations, follow_footing, relate
from onad_cli.forecasting.repertoire import commonest_value, learn_kind
from onad_cli.forecasting.series import MARGIN, Moment, Series
from onad_cli.numerics.arrays import Array, Flags, Floats
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.moments import softened
from onad_cli.stages.fence import LARGEST_LEARNED
from onad_cli.stages.stage import Rows

# Past this, oddness grows only as its logarithm: a column that never moved must not drown the rest.
_KNEE = 3.0


class Timing(NamedTuple):
    step: Floats
    is_believed: Flags
    is_live: bool
    """The rows are not those of a warm-up or a training set."""
    has_calendar: bool


@helper
def _examine_value(s: Series, at: Moment, value: float, found: Any) -> None:
    moves, last, status, has_been = s.counter.moves, s.counter.last, s.status, s.repertoire.has_been
    if at.learn:
        learn_kind(has_been, value)
        if changes_kind(moves, last, value):
            status.age = 0.0
    signal = signal_of(moves, last, value, at.time, at.step)
    last.is_known = at.is_believed
    if math.isnan(signal) or not (status.age or at.learn):
        found.score = 0.0 if status.age else math.nan
        return
    oddness, size, found.caution, is_excused, expected, reach, shape, beyond = examine(
        s, at, signal
    )
    found.score, found.changes = size.score, status.changes
    found.is_settled = s.peaks.stretch.ended > 0
    found.has_moved = not s.evidence.sums.repeats
    found.start, found.steps, found.is_whole = last.start, last.steps, not has_been.fractional
    found.least = last.start if moves.is_counter else -math.inf if has_been.negative else 0.0
    expect(found, expected, reach)
    mostly = commonest_value(has_been)
    is_near = abs(expected - mostly) < math.sqrt(s.size.from_mean) + s.noise.scale.grain
    if is_near and found.low <= mostly <= found.high:
        # Among codes, the mean is none of them.
        found.expected = mostly
    if not is_excused:
        found.oddness = softened(oddness, _KNEE)
        found.sudden, found.lasting = size.sudden, size.lasting
        found.beyond = beyond
        found.level, found.cycle = signal - shape, shape


@kernel
def keep_time(c: Clock, rows: Rows, timing: Timing) -> None:
    """Fill in `timing`, and the times that are missing. A time in doubt teaches nothing."""
    for row, slot in enumerate(rows.slot):
        rows.time[row], timing.is_believed[row] = tick(c, slot, rows.time[row], rows.learn[row])
        rows.learn[row] &= timing.is_believed[row]
        timing.step[row] = c.pace[slot].step


@kernel
def examine_columns(
    series: Array,
    rows: Rows,
    timing: Timing,
    first: int,
    stop: int,
    scratch: Floats,
    findings: Array,
) -> None:
    for column in range(first, stop):
        for row, slot in enumerate(rows.slot):
            s, found, learn = series[slot, column], findings[column, row], rows.learn[row]
            clear(found)
            is_warming = s.counter.moves.records < WARM_UP
            values: Floats = rows.bounded if is_warming and learn else rows.values
            if math.isnan(values[row, column]):
                continue
            time, step, is_believed = rows.time[row], timing.step[row], timing.is_believed[row]
            at = Moment(time, step, learn, is_believed, timing.has_calendar, scratch)
            _examine_value(s, at, softened(values[row, column], LARGEST_LEARNED), found)
            if is_warming and timing.is_live:
                # It has come later than its key, and has a warm-up of its own.
                clear(found)


@kernel
def relate_columns(r: Relations, rows: Rows, findings: Array) -> None:
    for row, slot in enumerate(rows.slot):
        for column in range(len(findings)):
            found: Any = findings[column, row]
            member: Any = r.in_hand[column]
            member.value, member.cycle = found.level, found.cycle
            member.is_odd = found.oddness > MARGIN
            if rows.learn[row] and not math.isnan(found.changes):
                follow_footing(r, slot, column, found.changes)
        for block in range(r.block.shape[1]):
            column, oddness, implied, reach = relate(r, slot, block, rows.learn[row])
            found = findings[column, row]
            # A value that is plainly off its own forecast is explained by that.
            is_explained = oddness < found.oddness or found.sudden > _KNEE
            if oddness > 1 and not (is_explained or math.isnan(found.level)):
                found.oddness = softened(oddness, _KNEE)
                expect(found, implied, reach)
