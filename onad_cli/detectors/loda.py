import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.hashing import seeded_choices, seeded_normal
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import singles
from onad_cli.numerics.vectors import add_scaled, fill
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import Pool, PoolDetector, PoolOptions, lay_out, pool_kernel, size_of

_BEYOND = 0.3
_EMPTY_BIN = 0.5


class LodaState(NamedTuple):
    pool: Pool
    edges: Singles
    """For each projection: where its bins start, and how many there are to a unit."""
    surprise: Singles
    """For each bin, and one more on each side for what falls outside."""
    columns: Ints
    weights: Singles
    projected: Singles


@helper
def _bin(m: LodaState, slot: int, projection: int, value: float) -> int:
    place = (value - m.edges[slot, projection, 0]) * m.edges[slot, projection, 1] + 1.0
    return int(min(place, m.surprise.shape[2] - 1.0)) if place > 0 else 0


@helper
def _score(m: LodaState, slot: int, values: Floats, beyond: float, out: Out, row: int) -> float:
    total = 0.0
    for projection in range(len(m.columns)):
        value = np.float32(0)
        for term in range(m.columns.shape[1]):
            value += m.weights[projection, term] * m.pool.z[m.columns[projection, term]]
        total += m.surprise[slot, projection, _bin(m, slot, projection, float(value))]
    return total / len(m.columns) + _BEYOND * beyond


@routine
def _build(m: LodaState, slot: int, moved: bool) -> None:
    projected, bins = m.projected[: size_of(m.pool, slot)], m.surprise.shape[2] - 2
    lay_out(m.pool, slot, m.pool.points)
    for projection in range(len(m.columns)):
        fill(projected, 0.0)
        for term in range(m.columns.shape[1]):
            source = m.pool.points[m.columns[projection, term]]
            add_scaled(projected, source, m.weights[projection, term])
        low = high = projected[0]
        for value in projected:
            low, high = min(low, value), max(high, value)
        margin = 0.01 * (high - low) + 1e-3
        m.edges[slot, projection, 0] = low - margin
        m.edges[slot, projection, 1] = bins / (high - low + 2 * margin)
        counts = m.surprise[slot, projection]
        fill(counts, _EMPTY_BIN)
        for value in projected:
            counts[_bin(m, slot, projection, value)] += 1
        for place in range(len(counts)):
            counts[place] = math.log(len(projected) / counts[place])


class Loda(PoolDetector):
    """The mean negative log frequency in histograms of sparse random projections (Pevny 2016).

    It is cheap with many columns, and sees oblique structure. Its bins are coarse, so it misses
    anomalies close to normal records. The histograms are those of the last `window` records,
    renewed once a window. A record costs n_projections x the square root of the columns.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_projections: Annotated[int, doc("How many projections.", ge=1, le=10_000)] = 100
        n_bins: Annotated[int, doc("Bins in each histogram.", ge=2, le=10_000)] = 10

    kernel = pool_kernel(_score, _build)

    def prepare(self) -> None:
        count, seed = self.options.n_projections, self.options.seed
        terms = math.ceil(math.sqrt(self.width))
        self.declare_pool(
            LodaState,
            edges=singles(count, 2),
            surprise=singles(count, self.options.n_bins + 2),
            columns=seeded_choices(seed, count, terms, self.width),
            weights=seeded_normal(seed + 1, count, terms).astype(np.float32),
            projected=np.zeros(self.options.window, np.float32),
        )
