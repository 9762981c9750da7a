"""Where on a line values have been: a few of them in rising order, none very near another."""

from typing import Any, Protocol

import numpy as np

from onad_cli.numerics.arrays import Array, Ints, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import PerKey, counts, singles

CAPACITY = 128
_RESOLUTION = 1 / 80
_TRIM = 4


class Landmarks(Protocol):
    @property
    def marks(self) -> Singles: ...
    @property
    def is_fresh(self) -> Array:
        """Whether a value has come near each since the last `forget`."""

    @property
    def size(self) -> Ints: ...


def landmark_arrays(lines: int) -> dict[str, Any]:
    return {
        "marks": singles(lines, CAPACITY),
        "is_fresh": PerKey((lines, CAPACITY), np.uint8, 0),
        "size": counts(lines, most=CAPACITY),
    }


@helper
def extent(m: Landmarks, slot: int, line: int) -> float:
    """The range of the marks without the outermost few, which single spikes have set."""
    size = m.size[slot, line]
    trim = min(_TRIM, size >> 2)
    return float(m.marks[slot, line, size - 1 - trim] - m.marks[slot, line, trim]) if size else 0.0


@helper
def nearest_mark(m: Landmarks, slot: int, line: int, value: float) -> tuple[int, float]:
    """Its place and its distance. There must be a mark."""
    marks, single, under = m.marks[slot, line, : m.size[slot, line]], np.float32(value), 0
    for place in range(len(marks)):
        under += marks[place] < single
    below, above = max(under - 1, 0), min(under, len(marks) - 1)
    down, up = abs(single - marks[below]), abs(marks[above] - single)
    return below if down < up else above, float(min(down, up))


@routine
def _thin(m: Landmarks, slot: int, line: int, spacing: float, keeps_stale: bool) -> None:
    marks, is_fresh, kept = m.marks[slot, line], m.is_fresh[slot, line], 0
    for place in range(m.size[slot, line]):
        if kept and marks[place] - marks[kept - 1] < spacing:
            is_fresh[kept - 1] |= is_fresh[place]
        elif keeps_stale or is_fresh[place]:
            marks[kept], is_fresh[kept] = marks[place], is_fresh[place] * keeps_stale
            kept += 1
    m.size[slot, line] = kept


@helper
def forget(m: Landmarks, slot: int, line: int) -> None:
    """Drop the marks that no value has come near since the last time."""
    _thin(m, slot, line, 0.0, False)


@routine
def _insert(m: Landmarks, slot: int, line: int, value: float, spacing: float) -> None:
    for _ in range(20):
        if m.size[slot, line] == CAPACITY:
            _thin(m, slot, line, spacing, True)
            spacing *= 1.3
    marks, is_fresh = m.marks[slot, line], m.is_fresh[slot, line]
    place = min(m.size[slot, line], CAPACITY - 1)
    m.size[slot, line] = place + 1
    while place and marks[place - 1] > value:
        marks[place], is_fresh[place] = marks[place - 1], is_fresh[place - 1]
        place -= 1
    marks[place], is_fresh[place] = value, 1


@helper
def visit(m: Landmarks, slot: int, line: int, value: float) -> None:
    spacing = _RESOLUTION * extent(m, slot, line)
    if m.size[slot, line]:
        place, gap = nearest_mark(m, slot, line, value)
        if gap <= spacing:
            m.is_fresh[slot, line, place] = 1
            return
    _insert(m, slot, line, value, spacing)
