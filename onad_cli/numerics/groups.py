"""Groups of values as the rows of matrices, so that numpy can sort many small ones in one call."""

from collections.abc import Iterator

import numpy as np

from onad_cli.numerics.arrays import Ints
from onad_cli.numerics.counting import count_up


def padded(group: Ints, groups: int) -> Iterator[tuple[Ints, Ints]]:
    """Some groups of like size, and for each a row of the places of its values, padded with -1."""
    sizes = np.zeros(groups, np.int64)
    rank = count_up(sizes, group, np.ones(len(group), np.bool_))
    order, starts = np.full(len(group) + 1, -1), sizes.cumsum() - sizes
    order[starts[group] + rank] = np.arange(len(group))
    classes = np.frexp(sizes)[1]
    for each in np.unique(classes[sizes > 0]).tolist():
        own = np.flatnonzero(classes == each)
        columns = np.arange(sizes[own].max())
        yield own, order[np.where(columns < sizes[own, None], starts[own, None] + columns, -1)]
