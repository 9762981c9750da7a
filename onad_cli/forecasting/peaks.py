"""How high a statistic often gets: a high rank among the peaks of its past stretches of records.

Peaks count events, not records, so a long incident weighs no more than a short one, and nothing is
assumed of the distribution. What comes more often than the rank allows is normal.
"""

from typing import NamedTuple

from onad_cli.numerics.arrays import Array, Singles
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import amounts, indexes, named, singles
from onad_cli.numerics.moments import LARGEST_SINGLE
from onad_cli.numerics.packed import Fields, Record
from onad_cli.numerics.seasons import bin_of
from onad_cli.numerics.vectors import fill

# Well above any rank in use: a peak that was pushed out is not there when older ones expire.
_KEPT = 48
_STRETCHES_REMEMBERED = 300
_FIRST_MEMORY = 8.0
_TYPICAL_MEMORY = 100.0
# The usual peak over the typical one: at most this for normal noise, and never taken for more
# than the second, since a statistic that is mostly zero has no typical peak.
_NORMAL_RATIO, _LARGEST_RATIO = 1.45, 4.0
# No tail climbs threefold from the peak of one stretch in ten to the usual one: incidents do.
_COMMON_SHARE, _GAP = 0.1, 3.0


class Rule(NamedTuple):
    """The usual peak is that of rank `least_rank`, plus `rank_share` of the stretches."""

    length: float
    least_rank: float
    rank_share: float
    tail: float
    """From 0 to 1: how fully a heavy tail is taken to go on as it began."""
    minds_gap: bool = False
    """Whether peaks that stand far apart from the common ones are left out, while they are few."""
    share_remembered: float = 1.0
    """Of its life. The first peaks come from a poorer forecast."""


Peaks = Record


def peak_fields(statistics: int) -> Fields:
    """For several statistics whose stretches end together."""
    return {
        "stretch": named(fields="records ended is_spent"),
        "peak": amounts(statistics),
        "usual": amounts(statistics),
        # The geometric mean of the peaks.
        "typical": amounts(statistics),
        "highest": singles(statistics, _KEPT),
        "ages": indexes(statistics, _KEPT, below=_STRETCHES_REMEMBERED),
    }


@helper
def note(p: Peaks, statistic: int, value: float) -> None:
    if value > p.peak[statistic] and not p.stretch.is_spent:
        p.peak[statistic] = min(value, LARGEST_SINGLE)


@routine
def _rank(highest: Singles, ages: Array, peak: float, memory: float) -> None:
    """Drop the peaks that are too old, and put this one in its place, highest first."""
    kept = 0
    for at in range(_KEPT):
        if ages[at] + 1 < memory:
            highest[kept], ages[kept] = highest[at], ages[at] + 1
            kept += 1
    for at in range(kept, _KEPT):
        highest[at], ages[at] = 0.0, 0
    at = _KEPT - 1
    if peak > highest[at]:
        while at and highest[at - 1] < peak:
            highest[at], ages[at], at = highest[at - 1], ages[at - 1], at - 1
        highest[at], ages[at] = peak, 0


@routine
def _end_stretch(p: Peaks, rule: Rule, ended: float) -> None:
    remembered = min(ended, _STRETCHES_REMEMBERED)
    # While there are few stretches, two thirds of them lie below the usual peak.
    rank = min(rule.least_rank + rule.rank_share * remembered, ended / 3 + 1)
    memory = min(_FIRST_MEMORY + rule.share_remembered * ended, _STRETCHES_REMEMBERED)
    place = bin_of(rank - 1, _KEPT)
    common_place = max(bin_of(_COMMON_SHARE * remembered, _KEPT), place)
    for statistic in range(len(p.peak)):
        highest = p.highest[statistic]
        peak, typical = p.peak[statistic], p.typical[statistic]
        _rank(highest, p.ages[statistic], peak, memory)
        usual, common = float(highest[place]), float(highest[common_place])
        if rule.minds_gap and usual > _GAP * common > 0:
            usual = common * _NORMAL_RATIO
        elif usual > 0:
            peak = min(max(peak, usual / _LARGEST_RATIO), usual)
            typical = typical or peak
            typical *= (peak / typical) ** (1 / min(ended, _TYPICAL_MEMORY))
            usual *= max(min(usual / typical, _LARGEST_RATIO) / _NORMAL_RATIO, 1.0) ** rule.tail
        p.usual[statistic], p.peak[statistic] = usual, 0.0
        p.typical[statistic] = typical


@routine
def start_over(p: Peaks) -> None:
    """The usual peaks stand until the next stretch ends."""
    p.stretch.ended = 0.0
    for statistic in range(len(p.peak)):
        p.peak[statistic] = p.typical[statistic] = 0.0
        fill(p.highest[statistic], 0.0)


@helper
def count_record(p: Peaks, rule: Rule, in_incident: bool) -> None:
    """An incident that outlasts its stretch gives no second peak."""
    stretch = p.stretch
    stretch.is_spent *= in_incident
    stretch.records += not stretch.is_spent
    if stretch.records >= rule.length:
        stretch.records, stretch.ended, stretch.is_spent = 0.0, stretch.ended + 1, in_incident
        _end_stretch(p, rule, stretch.ended)
