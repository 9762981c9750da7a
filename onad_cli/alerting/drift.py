"""Noticing that a key's data has changed for good, with ADWIN or the Page-Hinkley test."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onad_cli.config.settings import Drift
from onad_cli.core.batch import Batch, Column, numeric
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.keyed import Keyed, counts, floats
from onad_cli.numerics.moments import deviation, learn_moments, moment_arrays, offset
from onad_cli.numerics.vectors import fill
from onad_cli.stages.fence import Fence

_BUCKETS = 48
_SMALLEST_BUCKET = 16
_BUCKETS_OF_A_SIZE = 4
_LARGEST_STEP = 5.0


class DriftState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    buckets: Floats
    """ADWIN's exponential histogram for each column: sizes and means, oldest first."""
    used: Ints
    lowest: Floats
    highest: Floats
    excess: Floats
    """Page and Hinkley's sums, upwards and downwards."""
    delta: float
    threshold: float
    slack: float


@routine
def _has_cut(buckets: Floats, spread: float, reach: float, delta: float) -> bool:
    """Whether the means before and after some boundary differ (Bifet and Gavalda 2007).

    The bound is Bernstein's, in which `reach` is the furthest that a value lies from the mean. The
    paper takes values from 0 to 1, and so has 1 there.
    """
    size = total = before = before_total = 0.0
    for bucket in range(len(buckets)):
        size += buckets[bucket, 0]
        total += buckets[bucket, 0] * offset(buckets[bucket, 1], buckets[0, 1])
    confidence = math.log(2 * math.log(size) / delta)
    for bucket in range(len(buckets) - 1):
        before += buckets[bucket, 0]
        before_total += buckets[bucket, 0] * offset(buckets[bucket, 1], buckets[0, 1])
        share = confidence * (1 / before + 1 / (size - before))
        gap = abs(before_total / before - (total - before_total) / (size - before))
        if gap > spread * math.sqrt(2 * share) + 2 / 3 * reach * share:
            return True
    return False


@routine
def _compress(buckets: Floats, used: int) -> int:
    """Merge the two oldest of any size that there are too many of. Returns the number left."""
    for oldest in range(used - _BUCKETS_OF_A_SIZE - 1, -1, -1):
        newest = oldest + _BUCKETS_OF_A_SIZE
        is_crowded = newest < used and buckets[oldest, 0] == buckets[newest, 0]
        if is_crowded or (oldest == 0 and used == _BUCKETS):
            buckets[oldest + 1, 0] += buckets[oldest, 0] * is_crowded
            buckets[oldest + 1, 1] += is_crowded * (buckets[oldest, 1] - buckets[oldest + 1, 1]) / 2
            used -= 1
            for later in range(oldest, used):
                buckets[later, 0], buckets[later, 1] = buckets[later + 1, 0], buckets[later + 1, 1]
    buckets[used, 0] = buckets[used, 1] = 0.0
    return used


@helper
def _adwin(m: DriftState, slot: int, column: int, value: float, spread: float) -> bool:
    buckets, used = m.buckets[slot, column], m.used[slot, column]
    low, high = m.lowest[slot, column], m.highest[slot, column]
    low = m.lowest[slot, column] = low if low < value else value
    high = m.highest[slot, column] = high if high > value else value
    buckets[used, 0] += 1
    buckets[used, 1] += offset(value, buckets[used, 1]) / buckets[used, 0]
    if buckets[used, 0] < _SMALLEST_BUCKET:
        return False
    reach = max(high - m.mean[slot, column], m.mean[slot, column] - low, spread)
    has_changed = _has_cut(buckets[: used + 1], spread, reach, m.delta)
    m.used[slot, column] = _compress(buckets, used + 1)
    return has_changed


@helper
def _page_hinkley(m: DriftState, slot: int, column: int, value: float, spread: float) -> bool:
    if m.count[slot, column] < WARM_UP:
        return False
    step = min(max(offset(value, m.mean[slot, column]) / spread, -_LARGEST_STEP), _LARGEST_STEP)
    up = m.excess[slot, column, 0] = max(m.excess[slot, column, 0] + step - m.slack, 0.0)
    down = m.excess[slot, column, 1] = max(m.excess[slot, column, 1] - step - m.slack, 0.0)
    return bool(max(up, down) > m.threshold)


@kernel
def _watch(m: DriftState, slots: Ints, values: Floats, out: Flags) -> None:
    for row in range(len(slots)):
        slot = slots[row]
        for column in range(values.shape[1]):
            value = values[row, column]
            if not math.isnan(value):
                spread = deviation(m.variance[slot, column], m.mean[slot, column])
                if m.buckets.shape[2]:
                    out[row] |= _adwin(m, slot, column, value, spread)
                else:
                    out[row] |= _page_hinkley(m, slot, column, value, spread)
        learn_moments(m, slot, values, row, math.inf)
        for column in range(values.shape[1] if out[row] else 0):
            m.count[slot, column] = m.used[slot, column] = 0
            m.mean[slot, column] = m.variance[slot, column] = 0.0
            m.lowest[slot, column] = m.highest[slot, column] = math.nan
            fill(m.excess[slot, column], 0.0)
            if m.buckets.shape[2]:
                fill(m.buckets[slot, column, 0], 0.0)


class DriftWatch(Keyed):
    """After a change, all of the key's columns are watched afresh: one change, one report."""

    def __init__(self, settings: Drift, columns: Sequence[Column]) -> None:
        super().__init__()
        self.resets, self._on_score = settings.action == "reset", settings.on == "score"
        width = 1 if self._on_score else len(numeric(columns))
        if not width:
            raise UsageError("drift: there is no numeric feature to watch; use `on: score`")
        self._fence = self.adopt("fence", Fence(width))
        self.declare(
            DriftState,
            **moment_arrays(width),
            buckets=floats(width, _BUCKETS * (settings.method == "adwin"), 2),
            used=counts(width, most=_BUCKETS - 1),
            lowest=floats(width, fill=math.nan),
            highest=floats(width, fill=math.nan),
            excess=floats(width, 2),
            delta=settings.delta,
            threshold=settings.threshold,
            slack=settings.slack,
        )
        # A frozen model is the one most in need of watching.
        for _, owner in self.walk():
            owner.layout = {
                name: replace(spec, history=True) for name, spec in owner.layout.items()
            }

    def changes(self, batch: Batch, p: Floats) -> Flags:
        """Scores are watched through their p, which has the same scale for every detector."""
        values = p.reshape(-1, 1) if self._on_score else batch.values
        changed = np.zeros(len(batch), np.bool_)
        bounded = self._fence.bound(batch.slot, values, batch.learn, fitting=False)
        bounded[~batch.learn] = np.nan
        _watch(self.model, batch.slot, bounded, changed)
        return changed
