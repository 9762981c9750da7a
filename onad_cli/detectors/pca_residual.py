import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.hashing import uniform
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import amounts, floats
from onad_cli.numerics.subspace import orthonormalise
from onad_cli.numerics.vectors import add_scaled, copy, dot, fill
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

_ITERATIONS = 4
_ROUNDS_FOR_MISSING = 6
_SMALLEST_VARIANCE = 1e-3
_MOST_BY_DEFAULT = 10


class PcaResidualState(NamedTuple):
    pool: Pool
    components: Floats
    strengths: Floats
    residual_variance: Floats
    rows: Floats
    next_components: Floats
    centred: Floats
    residual: Floats


@helper
def _decompose(m: PcaResidualState, slot: int, centred: Floats) -> float:
    """Fill `residual`, and return Hotelling's T squared."""
    copy(centred, m.residual)
    total = 0.0
    for index in range(m.components.shape[1]):
        along = dot(m.components[slot, index], centred)
        add_scaled(m.residual, m.components[slot, index], -along)
        total += along * along / (m.strengths[slot, index] + _SMALLEST_VARIANCE)
    return total


@helper
def _score(
    m: PcaResidualState, slot: int, values: Floats, beyond: float, out: Out, row: int
) -> float:
    frame, has_gaps, within, outside = m.pool.frame[slot], False, 0.0, 0.0
    for column in range(len(values)):
        m.centred[column] = m.pool.z[column]
        has_gaps |= math.isnan(values[column])
    # A missing value takes what the components imply for it.
    for _ in range(1 + _ROUNDS_FOR_MISSING * has_gaps):
        within = _decompose(m, slot, m.centred)
        for column in range(len(values) if has_gaps else 0):
            if math.isnan(values[column]):
                m.centred[column] -= m.residual[column]
                m.residual[column] = 0.0
    for column in range(len(values)):
        outside += m.residual[column] ** 2 / m.residual_variance[slot, column]
    for column in range(len(values) if outside > within else 0):
        # The part of a column that lies off the components; a fault in it shows only that much.
        off = 1.0
        for index in range(m.components.shape[1]):
            off -= m.components[slot, index, column] ** 2
        fault = m.residual[column] / max(off, 1e-3)
        out.blame[row, column] = fault * m.residual[column]
        implied = m.centred[column] - fault
        out.expected[row, column] = frame[CENTRE, column] + frame[SCALE, column] * implied
    return 0.5 * (within + outside)


@routine
def _build(m: PcaResidualState, slot: int, moved: bool) -> None:
    """Subspace iteration, from the components so far."""
    size = size_of(m.pool, slot)
    components = m.components[slot]
    count, width = m.next_components.shape
    for place in range(size):
        for column in range(width):
            m.rows[place, column] = in_frame(
                m.pool, slot, column, m.pool.sample[slot, place, column]
            )
    for index in range(count):
        for column in range(width):
            components[index, column] += 1e-3 * (uniform(m.pool.draws, slot) - 0.5)
    for _ in range(_ITERATIONS):
        for index in range(count):
            target = m.next_components[index]
            fill(target, 0.0)
            for place in range(size):
                add_scaled(target, m.rows[place], dot(components[index], m.rows[place]) / size)
            copy(target, components[index])
            m.strengths[slot, index] = orthonormalise(components, index)
    variance = m.residual_variance[slot]
    # Residuals of the very rows that made the components are too small, the more so the fewer.
    fill(variance, _SMALLEST_VARIANCE + (count / size) ** 2)
    for place in range(size):
        _decompose(m, slot, m.rows[place])
        for column in range(width):
            variance[column] += m.residual[column] ** 2 * size / max(size - count - 1, 1) ** 2


class PcaResidual(PoolDetector):
    """Distance within the leading principal components (T squared) plus distance from them (Q).

    It suits many correlated channels, and finds the one that stops following the rest (Jackson
    and Mudholkar 1979). Each column's residual is weighed by its own variance. It fails when the
    relations are not linear. The components are those of the last `window` records, renewed twice
    a window. A record costs columns x n_components.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_components: Annotated[
            Annotated[int, doc("", ge=1, le=1000)] | None,
            doc("Default: a third of the columns, and at most 10."),
        ] = None

    kernel = pool_kernel(_score, _build)

    def prepare(self) -> None:
        count = self.options.n_components or min(math.ceil(self.width / 3), _MOST_BY_DEFAULT)
        if count > self.width:
            raise self.error(f"n_components is {count}, with {self.width} columns")
        self.declare_pool(
            PcaResidualState,
            builds_per_window=2,
            components=floats(count, self.width),
            strengths=amounts(count),
            residual_variance=amounts(self.width, fill=1.0),
            rows=self.scratch(self.options.window, self.width),
            next_components=np.zeros((count, self.width)),
            centred=np.zeros(self.width),
            residual=np.zeros(self.width),
        )
