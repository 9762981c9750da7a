"""Finding a cycle in a column's own past, by its autocorrelation.

The past has a fixed number of cells. When they are full, each two become one, so ever longer cycles
come into view. Past a limit it starts over.
"""

import numpy as np

from onad_cli.numerics.arrays import Floats, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import named, singles
from onad_cli.numerics.moments import LARGEST_SINGLE, clipped
from onad_cli.numerics.packed import Fields, Record
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.vectors import dot

CELLS = 512
# The longest cycle that is found has about 7,000 records.
_MOST_STEPS_A_CELL = 32
_FIRST_SEARCH, _SEARCH_EVERY = 64, 128
# A cycle must have come round a little more than twice.
_LONGEST_SHARE = 0.45
# By this much, the autocorrelation must climb back from its lowest: six standard errors at 512.
_REBOUND = 0.3
# Records that come in bursts would otherwise pay for a search after each pause.
_LONGEST_GAP = 16


Past = Record
PAST: Fields = {"filling": named(fields="start steps filled total count"), "cells": singles(CELLS)}


@routine
def _mismatch(values: Floats, lag: int) -> float:
    total = 0.0
    for at in range(lag, len(values)):
        total += (values[at] - values[at - lag]) ** 2
    return total / (len(values) - lag)


@routine
def strongest_lag(cells: Singles, scratch: Floats) -> float:
    """That of the highest autocorrelation after a fall and a rise, in cells; 0 if there is none."""
    count = len(cells)
    values, mean = scratch[:count], 0.0
    for cell in cells:
        mean += cell / count
    for at in range(count):
        values[at] = cells[at] - mean
    total, best, highest, lowest = dot(values, values), 0, 0.0, 1.0
    for lag in range(1, int(_LONGEST_SHARE * count)):
        correlation = dot(values[lag:], values[: count - lag]) / total
        lowest = min(lowest, correlation)
        if correlation > max(highest, max(lowest, 0.0) + _REBOUND):
            best, highest = lag, correlation
    if best < 2:
        return 0.0
    # The autocorrelation leans towards short lags, and the squared difference does not.
    while best < count // 2 and _mismatch(values, best + 1) < _mismatch(values, best):
        best += 1
    before, after = _mismatch(values, best - 1), _mismatch(values, best + 1)
    depth = max(before, after) - _mismatch(values, best)
    return best + (clipped((before - after) / depth, 1.0) / 2 if depth > 0 else 0.0)


@routine
def _close_cells(p: Past, due: float, scratch: Floats) -> float:
    """Fill the cells before the one that is `due`, those of a gap too, and search if it is time."""
    filling = p.filling
    cells, lag = p.cells, 0.0
    first, stop = bin_of(filling.filled, CELLS), int(min(due, CELLS))
    for at in range(first, stop):
        cells[at] = clipped(filling.total / filling.count, LARGEST_SINGLE)
    is_due = first < _FIRST_SEARCH <= stop or first // _SEARCH_EVERY < stop // _SEARCH_EVERY
    if is_due and stop - first <= _LONGEST_GAP:
        lag = np.floor(strongest_lag(cells[:stop], scratch) * filling.steps + 0.5)
    if stop == CELLS:
        stop = CELLS // 2
        for at in range(stop):
            cells[at] = (cells[2 * at] + cells[2 * at + 1]) / 2
        filling.steps *= 2 * (filling.steps < _MOST_STEPS_A_CELL and due < 1.5 * CELLS)
    filling.filled, filling.total, filling.count = stop, 0.0, 0.0
    return lag


@helper
def remember(p: Past, steps: float, deviation: float, scratch: Floats) -> float:
    """`steps` is the time in steps. Returns the length of a cycle just found, in steps, or 0."""
    filling = p.filling
    due, lag = np.floor((steps - filling.start + 0.5) / filling.steps), 0.0
    if filling.steps and filling.count and due > filling.filled >= 0:
        lag = _close_cells(p, due, scratch)
    if not (filling.steps and due > -CELLS):
        filling.start, filling.steps = steps, 1.0
        filling.filled = filling.total = filling.count = 0.0
    filling.total += deviation
    filling.count += 1
    return lag
