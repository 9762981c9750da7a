"""A record's columns, each by itself and then against the others."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.clock import Clock, clock, tick
from onad_cli.forecasting.column import examine
from onad_cli.forecasting.counter import Counter, changes_kind, counter, in_own_units, signal_of
from onad_cli.forecasting.relations import Relations, follow_footing, relate, relations
from onad_cli.forecasting.repertoire import learn_kind, possible
from onad_cli.forecasting.series import MARGIN, Moment, Series, series
from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import Keyed
from onad_cli.numerics.moments import softened
from onad_cli.stages.fence import LARGEST_LEARNED
from onad_cli.stages.stage import Rows

# Past this, oddness grows only as its logarithm: a column that never moved must not drown the rest.
_KNEE = 3.0
# A lead of this many votes does not come about among values that seldom repeat.
_SURE_VOTES = 10
_MEASURES = ("score", "oddness", "sudden", "lasting", "caution")
FINDING = np.dtype([(name, float) for name in (*_MEASURES, "expected", "low", "high")])
"""Of one value. The score is NaN if there is none. The next three are 0 if it has an excuse."""


class Columns(NamedTuple):
    clock: Clock
    counter: Counter
    series: Series
    relations: Relations


def columns(width: int, has_time: bool) -> Keyed:
    part = Keyed()
    parts = {
        "clock": clock(),
        "counter": counter(width),
        "series": series(width, has_time),
        "relations": relations(width),
    }
    part.declare(Columns, **{name: part.adopt(name, each) for name, each in parts.items()})
    return part


@helper
def _expect(m: Columns, slot: int, column: int, signal: float, reach: float, found: Any) -> None:
    has_been, last = m.series.repertoire.has_been[slot, column], m.counter.last[slot, column]
    least = 0.0 if m.counter.moves[slot, column].is_counter else -math.inf
    found.expected = possible(has_been, in_own_units(last, max(signal, least)))
    found.low = possible(has_been, in_own_units(last, max(signal - reach, least)))
    found.high = possible(has_been, in_own_units(last, max(signal + reach, least)))


@helper
def _examine_value(m: Columns, at: Moment, value: float, found: Any) -> None:
    slot, column, s = at.slot, at.column, m.series
    moves, last = m.counter.moves[slot, column], m.counter.last[slot, column]
    status = s.status[slot, column]
    if at.learn:
        learn_kind(s.repertoire.has_been[slot, column], value)
        if changes_kind(moves, last, value):
            status.age = 0.0
    signal = signal_of(moves, last, value, at.time, at.step)
    if math.isnan(signal) or not (status.age or at.learn):
        found.score = 0.0 if status.age else math.nan
        return
    oddness, size, found.caution, is_excused, expected, reach, shape = examine(s, at, signal)
    found.score = size.score
    _expect(m, slot, column, expected, reach, found)
    has_been = s.repertoire.has_been[slot, column]
    if has_been.votes > _SURE_VOTES and found.low <= has_been.mostly <= found.high:
        # Among codes, the mean is none of them.
        found.expected = has_been.mostly
    if not is_excused:
        found.oddness, found.sudden, found.lasting = (
            softened(oddness, _KNEE),
            size.sudden,
            size.lasting,
        )
        member: Any = m.relations.in_hand[column]
        member.value, member.cycle, member.is_odd = signal - shape, shape, oddness > MARGIN
    if at.learn and len(m.relations.centred):
        follow_footing(m.relations, slot, column, status.changes)


@kernel
def examine_records(m: Columns, rows: Rows, findings: Array) -> None:
    for row in range(len(rows.slot)):
        slot, learn = rows.slot[row], rows.learn[row]
        time = tick(m.clock, slot, rows.time[row], learn)
        for column in range(findings.shape[1]):
            found: Any = findings[row, column]
            found.oddness = found.sudden = found.lasting = 0.0
            found.caution = 1.0
            found.score = found.expected = found.low = found.high = math.nan
            m.relations.in_hand[column].value = math.nan
            is_warming = learn and m.counter.moves[slot, column].records < WARM_UP
            values: Floats = rows.bounded if is_warming else rows.values
            if not math.isnan(values[row, column]):
                at = Moment(slot, column, time, m.clock.pace[slot].step, learn)
                _examine_value(m, at, softened(values[row, column], LARGEST_LEARNED), found)
        for block in range(m.relations.block.shape[1]):
            column, oddness, implied, reach = relate(m.relations, slot, block, learn)
            found = findings[row, column]
            # A value that is plainly off its own forecast is explained by that.
            if oddness > 1 and not (oddness < found.oddness or found.sudden > _KNEE):
                found.oddness = softened(oddness, _KNEE)
                _expect(m, slot, column, implied, reach, found)
