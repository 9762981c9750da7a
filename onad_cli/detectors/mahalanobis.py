import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.precision import invert, multiply
from onad_cli.numerics.vectors import add_scaled, dot, fill, upper_bound
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import (
    CENTRE,
    SCALE,
    Pool,
    PoolDetector,
    PoolOptions,
    in_frame,
    pool_kernel,
    size_of,
)

_SWEEPS_FOR_MISSING = 6
_TRIMMING_STEPS = 2


class MahalanobisState(NamedTuple):
    pool: Pool
    location: Floats
    precision: Floats
    support: float
    regularization: float
    centred: Floats
    pull: Floats
    """The precision matrix times `centred`."""
    rows: Floats
    squares: Floats


@helper
def _square(m: MahalanobisState, slot: int) -> float:
    multiply(m.precision[slot], m.centred, m.pull)
    return dot(m.pull, m.centred)


@helper
def _score(
    m: MahalanobisState, slot: int, values: Floats, beyond: float, out: Out, row: int
) -> float:
    precision, frame, has_gaps = m.precision[slot], m.pool.frame[slot], False
    for column in range(len(values)):
        m.centred[column] = m.pool.z[column] - m.location[slot, column]
        has_gaps |= math.isnan(values[column])
    _square(m, slot)
    # A missing value takes what the others imply for it, and so adds nothing.
    for _ in range(_SWEEPS_FOR_MISSING * has_gaps):
        for column in range(len(values)):
            if math.isnan(values[column]):
                step = -m.pull[column] / precision[column, column]
                m.centred[column] += step
                add_scaled(m.pull, precision[column], step)
    score, worst, most = 0.5 * max(dot(m.pull, m.centred), 0.0), 0, 0.0
    for column in range(len(values)):
        if m.pull[column] ** 2 > most * precision[column, column]:
            worst, most = column, m.pull[column] ** 2 / precision[column, column]
    # The others are judged with the worst put right, or they would share the blame for it.
    fault = m.pull[worst] / precision[worst, worst]
    m.centred[worst] -= fault
    add_scaled(m.pull, precision[worst], -fault)
    for column in range(len(values)):
        residual = m.pull[column] / precision[column, column]
        out.blame[row, column] = most if column == worst else residual * m.pull[column]
        implied = m.centred[column] + m.location[slot, column] - residual
        out.expected[row, column] = frame[CENTRE, column] + frame[SCALE, column] * implied
    return score


@routine
def _estimate(m: MahalanobisState, slot: int, size: int, limit: float) -> None:
    """From the rows whose squared distance is at most `limit`."""
    location, matrix, count = m.location[slot], m.precision[slot], 0
    fill(location, 0.0)
    for place in range(size):
        if m.squares[place] <= limit:
            count += 1
            for column in range(len(location)):
                location[column] += (m.rows[place, column] - location[column]) / count
    # With few rows for each column, the correlations are mostly noise: shrink them.
    shrink = len(location) / (len(location) + 0.5 * count)
    for column in range(len(location)):
        fill(matrix[column], 0.0)
        matrix[column, column] = m.regularization + shrink * shrink
    for place in range(size):
        if m.squares[place] <= limit:
            for column in range(len(location)):
                m.centred[column] = m.rows[place, column] - location[column]
            for column in range(len(location)):
                add_scaled(matrix[column], m.centred, m.centred[column] / count)
    invert(matrix)


@routine
def _build(m: MahalanobisState, slot: int, moved: bool) -> None:
    """Concentration steps (Rousseeuw and Van Driessen 1999), from the rows nearest the centre."""
    size, width = size_of(m.pool, slot), len(m.pull)
    for place in range(size):
        for column in range(width):
            m.rows[place, column] = in_frame(
                m.pool, slot, column, m.pool.sample[slot, place, column]
            )
        m.squares[place] = dot(m.rows[place], m.rows[place])
    for step in range(_TRIMMING_STEPS):
        for place in range(size if step else 0):
            for column in range(width):
                m.centred[column] = m.rows[place, column] - m.location[slot, column]
            m.squares[place] = _square(m, slot)
        _estimate(m, slot, size, upper_bound(m.squares[:size], m.support))


class Mahalanobis(PoolDetector):
    """Half the squared distance from the centre, in the metric of the columns' covariance.

    It finds a broken relation between columns, and expects of each field what the others imply.
    The covariance is that of the closest `support` share of the last `window` records, so
    anomalies among them do not bend it, and it is regularised for collinear columns. It fails on
    data with several clusters. A record costs the square of the columns.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        support: Annotated[float, doc("The share of records to trust.", ge=0.5, le=1)] = 0.9
        regularization: Annotated[
            float, doc("Added to each variance, where that of a column is 1.", ge=1e-6, le=1e6)
        ] = 1e-3

    kernel = pool_kernel(_score, _build)

    def prepare(self) -> None:
        self.declare_pool(
            MahalanobisState,
            location=floats(self.width),
            precision=floats(self.width, self.width),
            support=self.options.support,
            regularization=self.options.regularization,
            centred=np.zeros(self.width),
            pull=np.zeros(self.width),
            rows=self.scratch(self.options.window, self.width),
            squares=np.zeros(self.options.window),
        )
