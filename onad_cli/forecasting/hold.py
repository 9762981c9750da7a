"""An incident teaches nothing: while a column is far from its slow level, that level is held.

So the incident is flagged while it lasts, and the way back is no news. A change that outlasts the
hold is the new normal.
"""

from typing import Any

from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import PerKey, named
from onad_cli.numerics.zones import DAY

LONGEST_RECORDS, LONGEST_SECONDS = 250.0, 3 * DAY
# Where records are days apart, the time alone would accept a change at once.
_FEWEST_RECORDS = 12.0
# A young column has seen too little to insist: it holds for a fifth of its age at most.
_SHARE_OF_AGE = 0.2
_CALM_RECORDS = 3


def holds(width: int) -> PerKey:
    return named(width, fields="records since calm is_shift offset last_surprise", history=True)


@helper
def follow(
    hold: Any, is_odd: bool, is_shift: bool, has_returned: bool, error: float, time: float
) -> None:
    """`error` is that of the slow forecast. Only while it `is_shift` are quick smoothers held."""
    if not hold.records:
        hold.since, hold.offset = time, error
    hold.offset += 0.2 * (error - hold.offset)
    hold.is_shift = is_shift
    hold.calm = 0.0 if is_odd else hold.calm + 1
    hold.records += is_odd
    if hold.calm >= _CALM_RECORDS or (has_returned and not is_odd):
        hold.records = 0.0


@helper
def has_lasted(hold: Any, time: float, age: float) -> bool:
    is_long = hold.records > _FEWEST_RECORDS and time - hold.since > LONGEST_SECONDS
    return bool(is_long or hold.records >= min(LONGEST_RECORDS, _SHARE_OF_AGE * age))
