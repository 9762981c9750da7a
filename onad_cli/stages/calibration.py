"""From a score to the chance that a normal record of the same key scores that high.

Past scores are kept in a quantile sketch, with a tail fitted beyond it. Scores far out in that tail
are not learned, so that incidents do not raise the threshold over themselves. If they become so
many that the past no longer describes the stream, the sketch starts over.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import Keyed, amounts, counts, named, reals
from onad_cli.numerics.quantiles import BUFFER, CENTROIDS, add, merge, total_weight, weight_from
from onad_cli.stages.tail import (
    SHARE,
    START,
    fit_tail,
    pareto_decay,
    power_law_surprise,
)

MEMORY = 100_000
PATIENCE = 250
SMALLEST_P = 1e-300
_FEWEST_SCORES = 4
# Learned scores are held to this, so that all that is computed from them stays finite.
_LARGEST_SCORE = 1e290
_YOUTH = 100
# Of the scores that reach the tail, one in a hundred would go this far by chance.
_FAR_DECAY = math.log(100)
# For so many records after a far score, others in the tail belong to the same incident.
_AFTERMATH = 3
_STRAINS_BELOW = 1e-3
_TOLERATED_SHARE = 0.03
_WEIGHT_AFTER_RESTART = 8.0
# Clumps are measured on the highest tenth of the scores, over about ten records.
_HIGH_SHARE, _CLUMP_RATE, _CLUMPS_REMEMBERED, _LARGEST_CLUMP = 0.1, 0.1, 500.0, 1000.0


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
    runs: Array
    """The recent share of high scores; its mean before each of them, and their count."""
    share: float
    scratch: Floats


class Scores(NamedTuple):
    """The last three may be empty."""

    slot: Ints
    score: Floats
    learn: Flags
    is_plain: Flags
    """Learned however far out it is."""
    least: Floats
    """A floor under -log p."""
    most: Floats


@helper
def _clump(runs: Any) -> float:
    """How many high scores come together; 1 if each is independent of the last.

    The window is shorter than the clumps that matter, so what it shows is raised to a power.
    """
    apart = (1 - runs.before_high) / (1 - _HIGH_SHARE)
    return float(min(1 / apart**4, _LARGEST_CLUMP)) if 0 < apart < 1 else 1.0


@helper
def _probability(m: CalibrationState, slot: int, score: float) -> tuple[float, float]:
    """p and, in the tail, where p can underflow, -log p; else NaN."""
    total = total_weight(m, slot)
    if total < _FEWEST_SCORES or math.isnan(score):
        return math.nan, math.nan
    if score <= m.tail[slot, START]:
        return min(weight_from(m, slot, score) / total, 1.0), math.nan
    surprise = pareto_decay(m, slot, score) - math.log(m.tail[slot, SHARE])
    return max(math.exp(-surprise), SMALLEST_P), surprise


@helper
def _is_far(m: CalibrationState, slot: int, score: float, surprise: float) -> bool:
    runs: Any = m.runs[slot]
    is_far = surprise > 0 and surprise + math.log(m.tail[slot, SHARE]) > _FAR_DECAY
    runs.aftermath = _AFTERMATH if is_far else max(runs.aftermath - 1, 0.0)
    return bool(is_far or (runs.aftermath > 0 and score > m.tail[slot, START]))


@helper
def _learn(m: CalibrationState, slot: int, score: float, p: float, is_far: bool) -> None:
    runs: Any = m.runs[slot]
    change = 1.0 if p < _STRAINS_BELOW or is_far else -_TOLERATED_SHARE
    m.strain[slot] = max(m.strain[slot] + change, 0.0)
    if m.grace[slot] or not is_far:
        add(m, slot, min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE))
        if p < _HIGH_SHARE:
            runs.highs = min(runs.highs + 1, _CLUMPS_REMEMBERED)
            runs.before_high += (runs.recent - runs.before_high) / runs.highs
        runs.recent += _CLUMP_RATE * ((p < _HIGH_SHARE) - runs.recent)
    m.grace[slot] = max(m.grace[slot] - 1, 0)


@kernel
def _calibrate(m: CalibrationState, rows: Scores, as_log: bool, settles: bool, out: Floats) -> None:
    """If it `settles`, a row with no score merges whatever its key has buffered."""
    for row, slot in enumerate(rows.slot):
        score = rows.score[row]
        p, surprise = _probability(m, slot, score)
        floor = rows.least[row] if len(rows.least) and rows.least[row] > 0 else 0.0
        out[row] = p
        if as_log and not math.isnan(p):
            out[row] = max(-math.log(p) if math.isnan(surprise) else surprise, floor)
        elif not math.isnan(p):
            if not math.isnan(surprise):
                heavier = power_law_surprise(m, slot, score, _clump(m.runs[slot]))
                out[row] = math.exp(-min(surprise, heavier))
            out[row] = min(out[row] / m.share, 1.0)
            if len(rows.most) and out[row] < 0.01:
                out[row] = max(out[row], math.exp(-rows.most[row]))
            out[row] = max(min(out[row], math.exp(-floor)) if floor else out[row], SMALLEST_P)
        if not rows.learn[row] or (math.isnan(score) and not settles):
            continue
        total = total_weight(m, slot)
        waiting, has_restarted = m.buffered[slot], False
        due = math.isnan(score)
        if not due:
            is_plain = len(rows.is_plain) > 0 and rows.is_plain[row]
            _learn(m, slot, score, p, _is_far(m, slot, score, surprise) and not is_plain)
            due = m.buffered[slot] >= min(BUFFER, max(_FEWEST_SCORES, total / 3))
            if m.strain[slot] >= PATIENCE:
                m.strain[slot], m.grace[slot] = 0.0, PATIENCE
                has_restarted = due = True
        if due and total + m.buffered[slot] > 0:
            # Early scores come from a poorer model, so their weight fades as the stream grows.
            decay = 1.0 - waiting / min(MEMORY, 2 * total + _YOUTH)
            merge(m, slot, _WEIGHT_AFTER_RESTART / total if has_restarted else decay)
            fit_tail(m, slot)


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
            tail=reals(4),
            strain=amounts(),
            grace=counts(fill=PATIENCE // 10),
            runs=named(fields="recent before_high highs aftermath"),
            share=share,
            scratch=np.zeros((3, CENTROIDS)),
        )

    def probabilities(self, rows: Scores) -> Floats:
        return self._run(rows, as_log=False)

    def surprises(self, rows: Scores) -> Floats:
        """-log p on the fitted tail alone, and with no ceiling: a scale on which to join scores."""
        return self._run(rows, as_log=True)

    def settle(self, slots: Ints) -> None:
        """Take the buffered scores into account now."""
        nothing, every = np.full(len(slots), np.nan), np.ones(len(slots), np.bool_)
        rows = Scores(slots, nothing, every, every, nothing, nothing)
        _calibrate(self.model, rows, False, True, nothing.copy())

    def loosen(self, keys: int) -> None:
        """Keep the past scores only as a first guess, since the next ones will differ."""
        m = self.model
        total = m.rank[:keys].max(axis=1, keepdims=True)
        m.rank[:keys] *= _WEIGHT_AFTER_RESTART / np.maximum(total, _WEIGHT_AFTER_RESTART)
        m.grace[:keys] = PATIENCE // 10
        self.settle(np.arange(keys))

    def _run(self, rows: Scores, as_log: bool) -> Floats:
        out = np.empty_like(rows.score)
        _calibrate(self.model, rows, as_log, False, out)
        return out
