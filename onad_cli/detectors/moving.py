import math
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np

from onad_cli.config.values import doc
from onad_cli.detectors.gaussian import Memory
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.keyed import counts, floats
from onad_cli.numerics.moments import deviation, learn_moments, moment_arrays, offset, softened
from onad_cli.numerics.ordered import held, insert, ordered_arrays, quantile
from onad_cli.stages.detector import Detector, DetectorOptions, Out
from onad_cli.stages.stage import Rows

Statistic = Literal["mean", "median", "variance", "skewness", "kurtosis", "correlation"]
_MEAN, _MEDIAN, _VARIANCE, _SKEWNESS, _KURTOSIS, _CORRELATION = range(6)
_FEWEST = 4


class MovingState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    """The history of the statistic, for each column or pair."""
    recent: Floats
    rows_seen: Ints
    ordered: Floats
    ring: Floats
    seen: Ints
    draws: Ints
    first: Ints
    second: Ints
    """The two columns of each pair, or the one column twice."""
    statistic: int
    memory: float
    found: Floats


@routine
def _measure(m: MovingState, slot: int, index: int, size: int) -> None:
    xs, ys = m.recent[slot, m.first[index], :size], m.recent[slot, m.second[index], :size]
    count = x0 = y0 = x_mean = y_mean = 0.0
    for at in range(size):
        if not math.isnan(xs[at] + ys[at]):
            x0, y0 = (x0, y0) if count else (xs[at], ys[at])
            count, x_mean, y_mean = count + 1, x_mean + (xs[at] - x0), y_mean + (ys[at] - y0)
    x_mean, y_mean = x0 + x_mean / count, y0 + y_mean / count
    xx = yy = xy = third = fourth = 0.0
    for at in range(size):
        if not math.isnan(xs[at] + ys[at]):
            x, y = offset(xs[at], x_mean), offset(ys[at], y_mean)
            xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
            third, fourth = third + x * x * x, fourth + (x * x) * (x * x)
    value = x_mean
    if m.statistic == _MEDIAN:
        value = quantile(held(m, slot, index), 0.5)
    elif m.statistic == _VARIANCE:
        value = math.sqrt(xx / (count - 1))
    elif m.statistic > _VARIANCE:
        shapes = (third * math.sqrt(count / xx), fourth * count / xx, xy * math.sqrt(xx / yy))
        value = shapes[m.statistic - _SKEWNESS] / xx if xx > 0 and yy > 0 else 0.0
    m.found[0, index] = value if count >= _FEWEST else math.nan


@helper
def _put(m: MovingState, slot: int, values: Floats, place: int) -> None:
    for column in range(len(values)):
        m.recent[slot, column, place] = softened(values[column], 1e50)
    for index in range(len(m.first)):
        _measure(m, slot, index, min(m.rows_seen[slot], m.recent.shape[2]))


@kernel
def _run(m: MovingState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot, values, bounded = rows.slot[row], rows.values[row], rows.bounded[row]
        place, is_clipped = m.rows_seen[slot] % m.recent.shape[2], False
        m.rows_seen[slot] += 1
        for column in range(len(values)):
            is_clipped |= abs(values[column] - bounded[column]) > 0
            out.blame[row, column], out.expected[row, column] = 0.0, math.nan
            if m.statistic == _MEDIAN and not math.isnan(bounded[column]):
                insert(m, slot, column, bounded[column], math.inf)
        _put(m, slot, values, place)
        total, present = 0.0, False
        for index in range(len(m.first)):
            first, second, mean = m.first[index], m.second[index], m.mean[slot, index]
            if m.count[slot, index] > 1 and not math.isnan(m.found[0, index] + values[first]):
                spread = deviation(m.variance[slot, index], mean)
                square = softened(offset(m.found[0, index], mean) / spread, 1e50) ** 2
                out.blame[row, first] += square
                out.blame[row, second] += square
                total, present = total + square, True
        out.score[row] = 0.5 * total if present else math.nan
        # A spike counts in full for its own record only.
        if is_clipped:
            _put(m, slot, bounded, place)
        if rows.learn[row]:
            learn_moments(m, slot, m.found, 0, math.inf if rows.fitting else m.memory)


class Moving(Detector):
    """How far a statistic of the last `window` records has moved from its own history.

    It finds changes that no single record shows: a small shift, more noise, a new shape, or two
    columns that stop moving together. It answers late by part of a window, and only the mean and
    the variance react to one spike. A record costs window x columns, or x pairs of them.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        statistic: Annotated[Statistic, doc("What to watch; correlation is by pair.")] = "mean"
        window: Annotated[int, doc("How many records.", ge=_FEWEST, le=100_000)] = 10
        memory: Memory = 10_000

    explains = always_fenced = True
    is_traceable = False
    kernel = _run

    def prepare(self) -> None:
        statistic, window = get_args(Statistic).index(self.options.statistic), self.options.window
        first = second = np.arange(self.width)
        if statistic == _CORRELATION:
            if not 2 <= self.width <= 200:
                raise self.error(f"correlation takes 2 to 200 columns, not {self.width}")
            first, second = np.triu_indices(self.width, 1)
        self.memory = self.options.memory
        self.declare(
            MovingState,
            **moment_arrays(len(first)),
            **ordered_arrays(self.width, window * (statistic == _MEDIAN), history=True),
            recent=floats(self.width, window, history=True),
            rows_seen=counts(history=True),
            first=first.copy(),
            second=second.copy(),
            statistic=statistic,
            memory=float(self.memory),
            found=np.zeros((1, len(first))),
        )
