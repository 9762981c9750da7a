import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import floats, singles
from onad_cli.numerics.moments import softened
from onad_cli.numerics.neighbours import distances
from onad_cli.numerics.vectors import add_scaled, dot, fill, upper_bound
from onad_cli.stages.detector import Out
from onad_cli.stages.pool import (
    HIGH,
    LOW,
    Pool,
    PoolDetector,
    PoolOptions,
    Window,
    draw_places,
    lay_out,
    pool_kernel,
    size_of,
)

_NEAR, _CENTRE, _PEAK, _ODDNESS, _TWINS = range(5)
# A record with a twin in this share of the groups is one of a few common ones, however it lies.
_COMMON = 0.25
_TRUSTED, _ODDEST = 0.85, 0.015
_LEAN, _LEAN_FROM, _MOST_LEAN = 0.75, 0.5, 3.0
_PEAK_WEIGHT, _PEAK_FROM = 3.5, 1.5
# Floors that keep repeated records and flat columns from making a scale of zero.
_LEAST_DISTANCE, _LEAST_LOG_SPREAD, _LEAST_PEAK = 0.01, 0.05, 2.0


class CrowdState(NamedTuple):
    pool: Pool
    units: Floats
    """For each column, what turns the frame's units into those of the distances."""
    members: Singles
    """A row for each column; within it, the first member of every group, then the second..."""
    usual: Floats
    """For _NEAR and _CENTRE: the median, and the way from there to the 90th percentile."""
    usual_peak: Floats
    lean: Floats
    """The direction in which the oddest records of the sample lie, if they agree on one."""
    point: Singles
    lengths: Singles
    nearest: Singles
    measures: Floats
    """Scratch space: a row for each measure, and a column for each record of the sample."""
    order: Ints
    no_gaps: Floats


@routine
def _place(m: CrowdState, slot: int, place: int) -> None:
    """Fill `point`, from a record of the sample or, for -1, from the row in hand."""
    for column in range(len(m.point)):
        if place >= 0:
            m.pool.z[column] = m.pool.points[column, place]
        m.point[column] = softened(m.pool.z[column] * m.units[slot, column], 1.0)


@routine
def _measure(m: CrowdState, slot: int, values: Floats, at: int) -> None:
    factor, groups = distances(m.members[slot], m.point, values, True, m.lengths), len(m.nearest)
    fill(m.nearest, np.inf)
    for first in range(0, len(m.lengths), groups):
        lengths, nearest = m.lengths[first:], m.nearest
        for group in range(groups):
            nearest[group] = lengths[group] if lengths[group] < nearest[group] else nearest[group]
    near = total = peak = twins = 0.0
    for length in m.nearest:
        near, twins = near + length, twins + (length == 0)
    m.measures[_TWINS, at] = twins / groups
    for z in m.pool.z:
        total, peak = total + abs(z) * math.sqrt(abs(z)), max(peak, abs(z))
    m.measures[_NEAR, at] = math.log(near * factor / groups + _LEAST_DISTANCE)
    m.measures[_CENTRE, at] = math.log(total * factor + _LEAST_DISTANCE)
    m.measures[_PEAK, at] = peak


@helper
def _oddness(m: CrowdState, slot: int, at: int) -> float:
    usual = m.usual[slot]
    near = (m.measures[_NEAR, at] - usual[_NEAR, 0]) / usual[_NEAR, 1]
    return float(max(near, (m.measures[_CENTRE, at] - usual[_CENTRE, 0]) / usual[_CENTRE, 1]))


@helper
def _score(m: CrowdState, slot: int, values: Floats, beyond: float, out: Out, row: int) -> float:
    _place(m, slot, -1)
    _measure(m, slot, values, 0)
    score, peak = _oddness(m, slot, 0), m.measures[_PEAK, 0] / m.usual_peak[slot]
    along = min(max(dot(m.lean[slot], m.point), 0.0), _MOST_LEAN)
    score += _LEAN * along * min(max(score - _LEAN_FROM, 0.0), 1.0)
    if peak > _PEAK_FROM:
        score = max(score, _PEAK_WEIGHT * math.sqrt(peak * peak - _PEAK_FROM**2))
    return score


