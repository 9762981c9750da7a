from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.forecasting.clock import clock
from onad_cli.forecasting.finding import FINDING
from onad_cli.forecasting.level import BASELINES
from onad_cli.forecasting.noise import SIGMA
from onad_cli.forecasting.record import Timing, examine_columns, keep_time, relate_columns
from onad_cli.forecasting.relations import relations
from onad_cli.forecasting.search import CELLS
from onad_cli.forecasting.series import SERIES
from onad_cli.forecasting.verdict import VERDICTS, Verdict, decide
from onad_cli.forecasting.wording import in_words
from onad_cli.numerics import lanes
from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.numerics.keyed import Places
from onad_cli.numerics.packed import Packed
from onad_cli.stages.bars import BELOW_THE_BAR, STEEPNESS, surprise_of
from onad_cli.stages.detector import Detection, Detector, DetectorOptions, Out
from onad_cli.stages.options import TimeZone
from onad_cli.stages.stage import Mode, Rows

# Its rank alone takes a record close to the threshold only from two thirds of a bar on.
_BY_RANK = 1.5
# About a millisecond of work.
_CELLS_A_JOB = 3000
# Several, so that a thread which shares its core with the reader holds up no other.
_JOBS_A_THREAD = 4
# A stretch's findings stay in the processor's cache, and a column's state is not fetched too often.
_CELLS_A_STRETCH, _FEWEST_ROWS = 32_000, 1000
_BAND = ("expected", "low", "high")
ByRow = TypeVar("ByRow", Rows, Timing, Verdict)


def _within(arrays: ByRow, rows: slice) -> ByRow:
    parts: list[Any] = [each[rows] if isinstance(each, np.ndarray) else each for each in arrays]
    return type(arrays)(*parts)


class Forecast(Detector):
    """How far each column is from its forecast, and whether its errors add up to a change.

    It forecasts from a level, a trend and the best of a daily, weekly, yearly or self-found cycle,
    and takes a column that only rises for a counter. It finds spikes, small shifts that last,
    changes in noise, stuck values, missing events, and a column that stops following the others.
    An incident is flagged while it lasts and teaches nothing; a change that stays is normal after
    500 records or three days, and so is what comes on a schedule. The score is the deviation's
    size; p also hears small, steady evidence. Records must be in order. It keeps 32 KB a column.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        timezone: TimeZone = None

    explains = knows_rare_values = separable = warms_up_columns = True
    calibrated_share = 0.8

    def prepare(self) -> None:
        self.uses_time = bool(self.context.time)
        self._clock = self.adopt("clock", clock())
        self._series = self.adopt("series", Packed(self.width, SERIES))
        self._relations = self.adopt("relations", relations(self.width))
        self._verdicts = self.adopt("verdicts", Packed(1, VERDICTS))

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        time = self.local_times(batch, self.options.timezone)
        rows = rows._replace(time=time.copy(), learn=rows.learn.copy())
        by_row = np.empty_like(rows.time), np.empty_like(rows.learn)
        timing = Timing(*by_row, not mode.training, self.uses_time)
        keep_time(self._clock.model, rows, timing)
        score, at_once, evidence = np.empty((3, len(batch)))
        verdict = Verdict(score, at_once, evidence, np.empty(rows.values.shape))
        expected, low, high = self._judge(rows, timing, verdict)
        # Nor does an incident teach the calibration, which only grades what is below the bars.
        batch = replace(batch, learn=batch.learn & ~(evidence > 1))
        return Detection(
            batch,
            score,
            np.minimum(at_once, 1.0) ** 2 * STEEPNESS,
            Out(score, verdict.blame, expected.T),
            surprise_of(evidence),
            np.minimum(_BY_RANK * evidence, 1.0) * BELOW_THE_BAR,
            (low.T, high.T),
        )

    def _judge(self, rows: Rows, timing: Timing, verdict: Verdict) -> Floats:
        """Fill in the verdict, and return the band. Columns are examined side by side, but their
        findings must be weighed on one thread: it works a stretch of rows behind the others."""
        band = np.empty((len(_BAND), *rows.values.T.shape))
        series, tied, verdicts = self._series.model, self._relations.model, self._verdicts.model

        def weigh(stretch: slice, own: Rows, findings: Array) -> None:
            if self.width > 1:
                relate_columns(tied, own, findings)
            decide(verdicts, own.slot, own.learn, findings, _within(verdict, stretch))
            for place, name in enumerate(_BAND):
                band[place, :, stretch] = findings[name]

        behind: list[Callable[[], None]] = []
        length = max(_CELLS_A_STRETCH // self.width, _FEWEST_ROWS)
        for first in range(0, len(rows.slot) or 1, length):
            stretch = slice(first, first + length)
            own = _within(rows, stretch)
            findings = np.empty(own.values.T.shape, FINDING)
            examine = partial(examine_columns, series, own, _within(timing, stretch))
            count = min(_JOBS_A_THREAD * lanes.COUNT, self.width, 1 + findings.size // _CELLS_A_JOB)
            edges = pairwise(self.width * job // count for job in range(count + 1))
            lanes.run(
                behind + [partial(examine, *edge, np.empty(CELLS), findings) for edge in edges]
            )
            behind = [partial(weigh, stretch, own, findings)]
        lanes.run(behind)
        return band

    def believe_counters(self, slots: Ints) -> None:
        self._series.model["counter"]["moves"]["is_declared"][slots] = 1.0

    def inherit(self, old: Self, places: Places) -> None:
        """The columns' relations start again."""
        self._verdicts.copy_from(old._verdicts)
        self._clock.copy_from(old._clock)
        self._series.copy_from(old._series, places)

    def describe(self, slot: int) -> dict[str, str]:
        step, series = float(self._clock.model.pace[slot]["step"]), self._series.model[slot]
        pairs = zip(self.taken, series, strict=True)
        return {column.name: in_words(own, step, self.uses_time) for column, own in pairs}

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        s = self._series.model[slot]
        places, in_use = np.arange(self.width), s["status"]["baseline"].astype(int) % BASELINES
        periods = np.c_[s["cycles"]["cycle"]["period"], np.zeros(self.width)]
        level = s["levels"]["baseline"]["level"] + s["levels"]["shape"]
        return self.by_column(
            centre=level[places, in_use],
            spread=SIGMA * s["noise"]["scale"]["error"],
            cycle=periods[places, in_use],
        )
