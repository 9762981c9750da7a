"""The best threshold over every cut point, and an honest estimate of how it will do."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from onad_cli.evaluation.metrics import Confusion, Ranking
from onad_cli.numerics.arrays import Flags, Floats

OBJECTIVES = ("f1", "fbeta", "mcc", "cost", "recall")
FOLDS = 5


@dataclass(frozen=True)
class Objective:
    name: str = "f1"
    beta: float = 1.0
    miss_cost: float = 1.0
    false_alarm_cost: float = 1.0
    max_false_alarm_rate: float = 1.0
    min_precision: float = 0.0

    def value(self, counts: Confusion) -> Any:
        if self.name == "cost":
            return self.miss_cost * counts.missed + self.false_alarm_cost * counts.false_alarms
        if self.name in ("mcc", "recall"):
            return getattr(counts, self.name)
        return counts.f_beta(self.beta)

    def merit(self, counts: Confusion) -> Any:
        """Higher is better; minus infinity outside the limits."""
        merit = -self.value(counts) if self.name == "cost" else self.value(counts)
        if self.max_false_alarm_rate < 1 or self.min_precision > 0:
            is_allowed = counts.false_alarm_rate <= self.max_false_alarm_rate
            is_allowed &= counts.precision >= self.min_precision
            return np.where(is_allowed, merit, -math.inf)
        return merit


def between(lower: float, upper: float) -> float:
    """A cut that `upper` exceeds and `lower` does not."""
    if lower == -math.inf:
        return upper - max(1.0, abs(upper))
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


def best_cut(ranking: Ranking, objective: Objective) -> float:
    """Lowering a cut only helps as it passes an anomaly, so only those places are tried."""
    highest = ranking.highest_under(math.inf)
    scores, counts = ranking.steps()
    merit = objective.merit(counts)
    # Of equally good cuts the highest wins: it raises the fewest alarms.
    best = len(merit) - 1 - int(np.argmax(merit[::-1])) if len(merit) else None
    nothing = objective.merit(ranking.above(highest))
    if best is None or merit[best] <= nothing:
        return highest
    return between(ranking.highest_under(scores[best]), float(scores[best]))


def cut_for_share(scores: Floats, share: float) -> float:
    """The cut that flags this share of the scores, or fewer where they tie."""
    quiet = max(len(scores) - round(share * len(scores)), 1)
    lower = float(np.partition(scores, quiet - 1)[quiet - 1])
    above = scores[scores > lower]
    return between(lower, float(above.min())) if len(above) else lower


def contiguous_blocks(scores: Floats, truth: Flags) -> list[Ranking]:
    """Neighbours in time are alike, so folds that mixed them would flatter a threshold."""
    count = min(FOLDS, len(scores))
    return list(map(Ranking.of, np.array_split(scores, count), np.array_split(truth, count)))


def cross_validated(blocks: list[Ranking], objective: Objective) -> Confusion:
    """Each block, judged by the best cut of the others."""
    total = np.zeros(4, np.int64)
    for at, block in enumerate(blocks):
        total += block.above(best_cut(Ranking.joined(blocks[:at] + blocks[at + 1 :]), objective))
    return Confusion(*total.tolist())
