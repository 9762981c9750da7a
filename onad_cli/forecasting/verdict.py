"""A record's columns together, against how odd and how large this key's records often get."""

from typing import Any, NamedTuple

from onad_cli.forecasting.peaks import Peaks, count_record, note, peaks
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import Keyed, named

# A bar lies this many times above the usual peak: the less a statistic scatters, the closer.
_ODDNESS_MARGIN, _SIZE_MARGIN, _LASTING_MARGIN = 1.4, 1.6, 1.3
# No usual peak is taken to lie lower, or a key that never moved would alert for anything.
_LEAST_ODDNESS, _LEAST_SIZE, _LEAST_LASTING = 1.1, 2.0, 1.5
# A new key's least sizes are those of normal noise; after five stretches, half of that is left.
_YOUNG_SIZE, _YOUNG_LASTING, _YOUNG_STRETCHES = 1.2, 1.0, 5.0
# A peak counts for at most this many usual ones, so that incidents raise the bar only in steps.
_MOST_ODDNESS, _MOST_SIZE = 2.0, 3.0
# The mean size of about a dozen records, of which it takes three or more to pass the bar.
_LASTING_RATE, _MOST_LASTING = 0.15, 3.0
# The score keeps the mean size of the last few records, doubled, since incidents last.
_CARRY_RATE, _CARRY_WEIGHT, _MOST_CARRIED = 0.25, 2.0, 10.0
_RECORDS_TO_CALM = 3


class Verdicts(NamedTuple):
    oddness: Peaks
    size: Peaks
    lasting: Peaks
    recent: Array


class Bars(NamedTuple):
    oddness: float
    size: float
    lasting: float


class Totals(NamedTuple):
    """Root sums of squares over the columns. Only `whole_size` has those that came on schedule."""

    oddness: float
    size: float
    whole_size: float


class Verdict(NamedTuple):
    score: float
    sudden: float
    """In bars, as is `evidence`, which also hears a size that lasts."""
    evidence: float


def verdicts() -> Keyed:
    part = Keyed()
    parts = {
        "oddness": peaks(1, 1, length=50, least_rank=3, rank_share=0.01),
        "size": peaks(1, 1, length=25, least_rank=4, rank_share=0.04),
        # Means have no heavy tail: what climbs steeply here are incidents.
        "lasting": peaks(1, 1, length=50, least_rank=3, rank_share=0.04, follows_tail=False),
    }
    part.declare(
        Verdicts,
        recent=named(fields="carried lasting alarm", history=True),
        **{name: part.adopt(name, each) for name, each in parts.items()},
    )
    return part


@helper
def bars_of(v: Verdicts, slot: int, width: int) -> Bars:
    youth = _YOUNG_STRETCHES / (_YOUNG_STRETCHES + v.size.stretch[slot, 0].ended)
    least_size = (_LEAST_SIZE + youth * _YOUNG_SIZE) * width**0.25
    least_lasting = (_LEAST_LASTING + youth * _YOUNG_LASTING) * width**0.25
    return Bars(
        _ODDNESS_MARGIN * max(v.oddness.usual[slot, 0, 0], _LEAST_ODDNESS),
        _SIZE_MARGIN * max(v.size.usual[slot, 0, 0], least_size),
        _LASTING_MARGIN * max(v.lasting.usual[slot, 0, 0], least_lasting),
    )


@helper
def decide(v: Verdicts, slot: int, bars: Bars, t: Totals, learn: bool) -> Verdict:
    recent: Any = v.recent[slot]
    most_lasting = _MOST_LASTING * bars.lasting / _LASTING_MARGIN
    recent.lasting += _LASTING_RATE * (min(t.size, most_lasting) - recent.lasting)
    recent.carried += _CARRY_RATE * (min(t.whole_size, _MOST_CARRIED * bars.size) - recent.carried)
    sudden = max(t.oddness / bars.oddness, t.size / bars.size)
    # A record that is back to normal is no anomaly, whatever came before it.
    evidence = max(sudden, min(recent.lasting, t.size) / bars.lasting)
    recent.alarm = _RECORDS_TO_CALM + 1 if evidence > 1 else max(recent.alarm - 1, 0.0)
    if learn:
        note(v.oddness, slot, 0, 0, min(t.oddness, _MOST_ODDNESS * bars.oddness / _ODDNESS_MARGIN))
        note(v.size, slot, 0, 0, min(t.whole_size, _MOST_SIZE * bars.size / _SIZE_MARGIN))
        note(v.lasting, slot, 0, 0, recent.lasting)
        count_record(v.oddness, slot, 0, recent.alarm > 0)
        count_record(v.size, slot, 0, recent.alarm > 0)
        count_record(v.lasting, slot, 0, recent.alarm > 0)
    return Verdict(max(t.whole_size, _CARRY_WEIGHT * recent.carried), sudden, evidence)
