"""Complete binary trees in flat arrays: node n has the children 2n and 2n + 1; the root is 1."""

import numpy as np

from onad_cli.numerics.arrays import Array, Ints, Singles
from onad_cli.numerics.jit import helper


@helper
def descend(columns: Array, cuts: Singles, z: Singles, nodes: Array) -> None:
    """Walk all trees a level at a time, so that the processor overlaps their loads.

    `nodes` ends with each tree's leaf, numbered from the count of inner nodes upwards.
    """
    for tree in range(len(nodes)):
        nodes[tree] = 1
    reach = 1
    while reach < columns.shape[1]:
        for tree in range(len(nodes)):
            node = nodes[tree]
            nodes[tree] = node + node + np.uint32(z[columns[tree, node]] > cuts[tree, node])
        reach += reach


@helper
def partition(values: Singles, order: Ints, start: int, end: int, cut: float) -> int:
    """Move the places whose value is at most `cut` to the front; returns where the rest start."""
    middle = start
    for at in range(start, end):
        place = order[at]
        order[at], order[middle] = order[middle], place
        middle += values[place] <= cut
    return middle


@helper
def extent(values: Singles, order: Ints, start: int, end: int) -> tuple[float, float]:
    low = high = values[order[start]]
    for at in range(start + 1, end):
        low, high = min(low, values[order[at]]), max(high, values[order[at]])
    return low, high
