"""How high a statistic often gets: a high rank among the peaks of its past stretches of records.

Peaks count events, not records, so a long incident weighs no more than a short one, and nothing is
assumed of the distribution. What comes more often than the rank allows is normal.
"""

from typing import Any, NamedTuple

from onad_cli.numerics.arrays import Array, Floats, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, amounts, named, singles
from onad_cli.numerics.vectors import fill

# Well above any rank in use: a peak that was pushed out is not there when older ones expire.
_KEPT = 32
_STRETCHES_REMEMBERED = 400
_TYPICAL_MEMORY = 100.0
# The usual peak over the typical one: at most this for normal noise, and never taken for more
# than the second, since a statistic that is mostly zero has no typical peak.
_NORMAL_RATIO, _LARGEST_RATIO = 1.45, 4.0
_LARGEST = 1e30


class Peaks(NamedTuple):
    """For each of some groups, several statistics whose stretches end together."""

    stretch: Array
    peak: Floats
    usual: Floats
    typical: Floats
    """The geometric mean of the peaks."""
    highest: Singles
    ages: Singles
    length: float
    least_rank: float
    rank_share: float
    follows_tail: bool


def peaks(
    groups: int,
    statistics: int,
    length: int,
    least_rank: int,
    rank_share: float,
    follows_tail: bool = True,
) -> Keyed:
    """The usual peak is that of rank `least_rank`, plus this share of the stretches remembered."""
    part = Keyed()
    part.declare(
        Peaks,
        stretch=named(groups, fields="records ended is_spent"),
        peak=amounts(groups, statistics),
        usual=amounts(groups, statistics),
        typical=amounts(groups, statistics),
        follows_tail=follows_tail,
        highest=singles(groups, statistics, _KEPT),
        ages=singles(groups, statistics, _KEPT),
        length=float(length),
        least_rank=float(least_rank),
        rank_share=rank_share,
    )
    return part


@helper
def note(p: Peaks, slot: int, group: int, statistic: int, value: float) -> None:
    if value > p.peak[slot, group, statistic] and not p.stretch[slot, group].is_spent:
        p.peak[slot, group, statistic] = min(value, _LARGEST)


@routine
def _rank(highest: Singles, ages: Singles, peak: float) -> None:
    """Drop the peaks that are too old, and put this one in its place, highest first."""
    kept = 0
    for at in range(_KEPT):
        if ages[at] + 1 < _STRETCHES_REMEMBERED:
            highest[kept], ages[kept] = highest[at], ages[at] + 1
            kept += 1
    for at in range(kept, _KEPT):
        highest[at] = ages[at] = 0.0
    at = _KEPT - 1
    if peak > highest[at]:
        while at and highest[at - 1] < peak:
            highest[at], ages[at], at = highest[at - 1], ages[at - 1], at - 1
        highest[at], ages[at] = peak, 0.0


@routine
def _end_stretch(p: Peaks, slot: int, group: int, ended: float) -> None:
    # While there are few stretches, two thirds of them lie below the usual peak.
    rank = min(p.least_rank + p.rank_share * min(ended, _STRETCHES_REMEMBERED), ended / 3 + 1)
    place = int(rank) - 1 if 1 <= rank <= _KEPT else _KEPT - 1
    for statistic in range(p.peak.shape[2]):
        highest = p.highest[slot, group, statistic]
        peak, typical = p.peak[slot, group, statistic], p.typical[slot, group, statistic]
        _rank(highest, p.ages[slot, group, statistic], peak)
        usual = float(highest[place])
        if usual > 0 and p.follows_tail:
            peak = min(max(peak, usual / _LARGEST_RATIO), usual)
            typical = typical or peak
            typical *= (peak / typical) ** (1 / min(ended, _TYPICAL_MEMORY))
            # A heavy tail climbs as steeply past the usual peak as it did up to it.
            usual *= max(min(usual / typical, _LARGEST_RATIO) / _NORMAL_RATIO, 1.0)
        p.usual[slot, group, statistic], p.peak[slot, group, statistic] = usual, 0.0
        p.typical[slot, group, statistic] = typical


@routine
def start_over(p: Peaks, slot: int, group: int) -> None:
    """The usual peaks stand until the next stretch ends."""
    p.stretch[slot, group].ended = 0.0
    for statistic in range(p.peak.shape[2]):
        p.peak[slot, group, statistic] = p.typical[slot, group, statistic] = 0.0
        fill(p.highest[slot, group, statistic], 0.0)


@helper
def count_record(p: Peaks, slot: int, group: int, in_incident: bool) -> None:
    """An incident that outlasts its stretch gives no second peak."""
    stretch: Any = p.stretch[slot, group]
    stretch.is_spent *= in_incident
    stretch.records += not stretch.is_spent
    if stretch.records >= p.length:
        stretch.records, stretch.ended, stretch.is_spent = 0.0, stretch.ended + 1, in_incident
        _end_stretch(p, slot, group, stretch.ended)
