"""The words that surge at the same time of day again and again, as a nightly job's messages do."""

import math
from typing import Any

from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import PerKey, named
from onad_cli.numerics.zones import DAY, WEEK

# A job has a few kinds of message, and a host a few jobs.
_KEPT = 24
_LEEWAY_SECONDS, _LONGEST_RUN_SECONDS = 1800.0, DAY / 4
# One return at the same time can be chance. A weekly job may be a little late too.
_RETURNS_NEEDED, _LONGEST_WAIT = 2, WEEK + DAY
_LARGER = 1.5


def timetable(views: int) -> PerKey:
    """When a word's last run began; the length and height of its first runs; how often it has come
    back on time."""
    return named(views, _KEPT, fields="word start length peak returns")


@helper
def _place_of(runs: Array, word: float, time: float) -> int:
    """Or else that of the oldest, where one that has come back counts as younger."""
    oldest, earliest = 0, math.inf
    for at, run in enumerate(runs):
        if run.word == word:
            return at
        start = run.start + _LONGEST_WAIT * (run.returns > 0) if run.start <= time else -math.inf
        if start < earliest:
            oldest, earliest = at, start
    return oldest


@routine
def is_on_time(runs: Array, word: float, surge: float, time: float, learn: bool) -> bool:
    """Whether this surge is one that comes at this time, and is no longer or higher than usual."""
    run: Any = runs[_place_of(runs, word, time)]
    waited = time - run.start
    late = (waited + _LEEWAY_SECONDS) % DAY - _LEEWAY_SECONDS
    is_known = run.word == word and -_LEEWAY_SECONDS <= waited < _LONGEST_WAIT
    if learn and not (is_known and waited < _LONGEST_RUN_SECONDS):
        if is_known and late <= _LEEWAY_SECONDS:
            run.start, run.returns, late = time, run.returns + 1, 0.0
        elif not (is_known and run.returns >= _RETURNS_NEEDED):
            run.word, run.start, run.length, run.peak, run.returns = word, time, 0.0, 0.0, 0.0
            late = 0.0
    if learn and run.returns < _RETURNS_NEEDED:
        run.length, run.peak = max(run.length, late), max(run.peak, surge)
    is_alike = late <= run.length + _LEEWAY_SECONDS and surge <= _LARGER * run.peak
    return bool(is_known and run.returns >= _RETURNS_NEEDED and is_alike)
