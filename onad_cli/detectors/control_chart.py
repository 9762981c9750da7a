import math
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from onad_cli.config.values import doc
from onad_cli.detectors.gaussian import Memory
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Places, amounts, floats
from onad_cli.numerics.moments import deviation, learn_moments, moment_arrays, offset, softened
from onad_cli.stages.detector import Detector, DetectorOptions, Out
from onad_cli.stages.stage import Rows

_VALUE, _SMOOTHED, _STEP = range(3)
_MOST_PERSISTENCE = 0.9999
_PEAK_DECAY, _RECOVERED = 0.99, 0.25


class ControlChartState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    """For each column in turn: of its _VALUE, its _SMOOTHED value and its _STEP."""
    level: Floats
    last: Floats
    peak: Floats
    alpha: float
    memory: float
    signals: Floats


@kernel
def _run(m: ControlChartState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot, highest, lasting = rows.slot[row], math.nan, 0.0
        for column in range(rows.values.shape[1]):
            value, bounded, at = rows.values[row, column], rows.bounded[row, column], 3 * column
            mean, variance, level = m.mean[slot, at], m.variance[slot, at:], m.level[slot, column]
            if math.isnan(level):
                level = mean if m.count[slot, at] else bounded
            alpha = max(m.alpha, 1.0 / (m.count[slot, at] + 1))
            smoothed, z = level + alpha * offset(bounded, level), 0.0
            if m.count[slot, at] > 2 and not math.isnan(value):
                persistence = (
                    1.0 - 0.5 * variance[_STEP] / variance[_VALUE] if variance[_VALUE] else 0.0
                )
                persistence = min(max(persistence, 0.0), _MOST_PERSISTENCE)
                # How much less a mean is worth when its values follow one another.
                wander = (1.0 + persistence) / (1.0 - persistence)
                spread = deviation(variance[_SMOOTHED] * wander, mean)
                z = softened(abs(offset(level + alpha * offset(value, level), mean)) / spread, 1e50)
                highest = z if not highest > z else highest
                lasting = max(lasting, min(abs(offset(smoothed, mean)) / spread, z))
            out.blame[row, column], out.expected[row, column] = z * z, mean
            m.signals[0, at + _VALUE], m.signals[0, at + _SMOOTHED] = bounded, smoothed
            m.signals[0, at + _STEP] = offset(bounded, m.last[slot, column])
            if not math.isnan(bounded):
                m.level[slot, column], m.last[slot, column] = smoothed, bounded
        # Most of the way back from a large excursion is recovery, not a fault.
        peak = m.peak[slot] = max(m.peak[slot] * _PEAK_DECAY, lasting)
        out.score[row] = highest * min(highest / (_RECOVERED * peak), 1.0) if peak else highest
        if rows.learn[row]:
            learn_moments(m, slot, m.signals, 0, math.inf if rows.fitting else m.memory)


class ControlChart(Detector):
    """The largest z-score of any column's smoothed value: an EWMA chart (Roberts 1959).

    It finds small shifts that last, in noisy sensors, and keeps flagging while they do. A column
    that wanders, as temperatures do, gets wider limits, by its autocorrelation. It answers a few
    records late, and misses broken relations and cycles. Time and memory are linear in the columns.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        alpha: Annotated[float, doc("The weight of each new value.", gt=0, le=1)] = 0.15
        memory: Memory = 10_000

    explains = always_fenced = evidence_is_square = True
    kernel = _run
    separable = True

    def prepare(self) -> None:
        self.memory, recent = self.options.memory, floats(self.width, fill=math.nan, history=True)
        self.declare(
            ControlChartState,
            **moment_arrays(3 * self.width),
            level=recent,
            last=recent,
            peak=amounts(history=True),
            alpha=self.options.alpha,
            memory=float(self.memory),
            signals=np.zeros((1, 3 * self.width)),
        )

    def inherit(self, old: Self, places: Places) -> None:
        super().inherit(old, places)
        ours, theirs = ([3 * at + k for at in each for k in range(3)] for each in places[:2])
        for name in ("count", "mean", "variance"):
            self.arrays[name][...] = 0.0
            self.arrays[name][:, ours] = old.arrays[name][: len(self.arrays[name]), theirs]

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        mean, variance = self.model.mean[slot, _VALUE::3], self.model.variance[slot, _VALUE::3]
        return self.by_column(mean=mean, spread=np.sqrt(variance))
