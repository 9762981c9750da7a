import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import field

from onad_cli.config.values import Span, doc
from onad_cli.core.batch import Batch
from onad_cli.numerics.arrays import Flags, Floats
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import amounts, floats
from onad_cli.numerics.moments import deviation, offset, softened
from onad_cli.numerics.seasons import Seasons, bin_of, closer, learn_season, seasons, usual
from onad_cli.numerics.zones import DAY
from onad_cli.stages.detector import Detector, DetectorOptions, Out
from onad_cli.stages.options import TimeZone
from onad_cli.stages.stage import Mode, Rows

_LEVEL_RATE, _SHIFT_RATE, _BIN_RATE = 0.1, 0.02, 0.1
_VARIANCE_MEMORY = 2000.0
_LEVEL, _SHIFT, _VARIANCE, _COUNT = range(4)


class SeasonalState(NamedTuple):
    seasons: Seasons
    bin_variance: Floats
    running: Floats
    """For each column: its recent level, its recent shift from the pattern, and the errors'."""


@kernel
def _run(m: SeasonalState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot, visit = rows.slot[row], np.floor(rows.time[row] / m.seasons.bin_seconds)
        today, total, present = bin_of(visit, m.bin_variance.shape[2]), 0.0, False
        for column in range(rows.values.shape[1]):
            value, running = rows.values[row, column], m.running[slot, column]
            out.blame[row, column], out.expected[row, column] = 0.0, math.nan
            bounded, is_scored = rows.bounded[row, column], not math.isnan(value)
            if math.isnan(bounded) or math.isnan(visit):
                continue
            value = value if is_scored else bounded
            level = running[_LEVEL] if running[_COUNT] else bounded
            pattern, days = usual(m.seasons, slot, column, visit, value)
            expected = closer(value, pattern + running[_SHIFT], pattern)
            expected = expected if days > 2 else closer(value, expected, level)
            variance = max(running[_VARIANCE], m.bin_variance[slot, column, today])
            if running[_COUNT] > 2 and is_scored:
                z = offset(value, expected) / deviation(variance, expected)
                out.blame[row, column], out.expected[row, column] = softened(z, 1e50) ** 2, expected
                total, present = total + out.blame[row, column], True
            if not rows.learn[row]:
                continue
            believed = closer(expected, value, bounded)
            square = min(offset(believed, expected) ** 2, 1e200)
            running[_COUNT] += 1
            rate = 1.0 / min(running[_COUNT], _VARIANCE_MEMORY)
            running[_LEVEL] = level + max(_LEVEL_RATE, rate) * offset(bounded, level)
            running[_VARIANCE] += rate * (square - running[_VARIANCE])
            if days:
                # Only an error of ordinary size widens a bin: an incident must not deafen its hour.
                step = min(square, 4 * variance) - m.bin_variance[slot, column, today]
                m.bin_variance[slot, column, today] += _BIN_RATE * step
                shift = closer(0.0, offset(value, pattern), offset(bounded, pattern))
                running[_SHIFT] += _SHIFT_RATE * (shift - running[_SHIFT])
            learn_season(m.seasons, slot, column, visit, value, bounded)
        out.score[row] = 0.5 * total if present else math.nan


class Seasonal(Detector):
    """How far each column is from what it usually is at this time of day, or of the week.

    The pattern is the median of the last 7 days at that local time, or of the last 3 weeks if that
    is closer; gaps and clock changes do not disturb it. It needs a day to know a daily
    peak and a week to know a weekend, and flags the first of each; until then it goes by the recent
    level. It fails on cycles of other lengths, and on holidays. It keeps 12 KB for each column.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        timezone: TimeZone = None
        resolution: Annotated[Span, doc("The step of the pattern, from 1m to 1d.")] = field(
            default_factory=lambda: Span(15, "m")
        )
        weekly: Annotated[bool, doc("Also learn a weekly pattern.")] = True

        def __post_init__(self) -> None:
            seconds = self.resolution.seconds or 0
            if not 60 <= seconds <= DAY or DAY % seconds:
                raise ValueError("resolution must be a time from 1m to 1d that divides a day")

    explains = True
    kernel = _run
    separable = True

    def prepare(self) -> None:
        self.require_time()
        seconds = float(self.options.resolution.seconds)
        self.declare(
            SeasonalState,
            seasons=self.adopt("seasons", seasons(self.width, seconds, self.options.weekly)),
            bin_variance=amounts(self.width, int(DAY // seconds)),
            running=floats(self.width, 4),
        )

    def rows(self, batch: Batch, learn: Flags, mode: Mode, learn_first: bool = False) -> Rows:
        local = self.local_times(batch, self.options.timezone)
        return super().rows(batch, learn, mode)._replace(time=local)
