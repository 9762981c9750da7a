"""How scores go on beyond the sixth-highest that has been seen.

A generalised Pareto tail is fitted to three quantiles (Pickands 1975), so that a few anomalies
cannot bend it. Where a power law through the highest scores falls more slowly, that is believed.
"""

import math
from typing import Protocol

from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.quantiles import Quantiles, total_weight, value_at

START, SHARE, _SCALE, _SHAPE = range(4)
_TAIL_RANK = 6.0
# A scale from few scores may well be too small.
_DOUBT = 8.0
_PRIOR_SHAPE = 0.2
_PRIOR_STRENGTH = 1.5
_SMALLEST_SCALE = 1e-3
# From few scores, Hill's index of a light tail comes out too high: such a tail steepens later.
_HILL_BIAS, _FEW, _HEAVIEST = 0.3, 150.0, 2.0
# A score this many times the tail's start was learned only because the key was new.
_ABSURD = 1000.0


class Sketch(Quantiles, Protocol):
    @property
    def tail(self) -> Floats: ...


@routine
def fit_tail(m: Sketch, slot: int) -> None:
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
    m.tail[slot, START] = top
    m.tail[slot, SHARE] = rank / total
    m.tail[slot, _SCALE] = max(scale, overall, _SMALLEST_SCALE) * (1 + _DOUBT / total)
    m.tail[slot, _SHAPE] = shape


@helper
def pareto_decay(m: Sketch, slot: int, score: float) -> float:
    """By how many e-folds a score is rarer than the tail's start."""
    shape, excess = m.tail[slot, _SHAPE], score - m.tail[slot, START]
    return float(math.log1p(shape * excess / m.tail[slot, _SCALE]) / shape)


@routine
def power_law_surprise(m: Sketch, slot: int, score: float, clump: float) -> float:
    """-log p by Hill's (1975) index, which knows a heavy tail from a few scores.

    Where high scores come `clump` at a time, it takes that many times more of them.
    """
    total = total_weight(m, slot)
    rank = min(_TAIL_RANK * clump, total / 8)
    median = value_at(m, slot, 0.5 * total)
    height, logs, above = value_at(m, slot, rank) - median, 0.0, 0.0
    for at in range(m.size[slot] * (height > 0)):
        if m.level[slot, at] - median > height:
            weight, above = m.rank[slot, at] - above, m.rank[slot, at]
            ratio = (m.level[slot, at] - median) / height
            logs += weight * math.log(ratio) if ratio < _ABSURD else 0.0
    index = min((1 - _HILL_BIAS * _FEW / (_FEW + total)) * logs / above, _HEAVIEST)
    if not index > 0:
        return math.inf
    return math.log(total / rank) + math.log((score - median) / height) / index
