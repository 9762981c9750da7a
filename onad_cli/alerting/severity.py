"""How bad an incident is."""

import math
from typing import NamedTuple

from onad_cli.core.incident import Reason

MINOR, MAJOR, CRITICAL = range(3)
# As rare as two false alarms in a row, at the default rate.
UNLIKELY = -math.log(1e-8)
# Longer than a chance excursion of a series that wanders.
_LONG_RECORDS = 100
_LARGE_SHARE = 0.5
# Far worse is a -log p a tenth above the last alert's, and this much more: about five times the
# deviation, so that evidence which only piles up alerts again seldom.
_WORSE_FACTOR, _WORSE_STEP = 1.1, 20.0
_TIMES_AS_LARGE = 5.0
# The same spike again is no news, even if it is surer.
_TIMES_TO_TURN = 1.25
_NUMBER = int | float


class Alert(NamedTuple):
    surprise: float
    deviation: float
    severity: int


def deviation_of(reason: Reason) -> float | None:
    """None unless both the value and the expected one are numbers."""
    value, expected = reason["value"], reason["expected"]
    are_numbers = isinstance(value, _NUMBER) and isinstance(expected, _NUMBER)
    return float(value - expected) if are_numbers else None


def severity_of(surprise: float, anomalies: int, worst: Reason) -> int:
    if surprise <= UNLIKELY and anomalies < _LONG_RECORDS:
        return MINOR
    deviation = deviation_of(worst)
    is_large = deviation is None or abs(deviation) >= _LARGE_SHARE * abs(worst["expected"])
    return CRITICAL if is_large else MAJOR


def is_worse(now: Alert, anomalies: int, last: Alert) -> bool:
    """Whether it has turned critical, is far worse than at its last alert, or has grown long."""
    has_grown = now.deviation >= _TIMES_TO_TURN * last.deviation or anomalies >= _LONG_RECORDS
    if now.severity == CRITICAL != last.severity and has_grown:
        return True
    if last.surprise <= UNLIKELY:
        is_news = anomalies == _LONG_RECORDS
    else:
        # A young key's p levels off, and its deviations do not.
        is_news = now.surprise >= last.surprise and now.deviation > _TIMES_AS_LARGE * last.deviation
    return is_news or now.surprise > _WORSE_FACTOR * last.surprise + _WORSE_STEP
