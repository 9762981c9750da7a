import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.clock import Clock, clock, tick
from onad_cli.forecasting.counter import Counter, changes_kind, counter, in_own_units, signal_of
from onad_cli.forecasting.level import BASELINES
from onad_cli.forecasting.noise import SIGMA
from onad_cli.forecasting.series import Moment, Series, judge, series
from onad_cli.forecasting.verdict import Totals, Verdicts, bars_of, decide, verdicts
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import softened
from onad_cli.numerics.zones import to_local
from onad_cli.stages.detector import Detection, Detector, DetectorOptions, Out
from onad_cli.stages.fence import LARGEST_LEARNED
from onad_cli.stages.options import TimeZone
from onad_cli.stages.scores import blank
from onad_cli.stages.stage import Mode, Rows

# Past this, oddness grows only as its logarithm: a column that never moved must not drown the rest.
_KNEE = 3.0
# At the bar, p is the default false-alarm rate; it falls as a normal tail does at that point.
_SURPRISE_AT_BAR, _STEEPNESS = -math.log(1e-4), 16.0


class ForecastState(NamedTuple):
    clock: Clock
    counter: Counter
    series: Series
    verdicts: Verdicts
    lowest: Floats


@helper
def _column(
    m: ForecastState, at: Moment, rows: Rows, row: int, out: Out
) -> tuple[float, float, bool]:
    """Its oddness, its size, and whether it came on schedule. NaN if it cannot be judged."""
    slot, column = at.slot, at.column
    moves, last, status = (
        m.counter.moves[slot, column],
        m.counter.last[slot, column],
        m.series.status[slot, column],
    )
    is_warming = rows.learn[row] and moves.records < WARM_UP
    value = softened((rows.bounded if is_warming else rows.values)[row, column], LARGEST_LEARNED)
    out.expected[row, column] = math.nan
    if math.isnan(value):
        return math.nan, math.nan, False
    if at.learn and changes_kind(moves, last, value):
        status.age = 0.0
    signal = signal_of(moves, last, value, at.time, at.step)
    if math.isnan(signal) or not (status.age or at.learn):
        return (0.0, 0.0, False) if status.age else (math.nan, math.nan, False)
    oddness, size, is_scheduled, expected = judge(m.series, at, signal)
    # What has never been negative is not expected to be.
    expected = max(expected, 0.0) if moves.is_counter or m.lowest[slot, column] >= 0 else expected
    out.expected[row, column] = in_own_units(last, expected)
    if at.learn:
        m.lowest[slot, column] = min(m.lowest[slot, column], value)
    return softened(oddness, _KNEE), size, is_scheduled


@kernel
def _run(m: ForecastState, rows: Rows, out: Out, sudden: Floats, evidence: Floats) -> None:
    width = rows.values.shape[1]
    for row in range(len(rows.slot)):
        slot, learn = rows.slot[row], rows.learn[row]
        time, bars = tick(m.clock, slot, rows.time[row], learn), bars_of(m.verdicts, slot, width)
        odd_squares = size_squares = all_squares = 0.0
        is_judged = False
        for column in range(width):
            at = Moment(slot, column, time, m.clock.pace[slot].step, learn)
            oddness, size, is_scheduled = _column(m, at, rows, row, out)
            out.blame[row, column] = 0.0
            if not math.isnan(size):
                is_judged, all_squares = True, all_squares + size**2
            if not (math.isnan(size) or is_scheduled):
                odd_squares, size_squares = odd_squares + oddness**2, size_squares + size**2
                out.blame[row, column] = max(oddness / bars.oddness, size / bars.size) ** 4
        out.score[row] = sudden[row] = evidence[row] = math.nan
        if is_judged:
            totals = Totals(math.sqrt(odd_squares), math.sqrt(size_squares), math.sqrt(all_squares))
            out.score[row], sudden[row], evidence[row] = decide(
                m.verdicts, slot, bars, totals, learn
            )


class Forecast(Detector):
    """How far each column is from its forecast, and whether its errors add up to a change.

    It forecasts from a level, a trend and the best of a daily, weekly, yearly or self-found cycle,
    and takes a column that only rises for a counter. It finds spikes, small shifts that last, more
    noise, stuck values and missing events. An incident is flagged while it lasts and teaches
    nothing; a change that stays is normal after 250 records or three days, and so is what comes on
    a schedule. The score is the deviation's size; p also hears small, steady evidence. It looks at
    each column alone, and needs records in order. It keeps 29 KB for each column.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        timezone: TimeZone = None

    explains = True
    calibrated_share = 0.5

    def prepare(self) -> None:
        self.uses_time, width = bool(self.context.time), self.width
        parts = {
            "clock": clock(),
            "counter": counter(width),
            "series": series(width, self.uses_time),
            "verdicts": verdicts(),
        }
        self.declare(
            ForecastState,
            lowest=floats(width),
            **{name: self.adopt(name, part) for name, part in parts.items()},
        )

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        zone = self.options.timezone or self.context.timezone
        time = to_local(batch.time, zone) if self.uses_time else np.full(len(batch), np.nan)
        out, (sudden, evidence) = blank(*rows.values.shape), np.empty((2, len(batch)))
        _run(self.model, rows._replace(time=time), out, sudden, evidence)
        least_surprise = _SURPRISE_AT_BAR + _STEEPNESS * np.log(evidence + 1e-9)
        # Nor does an incident teach the calibration.
        batch = replace(batch, learn=batch.learn & ~(evidence > 1))
        return Detection(batch, out.score, sudden**2 * _STEEPNESS, out, least_surprise)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        s = self.model.series
        columns, in_use = np.arange(self.width), s.status[slot]["baseline"].astype(int) % BASELINES
        periods = np.c_[s.cycles.cycle[slot]["period"], np.zeros(self.width)]
        level = s.levels.baseline[slot]["level"] + s.levels.shape[slot]
        return self.by_column(
            centre=level[columns, in_use],
            spread=SIGMA * s.noise.scale[slot]["error"],
            cycle=periods[columns, in_use],
        )
