import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch
from onad_cli.detectors.isolation_forest import SampleSize, Trees
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints, Singles
from onad_cli.numerics.hashing import uniform
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, indexes, singles
from onad_cli.numerics.trees import partition
from onad_cli.stages import transformer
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
from onad_cli.stages.ring import declare_ring, look_back
from onad_cli.stages.stage import Mode, Rows

_BEYOND = 0.1
_CUT, _EXTENT, _MASS = range(3)


class RandomCutForestState(NamedTuple):
    pool: Pool
    columns: Array
    lefts: Array
    """Each node's left child, which the right one follows; 0 for a leaf."""
    figures: Singles
    """Its cut, the summed sides of its box, and the depth that its records stand for."""
    boxes: Singles
    sample_size: int
    nodes: Ints
    surviving: Floats
    order: Ints
    spans: Ints
    rows: Singles


@helper
def _score(
    m: RandomCutForestState, slot: int, values: Floats, beyond: float, out: Out, row: int
) -> float:
    """Over all cuts that could part the record from a box on its path: 1 / (depth + 1)."""
    z, total, trees = m.pool.z, 0.0, len(m.nodes)
    for tree in range(trees):
        m.nodes[tree], m.surviving[tree] = 0, 1.0
    depth, walking = 0, trees
    while walking and depth < m.sample_size:
        depth, walking = depth + 1, 0
        for tree in range(trees):
            if not m.surviving[tree]:
                continue
            node = np.uint64(m.nodes[tree])
            low, high = m.boxes[slot, tree, node, 0], m.boxes[slot, tree, node, 1]
            outside = 0
            for column in range(len(z)):
                # In fixed point, where the order of a sum does not matter and it can be vectorised.
                gap = max(max(low[column] - z[column], z[column] - high[column]), np.float32(0))
                outside += np.int32(gap * np.float32(4096))  # type: ignore[assignment]
            left, figures = m.lefts[slot, tree, node], m.figures[slot, tree, node]
            parted = outside / (outside + 4096.0 * figures[_EXTENT]) if outside else 0.0
            if not left and not outside:
                total += m.surviving[tree] / (depth + figures[_MASS])
            total += m.surviving[tree] * parted / depth
            m.surviving[tree] *= (1.0 - parted) * (left > 0)
            m.nodes[tree] = left + (z[m.columns[slot, tree, node]] > figures[_CUT])
            walking += left > 0
    size = min(m.sample_size, m.pool.built_at[slot])
    return total / trees * math.log2(size + 1.0) + _BEYOND * beyond


@routine
def _build(m: RandomCutForestState, slot: int, moved: bool) -> None:
    pool, spans, width = m.pool, m.spans, len(m.pool.z)
    count = min(m.sample_size, size_of(pool, slot))
    lay_out(pool, slot, pool.points)
    for place in range(size_of(pool, slot)):
        for column in range(width):
            m.rows[place, column] = pool.points[column, place]
    for tree in range(len(m.nodes)):
        draw_places(pool, slot, m.order, count)
        spans[0, 0], spans[0, 1] = 0, count
        node, used = 0, 1
        while node < used:
            start, end = spans[node, 0], spans[node, 1]
            low, high = m.boxes[slot, tree, node, 0], m.boxes[slot, tree, node, 1]
            for column in range(width):
                low[column] = high[column] = m.rows[m.order[start], column]
            for at in range(start + 1, end):
                point = m.rows[m.order[at]]
                for column in range(width):
                    low[column] = min(low[column], point[column])
                    high[column] = max(high[column], point[column])
            sides = 0.0
            for column in range(width):
                sides += high[column] - low[column]
            column, along, left = 0, uniform(pool.draws, slot) * sides, 0
            while column < width - 1 and along >= high[column] - low[column]:
                along, column = along - (high[column] - low[column]), column + 1
            cut = np.float32(low[column] + along)
            cut = cut if cut < high[column] else low[column]
            if high[column] > low[column]:
                middle = partition(pool.points[column], m.order, start, end, float(cut))
                spans[used, 0], spans[used, 1] = start, middle
                spans[used + 1, 0], spans[used + 1, 1] = middle, end
                left, used = used, used + 2
            m.columns[slot, tree, node], m.lefts[slot, tree, node] = column, left
            figures = m.figures[slot, tree, node]
            figures[_CUT], figures[_EXTENT] = cut, sides
            figures[_MASS] = math.log2(end - start + 1.0)
            node += 1


class RandomCutForest(PoolDetector):
    """How near the root a random cut would set a record apart (Guha et al. 2016).

    Cuts fall on a column in proportion to its range, and the score allows for cuts that the record
    itself would bring about. With `shingle`, a record is judged with those before it, which finds
    odd shapes in a series. Many noisy columns drown the rest. The trees are grown again from the
    last `window` records, once a window. A record costs n_trees x log(sample_size) x columns.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_trees: Trees = 50
        sample_size: SampleSize = 256
        shingle: Annotated[int, doc("Records that make one point.", ge=1, le=1000)] = 1
        window: Window = 2048

    always_fenced = True
    kernel = pool_kernel(_score, _build)

    def prepare(self) -> None:
        options = self.options
        trees, size, width = options.n_trees, options.sample_size, self.width * options.shingle
        self._earlier = self.adopt("shingle", Keyed())
        if options.shingle > 1:
            declare_ring(self._earlier, self.width, tuple(range(1, options.shingle)), False)
        self.declare_pool(
            RandomCutForestState,
            width=width,
            columns=indexes(trees, 2 * size, below=width),
            lefts=indexes(trees, 2 * size, below=2 * size - 1),
            figures=singles(trees, 2 * size, 3),
            boxes=singles(trees, 2 * size, 2, width),
            sample_size=size,
            nodes=np.zeros(trees, np.int64),
            surviving=np.zeros(trees),
            order=np.zeros(options.window, np.int64),
            spans=np.zeros((2 * size, 2), np.int64),
            rows=self.scratch(options.window, width, dtype=np.float32),
        )

    def rows(self, batch: Batch, learn: Flags, mode: Mode, learn_first: bool = False) -> Rows:
        rows = super().rows(batch, learn, mode)
        if not self._earlier.layout:
            return rows
        # Earlier records count as they were learned, so that a spike is one anomaly, not several.
        lags = np.empty((len(batch), self.width * (self.options.shingle - 1)))
        look_back(
            self._earlier.model, rows._replace(values=rows.bounded), transformer.Out(lags, lags)
        )
        lags[np.isnan(rows.values).all(axis=1)] = np.nan
        values, bounded = (np.hstack([each, lags]) for each in (rows.values, rows.bounded))
        return rows._replace(values=values, bounded=bounded)
