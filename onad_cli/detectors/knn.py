import math
from typing import Annotated, Literal, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import singles
from onad_cli.numerics.neighbours import distances, nearest
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import (
    Pool,
    PoolDetector,
    PoolOptions,
    Window,
    in_frame,
    lay_out,
    pool_kernel,
    size_of,
)
from onad_cli.stages.stage import Rows


class NeighbourOptions(PoolOptions, frozen=True, kw_only=True):
    k: Annotated[int, doc("How many neighbours.", ge=1, le=1000)] = 10
    window: Window = 1000


class KnnState(NamedTuple):
    pool: Pool
    points: Singles
    manhattan: bool
    lengths: Singles
    best: Singles
    places: Ints


@helper
def _score(m: KnnState, slot: int, values: Floats, beyond: float, out: Out, row: int) -> float:
    size = size_of(m.pool, slot)
    # While the window fills, k keeps its share of it, so that scores keep their level.
    k = math.ceil(len(m.best) * size / len(m.lengths))
    factor = distances(m.points[slot], m.pool.z, values, m.manhattan, m.lengths[:size])
    nearest(m.lengths[:size], m.best[:k], m.places[:k])
    total = 0.0
    for length in m.best[:k]:
        total += length * factor if m.manhattan else math.sqrt(length * factor)
    return total / k


@routine
def _build(m: KnnState, slot: int, moved: bool) -> None:
    if moved:
        lay_out(m.pool, slot, m.points[slot])


@helper
def _kept(m: KnnState, slot: int, rows: Rows, row: int, place: int, was_scored: bool) -> None:
    for column in range(rows.bounded.shape[1]):
        m.points[slot, column, place] = in_frame(m.pool, slot, column, rows.bounded[row, column])


class Knn(PoolDetector):
    """The mean distance to the `k` nearest of the last `window` records.

    It finds records far from all others, whatever the shape of the data (Angiulli and Pizzuti
    2002). It misses anomalies that come in groups of more than `k`, and many irrelevant columns
    drown the rest. A record costs window x columns.
    """

    class Options(NeighbourOptions, frozen=True, kw_only=True):
        metric: Annotated[Literal["euclidean", "manhattan"], doc("The distance.")] = "euclidean"

    kernel = pool_kernel(_score, _build, _kept)
    evidence_is_square = True

    def prepare(self) -> None:
        window, k = self.options.window, min(self.options.k, self.options.window)
        self.declare_pool(
            KnnState,
            points=singles(self.width, window),
            manhattan=self.options.metric == "manhattan",
            lengths=np.zeros(window, np.float32),
            best=np.zeros(k, np.float32),
            places=np.zeros(k, np.int64),
        )
