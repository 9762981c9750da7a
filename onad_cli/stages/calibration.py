"""From a score to the chance that a normal record of the same key scores that high.

Past scores are kept in a quantile sketch. Beyond its sixth-highest, the chance comes from a
generalised Pareto tail, fitted to three quantiles (Pickands 1975) so that a few anomalies cannot
bend it. Scores far beyond even that tail are not learned at all, until they are so many that the
past no longer describes the stream: then the sketch starts over.
"""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.keyed import Keyed, amounts, counts, reals
from onad_cli.numerics.quantiles import (
    BUFFER,
    CENTROIDS,
    add,
    merge,
    total_weight,
    value_at,
    weight_from,
)

MEMORY = 100_000
PATIENCE = 250
SMALLEST_P = 1e-300
_FEWEST_SCORES = 4
# Learned scores are held to this, so that all that is computed from them stays finite.
_LARGEST_SCORE = 1e290
# A scale from few scores may well be too small.
_DOUBT = 8.0
_YOUTH = 100
_TAIL_RANK = 6.0
_PRIOR_SHAPE = 0.2
_PRIOR_STRENGTH = 1.5
_SMALLEST_SCALE = 1e-3
_UNLIKELY = 1e-5
# Gaps, in units of the way from the median to the start of the tail, past which a score is not
# learned: any score, and one that is also unlikely.
_WIDE_GAP, _NARROW_GAP = 8.0, 3.0
_STEP, _SMALLEST_HEIGHT = 3.0, 0.2
_CLUMPED = 0.3
# In a tail heavier than this, wide gaps are natural.
_HEAVY, _GAP_GROWTH = 0.3, 6.0
_STRAINS_BELOW = 1e-3
_TOLERATED_SHARE = 0.03
_WEIGHT_AFTER_RESTART = 8.0
_START, _SHARE, _SCALE, _SHAPE, _FAR, _FAR_IF_UNLIKELY = range(6)


class CalibrationState(NamedTuple):
    level: Floats
    rank: Floats
    size: Ints
    buffer: Floats
    buffered: Ints
    tail: Floats
    strain: Floats
    """Rises with each very unlikely score, and sinks slowly with each other one."""
    grace: Ints
    """How many more scores are learned whatever they are."""
    share: float
    scratch: Floats


@routine
def _refit(m: CalibrationState, slot: int, decay: float) -> None:
    merge(m, slot, decay)
    total = total_weight(m, slot)
    rank = min(_TAIL_RANK, total / 8)
    step = min(8.0, math.sqrt(0.5 * total / rank))
    top = value_at(m, slot, rank)
    middle = value_at(m, slot, rank * step)
    bottom = value_at(m, slot, rank * step * step)
    span = math.log(step)
    shape = _PRIOR_SHAPE
    if top > middle > bottom:
        measured = math.log((top - middle) / (middle - bottom)) / span
        trust = span**4 / (span**4 + _PRIOR_STRENGTH)
        shape = min(max(shape + trust * (measured - shape), 0.01), 1.0)
    scale = (top - bottom) * shape / (1.0 - math.exp(-2.0 * span * shape))
    # Scores that come in clumps can have a flat top: the tail is no lighter than the whole.
    median = value_at(m, slot, 0.5 * total)
    height = max(top - median, _SMALLEST_SCALE)
    overall = height / math.log(0.5 * total / rank)
    is_clumped = top - middle < _CLUMPED * overall * span
    height = max(height * math.exp(_GAP_GROWTH * max(shape - _HEAVY, 0.0)), _SMALLEST_HEIGHT)
    # A tail that goes on step by step is followed, however it began.
    next_step = _STEP * (value_at(m, slot, rank / 4) - median)
    narrow = min(max(_NARROW_GAP * height, next_step), _WIDE_GAP * height)
    m.tail[slot, _FAR] = median + _WIDE_GAP * height
    m.tail[slot, _FAR_IF_UNLIKELY] = median + (_WIDE_GAP * height if is_clumped else narrow)
    m.tail[slot, _START] = top
    m.tail[slot, _SHARE] = rank / total
    m.tail[slot, _SCALE] = max(scale, overall, _SMALLEST_SCALE) * (1 + _DOUBT / total)
    m.tail[slot, _SHAPE] = shape


