"""A record's columns together, against how odd and how large this key's records often get.

Any of four things raises an alarm: oddness, a sudden size, a size that lasts, or a new extreme.
"""

import math
from typing import Any, NamedTuple

from onad_cli.forecasting.peaks import Peaks, Rule, count_record, note, peak_fields, start_over
from onad_cli.forecasting.size import KNEE
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import named
from onad_cli.numerics.moments import softened, unsoftened
from onad_cli.numerics.packed import Fields, Record


class Test(NamedTuple):
    margin: float
    """Its bar over the usual peak: the less a statistic scatters, the closer."""
    least: float
    """No usual peak is taken to lie lower, or a key that never moved would alert for anything."""
    least_when_new: float


_ODDNESS = Test(1.4, 1.15, 1.3)
_SUDDEN = Test(2.1, 1.5, 3.0)
_LASTING = Test(1.4, 1.0, 3.5)
# Sizes are judged by a rank that incidents seldom reach, and means have less of a tail.
_ODDNESS_PEAKS = Rule(length=50.0, least_rank=4.0, rank_share=0.02, tail=1.0, share_remembered=0.7)
_SUDDEN_PEAKS = Rule(length=25.0, least_rank=5.0, rank_share=0.05, tail=0.75)
_LASTING_PEAKS = Rule(length=50.0, least_rank=7.0, rank_share=0.04, tail=0.5)
# At this age, the least peaks are halfway down.
_YOUTH = 125.0
# A size is measured in root mean squares, which have taken in most of a heavy tail already.
_CAUTION_FOR_SIZE = 0.25
# The peak of a root sum of squares grows a little more slowly than its mean does.
_GROWTH_WITH_WIDTH = 0.4
# A lasting size is the mean of about 20 records, of which it takes several to pass the bar.
_LASTING_RATE, _MOST_LASTING = 0.1, 3.0
# Oddness raises its bar only in steps, and not at all in an incident that three sizes confirm.
_MOST_ODDNESS, _SIZES_TO_CONFIRM = 2.0, 3
_RECORDS_TO_CALM = 3
# A new extreme raises a minor alarm, and leaves it to the other measures to say how bad it is.
_MOST_BEYOND = 1.2
# Evidence that piles up makes an incident surer, and no worse. Only a sudden size goes further.
_MOST_BARS = 3.0
# Large sizes are softened, and this undoes enough of it for five times worse to alert again.
_STEEPER = 1.3
# Incidents last, so the score keeps its means over about 7 records, doubled, and 40, halved.
_NEAR_RATE, _FAR_RATE, _MOST_CARRIED = 0.25, 0.05, 40.0


Verdicts = Record
VERDICTS: Fields = {
    "learned": named(fields="records oddness confirmations has_moved"),
    "recent": named(fields="near far lasting alarm", history=True),
    **dict.fromkeys(("oddness", "sudden", "lasting"), peak_fields(1)),
}


class Measures(NamedTuple):
    oddness: float
    sudden: float
    lasting: float


class Verdict(NamedTuple):
    """For each row. The last two are in bars."""

    score: Floats
    at_once: Floats
    evidence: Floats
    """It also hears a size that lasts."""
    blame: Floats


@helper
def _usual(p: Peaks, test: Test, youth: float, growth: float) -> float:
    least = test.least + youth * (test.least_when_new - test.least)
    return float(max(p.usual[0], least * growth))


@helper
def _score(recent: Any, size: float, most: float) -> float:
    recent.near += _NEAR_RATE * (min(size, most) - recent.near)
    recent.far += _FAR_RATE * (min(size, most) - recent.far)
    return float(max(size, 2 * recent.near) + recent.far / 2)


@helper
def _learn(v: Verdicts, oddness: float, sudden: float, is_large: bool, has_moved: bool) -> None:
    learned = v.learned
    in_incident = v.recent.alarm > 0
    learned.records += 1
    learned.oddness = max(learned.oddness, oddness)
    learned.confirmations += is_large
    if not in_incident:
        note(v.oddness, 0, learned.oddness * (learned.confirmations < _SIZES_TO_CONFIRM))
        count_record(v.oddness, _ODDNESS_PEAKS, False)
        learned.oddness = learned.confirmations = 0.0
    note(v.sudden, 0, sudden)
    note(v.lasting, 0, v.recent.lasting)
    # A stretch waits for a move, or a column that seldom moves would have no usual peak at all.
    learned.has_moved = has_moved or (learned.has_moved and v.sudden.stretch.records > 0)
    if learned.has_moved or v.sudden.stretch.records + 1 < _SUDDEN_PEAKS.length:
        count_record(v.sudden, _SUDDEN_PEAKS, in_incident)
    count_record(v.lasting, _LASTING_PEAKS, in_incident)


