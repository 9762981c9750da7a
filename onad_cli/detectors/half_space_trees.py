from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.detectors.isolation_forest import Trees
from onad_cli.numerics.arrays import Array, Floats, Singles
from onad_cli.numerics.hashing import seeded_uniform
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import singles
from onad_cli.numerics.trees import descend
from onad_cli.numerics.vectors import fill
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import (
    Pool,
    PoolDetector,
    PoolOptions,
    Window,
    in_frame,
    pool_kernel,
    size_of,
)
from onad_cli.stages.stage import Rows

_BEYOND = 0.3


class HalfSpaceTreesState(NamedTuple):
    pool: Pool
    reference: Singles
    """The last whole window's mass in each leaf, as a share."""
    latest: Singles
    """The count in each leaf since then."""
    columns: Array
    cuts: Singles
    nodes: Array


@helper
def _score(
    m: HalfSpaceTreesState, slot: int, values: Floats, beyond: float, out: Out, row: int
) -> float:
    descend(m.columns, m.cuts, m.pool.z, m.nodes)
    product, logs, first_leaf = 1.0, 0.0, np.uint32(m.cuts.shape[1])
    for tree in range(len(m.nodes)):
        product *= m.reference[slot, tree, m.nodes[tree] - first_leaf]
        if not 1e-200 < product < 1e200:
            product, logs = 1.0, logs + np.log(product)
    return -float(logs + np.log(product)) / len(m.nodes) + _BEYOND * beyond


@helper
def _count(m: HalfSpaceTreesState, slot: int, values: Floats, has_walked: bool) -> None:
    if not has_walked:
        for column in range(len(values)):
            m.pool.z[column] = in_frame(m.pool, slot, column, values[column])
        descend(m.columns, m.cuts, m.pool.z, m.nodes)
    first_leaf = np.uint32(m.cuts.shape[1])
    for tree in range(len(m.nodes)):
        m.latest[slot, tree, m.nodes[tree] - first_leaf] += np.float32(1)


@helper
def _kept(
    m: HalfSpaceTreesState, slot: int, rows: Rows, row: int, place: int, was_scored: bool
) -> None:
    has_walked = was_scored
    for column in range(rows.values.shape[1]):
        has_walked &= rows.values[row, column] == rows.bounded[row, column]
    _count(m, slot, rows.bounded[row], has_walked)


@routine
def _build(m: HalfSpaceTreesState, slot: int, moved: bool) -> None:
    latest, size, leaves = m.latest[slot], size_of(m.pool, slot), m.cuts.shape[1]
    counted = 0.0
    for count in latest[0]:
        counted += count
    if moved or counted != size:
        for tree in range(len(latest)):
            fill(latest[tree], 0.0)
        for place in range(size):
            _count(m, slot, m.pool.sample[slot, place], False)
    # A leaf's density is smoothed with that of its ancestors: the paper stops at a thin node.
    shift = 0
    while leaves >> shift > 16:
        shift += 1
    for tree in range(len(latest)):
        counts, reference = latest[tree], m.reference[slot, tree]
        for group in range(leaves >> shift):
            part, total = counts[group << shift : (group + 1) << shift], np.float32(0)
            for count in part:
                total += count
            prior = (total + np.float32(0.5)) / np.float32(len(part))
            share, target = np.float32(leaves / (2 * size)), reference[group << shift :]
            for leaf in range(len(part)):
                target[leaf] = (part[leaf] + prior) * share
                part[leaf] = 0.0


class HalfSpaceTrees(PoolDetector):
    """How empty a record's region was in the last window (Tan, Ting and Liu 2011).

    Fixed random trees halve the space; each `window` records, their counts become the reference.
    The score is the mean negative log of the density that they give. It is the fastest detector
    here that is not tied to one centre, and follows change within two windows. Its cuts ignore
    the data, so it is coarse with many columns. A record costs n_trees x height.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_trees: Trees = 25
        height: Annotated[int, doc("Cuts from root to leaf.", ge=1, le=20)] = 8
        window: Window = 250

    kernel = pool_kernel(_score, _build, _kept)

    def prepare(self) -> None:
        trees, leaves = self.options.n_trees, 1 << self.options.height
        columns, cuts = self.scratch(trees, leaves, dtype=np.uint16), self.scratch(trees, leaves)
        columns[:] = seeded_uniform(self.options.seed, trees, leaves) * self.width
        # Each tree's space is some standard deviations around a random point near the centre.
        middle = 3 * seeded_uniform(self.options.seed + 1, trees, self.width) - 1.5
        for level in range(self.options.height):
            nodes, rows = np.arange(1 << level, 2 << level), np.arange(trees)[:, None]
            cut = middle[rows, columns[:, nodes]]
            step = (3 + np.abs(cut)) / 2
            for up in range(level, 0, -1):
                is_same = columns[:, nodes >> up] == columns[:, nodes]
                cut += is_same * step * np.where(nodes >> (up - 1) & 1, 1, -1)
                step /= 1 + is_same
            cuts[:, nodes] = cut
        self.declare_pool(
            HalfSpaceTreesState,
            reference=singles(trees, leaves, fill=1.0),
            latest=singles(trees, leaves),
            columns=columns,
            cuts=cuts.astype(np.float32),
            nodes=np.zeros(trees, np.uint32),
        )
