"""An incident teaches nothing: while a column is far from its slow level, that level is held.

So the incident is flagged while it lasts, and the way back is no news. A change that outlasts the
hold is the new normal, but for a while the way back from that is no news either.
"""

from typing import Any

from onad_cli.forecasting.evidence import Errors
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import named
from onad_cli.numerics.zones import DAY

LONGEST_RECORDS, LONGEST_SECONDS = 500.0, 3 * DAY
# Where records are days apart, the time alone would accept a change at once.
_FEWEST_RECORDS = 12.0
# A young column has seen too little to insist: it holds for a fifth of its age at most.
_SHARE_OF_AGE = 0.2
# Against a daily cycle, one working day that is lost or off is no new normal.
_WORKING_DAY = DAY / 2
_CALM_RECORDS = 3
# A column whose level strays by this many noises is not held for drifting: it might never be back.
_WANDERING = 3.0
# A value is back if it is within an eighth of the way, which must be wider than noise or a spike.
_NEARNESS, _LEAST_NOISES_AWAY = 8.0, 20.0
_FORMER_RECORDS = 10 * LONGEST_RECORDS


HOLD = named(fields="records since calm is_shift offset", history=True)
FORMER = named(fields="baseline level error slow_error repeats age")
"""What was normal before the last change that outlasted its hold, and at what age that was."""


@helper
def follow(
    hold: Any, is_odd: bool, is_shift: bool, has_returned: bool, e: Errors, time: float
) -> None:
    """Only while it `is_shift` are quick smoothers held."""
    if not hold.records:
        hold.since, hold.offset, is_sudden = time, e.slow, abs(e.best) > abs(e.slow) / 2
        is_odd &= is_sudden or not is_shift or e.slow_noise < _WANDERING * e.noise
    hold.offset += 0.2 * (e.slow - hold.offset)
    hold.is_shift = is_shift
    hold.calm = 0.0 if is_odd else hold.calm + 1
    hold.records += is_odd
    if hold.calm >= _CALM_RECORDS or (has_returned and not is_odd):
        hold.records = 0.0


@helper
def longest_hold(age: float) -> float:
    return min(LONGEST_RECORDS, _SHARE_OF_AGE * age)


@helper
def has_lasted(hold: Any, time: float, age: float, has_days: bool) -> bool:
    if has_days and time - hold.since < _WORKING_DAY:
        return False
    is_long = hold.records > _FEWEST_RECORDS and time - hold.since > LONGEST_SECONDS
    return bool(is_long or hold.records >= longest_hold(age))


@helper
def is_as_formerly(former: Any, age: float, former_error: float, error: float) -> bool:
    """The errors are from the former level and from the present one."""
    gap = abs(former_error - error)
    is_remembered = former.age > 0 and age < former.age + _FORMER_RECORDS
    is_near = abs(former_error) < gap / _NEARNESS and gap > _LEAST_NOISES_AWAY * former.error
    return bool(is_remembered and is_near)
