"""The values that a column can take, and how often its odd ones come, if it has only a few."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.forecasting.hold import LONGEST_RECORDS
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import named
from onad_cli.numerics.packed import Fields
from onad_cli.numerics.shares import accepted, arrive, recent_counts

_KEPT = 8
# A lead of the first number of votes does not come about among values that seldom repeat.
_SURE_VOTES, _MOST_VOTES = 10, 100.0
# Twice can be one incident and its echo.
_TIMES_TO_BE_FAMILIAR = 2


class Acquaintance(NamedTuple):
    is_familiar: bool
    surge: float


REPERTOIRE: Fields = {
    "has_been": named(fields="negative fractional mostly votes"),
    # How many records have had each value, and in how many separate runs.
    "odd": named(_KEPT, fields="value times visits"),
    "recent": recent_counts(_KEPT),
}


@helper
def learn_kind(has_been: Any, value: float) -> None:
    has_been.negative = has_been.negative or value < 0
    has_been.fractional = has_been.fractional or value != np.floor(value)
    # Boyer and Moore's vote.
    has_been.mostly = has_been.mostly if has_been.votes else value
    has_been.votes = min(has_been.votes + (1 if value == has_been.mostly else -1), _MOST_VOTES)


@helper
def commonest_value(has_been: Any) -> float:
    """The value that most records have, or NaN."""
    return float(has_been.mostly) if has_been.votes > _SURE_VOTES else math.nan


@routine
def meet(
    known: Array, lately: Array, value: float, now: float, age: float, is_run: bool, learn: bool
) -> Acquaintance:
    """`now` counts all records, and `age` those learned. The rarest value gives way."""
    place = 0
    for at in range(_KEPT):
        is_rarer = known[at].times < known[place].times and known[place].value != value
        place = at if known[at].value == value or is_rarer else place
    odd: Any = known[place]
    recent: Any = lately[place]
    if odd.value != value:
        if not learn:
            return Acquaintance(False, 0.0)
        odd.value, odd.times, odd.visits = value, 0.0, 0.0
    found = Acquaintance(odd.visits >= _TIMES_TO_BE_FAMILIAR, arrive(recent, now, odd.times, age))
    if learn:
        odd.times = accepted(recent, odd.times + 1, age, LONGEST_RECORDS)
        odd.visits += not is_run
    return found
