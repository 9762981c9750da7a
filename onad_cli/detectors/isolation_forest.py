import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Array, Floats, Ints, Singles
from onad_cli.numerics.hashing import below, uniform
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import indexes, singles
from onad_cli.numerics.trees import descend, extent, partition
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import (
    Pool,
    PoolDetector,
    PoolOptions,
    Window,
    draw_places,
    lay_out,
    pool_kernel,
    size_of,
)

Trees = Annotated[int, doc("How many trees.", ge=1, le=10_000)]
SampleSize = Annotated[int, doc("Records in each tree.", ge=2, le=16_384)]
_BEYOND = 0.03
_MOST_TRIES = 8


class IsolationForestState(NamedTuple):
    pool: Pool
    columns: Array
    cuts: Singles
    lengths: Singles
    """For each leaf, its path length over the mean path length of such a tree."""
    sample_size: int
    unbuilt: Floats
    """The mean depth that a tree of so many records would have."""
    nodes: Array
    order: Ints
    spans: Ints


@helper
def _score(
    m: IsolationForestState, slot: int, values: Floats, beyond: float, out: Out, row: int
) -> float:
    descend(m.columns[slot], m.cuts[slot], m.pool.z, m.nodes)
    total, first_leaf = 0.0, m.cuts.shape[2]
    for tree in range(len(m.nodes)):
        total += m.lengths[slot, tree, m.nodes[tree] - first_leaf]
    return math.pow(2.0, -total / len(m.nodes)) + _BEYOND * beyond


@routine
def _build(m: IsolationForestState, slot: int, moved: bool) -> None:
    pool, spans, inner = m.pool, m.spans, m.cuts.shape[2]
    count = min(m.sample_size, size_of(pool, slot))
    lay_out(pool, slot, pool.points)
    for tree in range(len(m.nodes)):
        draw_places(pool, slot, m.order, count)
        spans[1, 0], spans[1, 1], spans[1, 2] = 0, count, 0
        for node in range(1, inner):
            start, end, depth = spans[node, 0], spans[node, 1], spans[node, 2]
            # A node that cannot be split passes all records to its left, at no extra depth.
            column, cut, middle = 0, np.float32(np.inf), end
            for _ in range(min(_MOST_TRIES, 2 * len(pool.points) - 1) if end - start > 1 else 0):
                column = below(pool.draws, slot, len(pool.points))
                low, high = extent(pool.points[column], m.order, start, end)
                if high > low:
                    cut = np.float32(low + uniform(pool.draws, slot) * (high - low))
                    middle = partition(pool.points[column], m.order, start, end, float(cut))
                    depth += 1
                    break
            m.columns[slot, tree, node], m.cuts[slot, tree, node] = column, cut
            spans[2 * node, 0], spans[2 * node, 1], spans[2 * node, 2] = start, middle, depth
            spans[2 * node + 1, 0] = middle
            spans[2 * node + 1, 1] = end
            spans[2 * node + 1, 2] = depth
        for leaf in range(inner):
            span = spans[inner + leaf]
            m.lengths[slot, tree, leaf] = (span[2] + m.unbuilt[span[1] - span[0]]) / m.unbuilt[
                count
            ]


class IsolationForest(PoolDetector):
    """How few random cuts it takes to set a record apart (Liu, Ting and Zhou 2008).

    A sound first choice for tables: it needs no distance and bears irrelevant columns well. It
    misses anomalies between clusters and broken correlations. The trees are grown again from the
    last `window` records, once a window. A record costs n_trees x log(sample_size).
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_trees: Trees = 100
        sample_size: SampleSize = 256
        window: Window = 2048

    kernel = pool_kernel(_score, _build)

    def prepare(self) -> None:
        trees, size = self.options.n_trees, min(self.options.sample_size, self.options.window)
        leaves, sizes = 1 << (size - 1).bit_length(), np.arange(1, size + 1)
        self.declare_pool(
            IsolationForestState,
            columns=indexes(trees, leaves, below=self.width),
            cuts=singles(trees, leaves),
            lengths=singles(trees, leaves),
            sample_size=size,
            unbuilt=np.append(0, 2 * np.cumsum(1 / sizes) - 2),
            nodes=np.zeros(trees, np.uint32),
            order=np.zeros(self.options.window, np.int64),
            spans=np.zeros((2 * leaves, 3), np.int64),
        )
