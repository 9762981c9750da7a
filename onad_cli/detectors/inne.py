import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import singles
from onad_cli.numerics.neighbours import distances
from onad_cli.numerics.vectors import fill
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import (
    Pool,
    PoolDetector,
    PoolOptions,
    draw_places,
    lay_out,
    pool_kernel,
    size_of,
)

_BEYOND = 0.1
_SMALLEST_SQUARE = 1e-6


class InneState(NamedTuple):
    pool: Pool
    centres: Singles
    """A row for each column; within it, the first centre of every set, then the second..."""
    radii: Singles
    """Squared, by centre and set; negative for a centre that is not in use."""
    isolation: Singles
    lengths: Singles
    smallest: Singles
    scores: Singles
    order: Ints
    neighbour: Ints


@helper
def _score(m: InneState, slot: int, values: Floats, beyond: float, out: Out, row: int) -> float:
    sets = len(m.scores)
    distances(m.centres[slot], m.pool.z, values, False, m.lengths)
    fill(m.smallest, np.inf)
    fill(m.scores, 1.0)
    for centre in range(m.radii.shape[1]):
        radii, lengths = m.radii[slot, centre], m.lengths[centre * sets :]
        for each in range(sets):
            covers = (lengths[each] <= radii[each]) & (radii[each] < m.smallest[each])
            m.smallest[each] = radii[each] if covers else m.smallest[each]
            m.scores[each] = m.isolation[slot, centre, each] if covers else m.scores[each]
    total = 0.0
    for score in m.scores:
        total += score
    return total / sets + _BEYOND * beyond


@routine
def _build(m: InneState, slot: int, moved: bool) -> None:
    points, radii, sets = m.pool.points, m.radii[slot], len(m.scores)
    count = min(len(radii), size_of(m.pool, slot))
    lay_out(m.pool, slot, points)
    for each in range(sets):
        draw_places(m.pool, slot, m.order, count)
        for centre in range(len(radii)):
            radii[centre, each] = np.inf if centre < count else -1.0
        for centre in range(count):
            for column in range(len(points)):
                m.centres[slot, column, centre * sets + each] = points[column, m.order[centre]]
            for other in range(centre):
                square = _SMALLEST_SQUARE
                for column in range(len(points)):
                    square += (
                        points[column, m.order[centre]] - points[column, m.order[other]]
                    ) ** 2
                if square < radii[centre, each]:
                    radii[centre, each], m.neighbour[centre] = square, other
                if square < radii[other, each]:
                    radii[other, each], m.neighbour[other] = square, centre
        for centre in range(count):
            ratio = radii[m.neighbour[centre], each] / radii[centre, each]
            m.isolation[slot, centre, each] = 1.0 - math.sqrt(ratio)


class Inne(PoolDetector):
    """Isolation by nearest-neighbour ensembles (Bandaragoda et al. 2018).

    Each small set of records has a ball around each, reaching to its nearest neighbour. A record
    outside all balls, or only in an unusually large one, is isolated. It finds local and oblique
    anomalies that trees miss; with sets this small it blurs fine structure. The sets are drawn
    again each `window`. A record costs n_estimators x sample_size x columns.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_estimators: Annotated[int, doc("How many sets.", ge=1, le=10_000)] = 100
        sample_size: Annotated[int, doc("Records in each.", ge=2, le=1024)] = 8

    kernel = pool_kernel(_score, _build)

    def prepare(self) -> None:
        sets, size = self.options.n_estimators, self.options.sample_size
        self.declare_pool(
            InneState,
            centres=singles(self.width, size * sets),
            radii=singles(size, sets),
            isolation=singles(size, sets),
            lengths=np.zeros(size * sets, np.float32),
            smallest=np.zeros(sets, np.float32),
            scores=np.zeros(sets, np.float32),
            order=np.zeros(self.options.window, np.int64),
            neighbour=np.zeros(size, np.int64),
        )
