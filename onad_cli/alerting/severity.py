"""How bad an incident is."""

import math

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


def deviation_of(reason: Reason) -> float | None:
    """None unless both the value and the expected one are numbers."""
    value, expected = reason["value"], reason["expected"]
    are_numbers = isinstance(value, int | float) and isinstance(expected, int | float)
    return float(value - expected) if are_numbers else None


def severity_of(surprise: float, anomalies: int, worst: Reason) -> int:
    if surprise <= UNLIKELY and anomalies < _LONG_RECORDS:
        return MINOR
    deviation = deviation_of(worst)
    is_large = deviation is None or abs(deviation) >= _LARGE_SHARE * abs(worst["expected"])
    return CRITICAL if is_large else MAJOR


def is_worse(surprise: float, anomalies: int, last_alert: float) -> bool:
    """Whether it is far worse than at its last alert, or has grown long since a minor one."""
    has_lasted = anomalies == _LONG_RECORDS and last_alert <= UNLIKELY
    return has_lasted or surprise > _WORSE_FACTOR * last_alert + _WORSE_STEP
