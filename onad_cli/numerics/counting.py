"""Counting rows by key."""

import numpy as np

from onad_cli.numerics.arrays import Flags, Ints
from onad_cli.numerics.jit import kernel


@kernel
def _count(slot: Ints, counted: Flags, totals: Ints, before: Ints) -> None:
    for row in range(len(slot)):
        before[row] = totals[slot[row]]
        totals[slot[row]] += counted[row]


def count_up(totals: Ints, slot: Ints, counted: Flags) -> Ints:
    """Add the counted rows to their keys' totals, and give each row the total that it found."""
    before = np.empty_like(slot)
    _count(slot, counted, totals, before)
    return before