@helper
def _totals(findings: Array) -> tuple[float, Measures]:
    """Root sums of squares; for oddness of eighth powers, so that one odd column is not diluted."""
    score, oddness, sudden, lasting = math.nan, 0.0, 0.0, 0.0
    for found in findings:
        if not math.isnan(found.score):
            score = found.score**2 + (score if score > 0 else 0.0)
            oddness, sudden = oddness + found.oddness**8, sudden + found.sudden**2
            lasting += found.lasting**2
    oddness = math.sqrt(math.sqrt(math.sqrt(oddness)))
    return math.sqrt(score), Measures(oddness, math.sqrt(sudden), math.sqrt(lasting))


@helper
def _states(findings: Array) -> tuple[bool, bool]:
    """Whether any column has moved, and whether any is settled."""
    moved = settled = 0.0
    for found in findings:
        moved, settled = moved + found.has_moved, settled + found.is_settled
    return moved > 0, settled > 0


@helper
def _caution(findings: Array) -> float:
    """That of the oddest column."""
    oddest = 0
    for column in range(1, len(findings)):
        oddest = column if findings[column].oddness > findings[oddest].oddness else oddest
    return float(findings[oddest].caution)


@kernel
def decide(verdicts: Array, slots: Ints, learn: Flags, findings: Array, out: Verdict) -> None:
    growth, knee = len(findings) ** _GROWTH_WITH_WIDTH, KNEE * math.sqrt(len(findings))
    for row, slot in enumerate(slots):
        v: Verdicts = verdicts[slot, 0]
        recent = v.recent
        youth = _YOUTH / (_YOUTH + v.learned.records)
        usual = Measures(
            _usual(v.oddness, _ODDNESS, youth, 1.0),
            _usual(v.sudden, _SUDDEN, youth, growth),
            _usual(v.lasting, _LASTING, youth, growth),
        )
        caution = _caution(findings[:, row])
        bars = Measures(
            _ODDNESS.margin * usual.oddness * caution,
            softened(_SUDDEN.margin * usual.sudden * caution**_CAUTION_FOR_SIZE, knee),
            _LASTING.margin * usual.lasting,
        )
        beyond = 0.0
        for column, found in enumerate(findings[:, row]):
            # Each column has its own chance of a new extreme, so the margin grows faster.
            own = min(found.beyond / growth**2, _MOST_BEYOND)
            beyond = max(beyond, own)
            size = max(found.sudden / bars.sudden, found.lasting / bars.lasting, own)
            out.blame[row, column] = max(found.oddness / bars.oddness, size) ** 4
        size, total = _totals(findings[:, row])
        out.score[row] = out.at_once[row] = out.evidence[row] = size
        if math.isnan(size):
            continue
        out.score[row] = _score(recent, size, _MOST_CARRIED * math.sqrt(growth))
        counted = min(total.lasting, _MOST_LASTING * usual.lasting)
        recent.lasting += _LASTING_RATE * (counted - recent.lasting)
        # A record that is back to normal is no anomaly, whatever came before it.
        lasting = min(recent.lasting, total.lasting) / bars.lasting
        sudden = total.sudden / bars.sudden
        out.at_once[row] = max(
            min(total.oddness / bars.oddness, _MOST_BARS), sudden**_STEEPER, beyond
        )
        out.evidence[row] = max(out.at_once[row], lasting)
        recent.alarm = _RECORDS_TO_CALM + 1 if out.evidence[row] > 1 else max(recent.alarm - 1, 0.0)
        if learn[row]:
            has_moved, is_settled = _states(findings[:, row])
            if not is_settled and v.oddness.stretch.ended:
                # The peaks so far were those of forecasts that have all been given up.
                start_over(v.oddness)
            oddness = min(total.oddness, _MOST_ODDNESS * usual.oddness)
            is_large = max(sudden, lasting) > 1
            # The sudden bar is set on the plain scale: twice a softened peak could be out of reach.
            _learn(v, oddness, unsoftened(total.sudden, knee), is_large, has_moved)