@helper
def _probability(m: CalibrationState, slot: int, score: float) -> tuple[float, float]:
    """p and, in the tail, where p can underflow, -log p; else NaN."""
    total = total_weight(m, slot)
    if total < _FEWEST_SCORES or math.isnan(score):
        return math.nan, math.nan
    excess = score - m.tail[slot, _START]
    if excess <= 0:
        return min(weight_from(m, slot, score) / total, 1.0), math.nan
    shape = m.tail[slot, _SHAPE]
    decay = math.log1p(shape * excess / m.tail[slot, _SCALE]) / shape
    surprise = decay - math.log(m.tail[slot, _SHARE])
    return max(math.exp(-surprise), SMALLEST_P), surprise


@kernel
def _calibrate(
    m: CalibrationState,
    slots: Ints,
    scores: Floats,
    learn: Flags,
    least: Floats,
    as_log: bool,
    out: Floats,
) -> None:
    """A row to learn that has no score merges whatever its key has buffered."""
    for row in range(len(slots)):
        slot, score = slots[row], scores[row]
        p, surprise = _probability(m, slot, score)
        out[row] = p if not as_log else -math.log(p) if math.isnan(surprise) else surprise
        if len(least) and not math.isnan(p):
            floor = least[row] if least[row] > 0 else 0.0
            if as_log:
                out[row] = max(out[row], floor)
            else:
                out[row] = min(p / m.share, max(math.exp(-floor), SMALLEST_P))
        if not learn[row]:
            continue
        total = total_weight(m, slot)
        # Early scores come from a poorer model, so their weight fades as the stream grows.
        decay = 1.0 - m.buffered[slot] / min(MEMORY, 2 * total + _YOUTH)
        due = math.isnan(score)
        if not due:
            far = m.tail[slot, _FAR_IF_UNLIKELY if p < _UNLIKELY else _FAR]
            change = 1.0 if p < _STRAINS_BELOW or score > far else -_TOLERATED_SHARE
            m.strain[slot] = max(m.strain[slot] + change, 0.0)
            if m.grace[slot] or score <= far:
                add(m, slot, min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE))
            m.grace[slot] = max(m.grace[slot] - 1, 0)
            due = m.buffered[slot] >= min(BUFFER, max(_FEWEST_SCORES, total / 3))
            if m.strain[slot] >= PATIENCE:
                m.strain[slot], m.grace[slot] = 0.0, PATIENCE
                decay, due = _WEIGHT_AFTER_RESTART / total, True
        if due and total + m.buffered[slot] > 0:
            _refit(m, slot, decay)


class Calibration(Keyed):
    def __init__(self, share: float = 1.0) -> None:
        super().__init__()
        self.declare(
            CalibrationState,
            level=reals(CENTROIDS),
            rank=amounts(CENTROIDS),
            size=counts(most=CENTROIDS),
            buffer=reals(BUFFER),
            buffered=counts(most=BUFFER),
            tail=reals(6),
            strain=amounts(),
            grace=counts(fill=PATIENCE // 10),
            share=share,
            scratch=np.zeros((3, CENTROIDS)),
        )

    def probabilities(
        self, slot: Ints, scores: Floats, learn: Flags, least: Floats | None = None
    ) -> Floats:
        """p for each score. `least` is a floor under -log p."""
        return self._run(slot, scores, learn & ~np.isnan(scores), least, as_log=False)

    def surprises(self, slot: Ints, scores: Floats, learn: Flags, least: Floats | None) -> Floats:
        """-log p for each score."""
        return self._run(slot, scores, learn & ~np.isnan(scores), least, as_log=True)

    def settle(self, slots: Ints) -> None:
        """Take the buffered scores into account now."""
        self._run(slots, np.full(len(slots), np.nan), np.ones(len(slots), np.bool_), None, False)

    def _run(
        self, slot: Ints, scores: Floats, learn: Flags, least: Floats | None, as_log: bool
    ) -> Floats:
        out, least = np.empty_like(scores), scores[:0] if least is None else least
        _calibrate(self.model, slot, scores, learn, least, as_log, out)
        return out
