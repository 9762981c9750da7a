import math
from typing import NamedTuple

import numpy as np

from onad_cli.detectors.knn import NeighbourOptions
from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import singles
from onad_cli.numerics.neighbours import distances, nearest
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import Pool, PoolDetector, built_size, lay_out, pool_kernel

# In standard deviations. Without it, repeated records would have an infinite density.
_SMALLEST_REACH = 0.1


class LofState(NamedTuple):
    pool: Pool
    points: Singles
    radius: Singles
    """Each point's distance to its k-th neighbour."""
    reach: Singles
    """Its mean reachability distance, the inverse of its density."""
    lengths: Singles
    best: Singles
    places: Ints
    whole_row: Floats


@helper
def _mean_reach(m: LofState, slot: int, best: Singles, places: Ints, factor: float) -> float:
    total = 0.0
    for rank in range(len(best)):
        total += max(math.sqrt(best[rank] * factor), m.radius[slot, places[rank]])
    return total / len(best) + _SMALLEST_REACH


@helper
def _score(m: LofState, slot: int, values: Floats, beyond: float, out: Out, row: int) -> float:
    size = built_size(m.pool, slot)
    k = min(m.best.shape[1], size // 2)
    best, places = m.best[0, :k], m.places[0, :k]
    factor = distances(m.points[slot], m.pool.z, values, False, m.lengths[:size])
    nearest(m.lengths[:size], best, places)
    density = 0.0
    for place in places:
        density += 1.0 / m.reach[slot, place]
    return _mean_reach(m, slot, best, places, factor) * density / k


@routine
def _build(m: LofState, slot: int, moved: bool) -> None:
    size, points = built_size(m.pool, slot), m.points[slot]
    k = min(m.best.shape[1], size // 2)
    lay_out(m.pool, slot, points)
    for place in range(size):
        for column in range(len(points)):
            m.pool.z[column] = points[column, place]
        distances(points, m.pool.z, m.whole_row, False, m.lengths[:size])
        m.lengths[place] = np.inf
        nearest(m.lengths[:size], m.best[place, :k], m.places[place, :k])
        m.radius[slot, place] = math.sqrt(m.best[place, k - 1])
    for place in range(size):
        m.reach[slot, place] = _mean_reach(m, slot, m.best[place, :k], m.places[place, :k], 1.0)


class Lof(PoolDetector):
    """The local outlier factor (Breunig et al. 2000): how much denser a record's neighbours lie.

    It finds records that stray from a tight cluster while other clusters are loose, which `knn`
    misses. It misses anomalies that form a cluster of their own. The neighbours are those of the
    last `window` records, renewed twice a window; a record costs 3 x window x columns.
    """

    Options = NeighbourOptions
    kernel = pool_kernel(_score, _build)
    evidence_is_square = True

    def prepare(self) -> None:
        window, k = self.options.window, self.options.k
        self.declare_pool(
            LofState,
            builds_per_window=2,
            points=singles(self.width, window),
            radius=singles(window),
            reach=singles(window, fill=1.0),
            lengths=np.zeros(window, np.float32),
            best=self.scratch(window, k, dtype=np.float32),
            places=self.scratch(window, k, dtype=np.int64),
            whole_row=np.zeros(self.width),
        )
