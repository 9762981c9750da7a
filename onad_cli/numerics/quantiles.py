"""A quantile sketch that is exact for the highest values and coarser towards the middle.

It is a merging t-digest (Dunning and Ertl 2019) turned to the upper tail: centroids run from the
highest value down, and each may hold a fixed share of the weight above it.
"""

from typing import Protocol

from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper, routine

CENTROIDS = 112
BUFFER = 48
_SHARE_OF_ABOVE = 0.3
_SHARE_OF_ALL = 0.07


class Quantiles(Protocol):
    @property
    def level(self) -> Floats:
        """Each centroid's mean, highest first."""

    @property
    def rank(self) -> Floats:
        """The weight of each centroid and all above it."""

    @property
    def size(self) -> Ints: ...
    @property
    def buffer(self) -> Floats:
        """Values not yet merged, highest first."""

    @property
    def buffered(self) -> Ints: ...
    @property
    def scratch(self) -> Floats: ...


@helper
def total_weight(d: Quantiles, slot: int) -> float:
    return float(d.rank[slot, d.size[slot] - 1]) if d.size[slot] else 0.0


@helper
def add(d: Quantiles, slot: int, value: float) -> None:
    """Buffer a value. Merge before the buffer is full."""
    position = min(d.buffered[slot], BUFFER - 1)
    d.buffered[slot] = position + 1
    d.buffer[slot, position] = value


@routine
def merge(d: Quantiles, slot: int, decay: float) -> None:
    """Fold the buffer into the centroids, whose weights are first multiplied by `decay`."""
    size, buffered = d.size[slot], d.buffered[slot]
    for index in range(buffered):
        # Counting the values above each one sorts them with no branch to mispredict.
        value, place = d.buffer[slot, index], 0
        for other in range(buffered):
            rival = d.buffer[slot, other]
            place += (rival > value) | ((rival == value) & (other < index))
        d.scratch[2, place] = value
    for index in range(size):
        d.scratch[0, index] = d.level[slot, index]
        d.scratch[1, index] = decay * (d.rank[slot, index] - _above(d, slot, index))
    widest = _SHARE_OF_ALL * (decay * total_weight(d, slot) + buffered)
    old = new = made = 0
    level = weight = above = 0.0
    for _ in range(size + buffered):
        if new == buffered or (old < size and d.scratch[0, old] >= d.scratch[2, new]):
            value, more = d.scratch[0, old], d.scratch[1, old]
            old += 1
        else:
            value, more = d.scratch[2, new], 1.0
            new += 1
        room = max(1.0, min(_SHARE_OF_ABOVE * above, widest))
        if weight + more > room and weight > 0 and made < CENTROIDS - 1:
            above += weight
            d.level[slot, made], d.rank[slot, made] = level, above
            made += 1
            level, weight = value, more
        elif more > 0:
            weight += more
            level += (value - level) * (more / weight)
    d.level[slot, made], d.rank[slot, made] = level, above + weight
    d.size[slot] = made + (weight > 0)
    d.buffered[slot] = 0


@helper
def _above(d: Quantiles, slot: int, index: int) -> float:
    return float(d.rank[slot, index - 1]) if index else 0.0


@helper
def _middle(d: Quantiles, slot: int, index: int) -> float:
    return 0.5 * (float(d.rank[slot, index]) + _above(d, slot, index))


@routine
def value_at(d: Quantiles, slot: int, rank: float) -> float:
    """The value with this much weight above it."""
    index = 0
    while index < d.size[slot] - 1 and _middle(d, slot, index) < rank:
        index += 1
    if index == 0 or _middle(d, slot, index) <= rank:
        return float(d.level[slot, index])
    upper, lower = _middle(d, slot, index - 1), _middle(d, slot, index)
    step = d.level[slot, index] - d.level[slot, index - 1]
    return float(d.level[slot, index - 1] + step * (rank - upper) / (lower - upper))


@helper
def weight_from(d: Quantiles, slot: int, value: float) -> float:
    """The weight of the values that are at least this high."""
    size, higher = d.size[slot], 0
    for index in range(size):
        higher += d.level[slot, index] >= value
    if higher == 0:
        return _middle(d, slot, 0)
    last = higher - 1
    if higher == size or d.level[slot, last] == value:
        return float(d.rank[slot, last])
    along = (d.level[slot, last] - value) / (d.level[slot, last] - d.level[slot, higher])
    upper = _middle(d, slot, last)
    return float(upper + along * (_middle(d, slot, higher) - upper))