@routine
def _draw_groups(m: CrowdState, slot: int, limit: float) -> None:
    """From the records whose last _NEAR is within `limit`. Then measure all records anew."""
    size, drawn = size_of(m.pool, slot), 0
    # In a small pool a record often meets itself.
    common = _COMMON + 2 * len(m.lengths) / len(m.nearest) / size
    while drawn < len(m.lengths):
        draw_places(m.pool, slot, m.order, size)
        for place in m.order[:size]:
            is_odd = m.measures[_NEAR, place] > limit and m.measures[_TWINS, place] < common
            if drawn < len(m.lengths) and not is_odd:
                _place(m, slot, place)
                for column in range(len(m.point)):
                    m.members[slot, column, drawn] = m.point[column]
                drawn += 1
    for place in range(size):
        _place(m, slot, place)
        _measure(m, slot, m.no_gaps, place)


@routine
def _find_lean(m: CrowdState, slot: int) -> None:
    size, lean = size_of(m.pool, slot), m.lean[slot]
    for place in range(size):
        m.measures[_ODDNESS, place] = _oddness(m, slot, place)
    limit, count = upper_bound(m.measures[_ODDNESS, :size], 1 - _ODDEST) - 1e-6, 0
    fill(lean, 0.0)
    for place in range(size):
        if m.measures[_ODDNESS, place] >= limit:
            _place(m, slot, place)
            add_scaled(lean, m.point, 1.0 / (math.sqrt(dot(m.point, m.point)) + 1e-9))
            count += 1
    # Unit vectors in random directions add up to a squared length of their count.
    agreement, squares = max(1.0 - count / (dot(lean, lean) + 1e-9), 0.0), 1e-9
    for place in range(size):
        _place(m, slot, place)
        squares += dot(lean, m.point) ** 2 / size
    for column in range(len(lean)):
        lean[column] *= agreement / math.sqrt(squares)


@routine
def _build(m: CrowdState, slot: int, moved: bool) -> None:
    size, frame = size_of(m.pool, slot), m.pool.frame[slot]
    lay_out(m.pool, slot, m.pool.points)
    for column in range(len(m.point)):
        # Halfway between the standard deviation and a quarter of the range.
        m.units[slot, column] = math.sqrt(4 / max(frame[HIGH, column] - frame[LOW, column], 1.0))
    _draw_groups(m, slot, math.inf)
    _draw_groups(m, slot, upper_bound(m.measures[_NEAR, :size], _TRUSTED))
    for measure in range(_PEAK):
        median = m.usual[slot, measure, 0] = upper_bound(m.measures[measure, :size], 0.5)
        spread = upper_bound(m.measures[measure, :size], 0.9) - median
        m.usual[slot, measure, 1] = max(spread, _LEAST_LOG_SPREAD)
    m.usual_peak[slot] = max(upper_bound(m.measures[_PEAK, :size], 0.99), _LEAST_PEAK)
    _find_lean(m, slot)


class Crowd(PoolDetector):
    """How far a record stands from the crowd, by whichever of three measures says so most.

    They are: the Manhattan distance to the nearest member of small random groups of records (Pang,
    Ting and Albrecht 2015), drawn without the oddest seventh; the distance from the centre; and the
    largest z-score. 0 is a typical record and 1 the 90th percentile. An odd record counts more if
    it lies where the sample's oddest do. It is the best ranker here on tables of independent
    records; it ignores their order, and misses a slightly broken correlation. It is rebuilt from
    the last `window` records, once a window. A record costs 3 x n_groups x group_size x columns.
    """

    class Options(PoolOptions, frozen=True, kw_only=True):
        n_groups: Annotated[int, doc("How many groups.", ge=1, le=1024)] = 64
        group_size: Annotated[int, doc("Records in each.", ge=1, le=1024)] = 16
        window: Window = 2048

    kernel = pool_kernel(_score, _build)
    evidence_is_square = True

    def prepare(self) -> None:
        window, groups = self.options.window, self.options.n_groups
        count = groups * self.options.group_size
        self.declare_pool(
            CrowdState,
            units=floats(self.width),
            members=singles(self.width, count),
            usual=floats(2, 2),
            usual_peak=floats(),
            lean=floats(self.width),
            point=np.zeros(self.width, np.float32),
            lengths=np.zeros(count, np.float32),
            nearest=np.zeros(groups, np.float32),
            measures=np.zeros((5, window)),
            order=np.zeros(window, np.int64),
            no_gaps=np.zeros(self.width),
        )
