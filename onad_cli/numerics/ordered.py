"""Each column's values in rising order: those of a sliding window, or a sample of the stream."""

import math
from typing import Any, Protocol

from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.hashing import uniform
from onad_cli.numerics.jit import helper, routine, view
from onad_cli.numerics.keyed import counts, floats

SAMPLE_SIZE = 1024
SAMPLE_MEMORY = 100_000


class Ordered(Protocol):
    @property
    def ordered(self) -> Floats: ...
    @property
    def ring(self) -> Floats:
        """The window in order of arrival. Empty for a sample."""

    @property
    def seen(self) -> Ints: ...
    @property
    def draws(self) -> Ints: ...


def ordered_arrays(width: int, window: int | None, history: bool = False) -> dict[str, Any]:
    """With no `window`, a sample that spans about the last SAMPLE_MEMORY values."""
    return {
        "ordered": floats(width, SAMPLE_SIZE if window is None else window, history=history),
        "ring": floats(width, window or 0, history=history),
        "seen": counts(width, history=history),
        "draws": counts(history=history),
    }


@helper
def _place(values: Floats, value: float) -> int:
    """The first position whose value is not below this one."""
    low, size = 0, len(values)
    while size > 1:
        half = size >> 1
        low += half if values[low + half - 1] < value else 0
        size -= half
    return low + int(size == 1 and values[low] < value)


@routine
def _replace(values: Floats, leaving: int, value: float) -> None:
    place = _place(values, value)
    if place > leaving:
        moved = values[leaving:place]
        for position in range(len(moved) - 1):
            moved[position] = moved[position + 1]
        values[place - 1] = value
    else:
        moved = values[place : leaving + 1]
        for step in range(len(moved) - 1):
            moved[len(moved) - 1 - step] = moved[len(moved) - 2 - step]
        values[place] = value


@view
def held(m: Ordered, slot: int, column: int) -> Floats:
    return m.ordered[slot, column, : min(m.seen[slot, column], m.ordered.shape[2])]


@helper
def insert(m: Ordered, slot: int, column: int, value: float, memory: float) -> bool:
    """Learn a value that is not NaN. Returns whether the held values changed."""
    seen, size = m.seen[slot, column], m.ordered.shape[2]
    m.seen[slot, column] = seen + 1
    values, leaving = held(m, slot, column), seen
    if seen < size:
        values[seen] = math.inf
    elif m.ring.shape[2]:
        leaving = min(_place(values, m.ring[slot, column, seen % size]), size - 1)
    else:
        leaving = int(uniform(m.draws, slot) * min(seen + 1.0, memory))
        if leaving >= size:
            return False
    if m.ring.shape[2]:
        m.ring[slot, column, seen % size] = value
    _replace(values, leaving, value)
    return True


@helper
def quantile(values: Floats, share: float) -> float:
    """Of ordered values, by linear interpolation."""
    if not len(values):
        return math.nan
    position = share * (len(values) - 1)
    low = int(position)
    above = position - low
    high = min(low + 1, len(values) - 1)
    if values[low] == values[high]:
        return float(values[low])
    return float(values[low] * (1.0 - above) + values[high] * above)


@helper
def _kth_distance(values: Floats, centre: float, k: int) -> float:
    """The k + 1 values nearest the centre are a run: find it, and take its further end."""
    low, high = 0, len(values) - k - 1
    while low < high:
        middle = (low + high) >> 1
        if centre - values[middle] > values[middle + k + 1] - centre:
            low = middle + 1
        else:
            high = middle
    return float(max(centre - values[low], values[low + k] - centre))


@routine
def median_deviation(values: Floats, centre: float) -> float:
    """Of ordered values, in logarithmic time."""
    upper = _kth_distance(values, centre, len(values) >> 1)
    if len(values) & 1:
        return upper
    return 0.5 * upper + 0.5 * _kth_distance(values, centre, (len(values) >> 1) - 1)
