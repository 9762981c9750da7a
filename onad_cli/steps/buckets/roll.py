"""The keys that are expected to report, and a row for each of them in each interval that closes."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.numerics.arrays import Array, Ints
from onad_cli.numerics.jit import helper, kernel

KNOWN = np.dtype(
    [
        *((n, np.int64) for n in ("key", "full", "empty", "silent")),
        *((n, float) for n in ("usual", "longest_pause", "usual_pause")),
    ]
)
"""Its full and empty intervals; the empty ones in a row now; its usual count; and its two longest
pauses. One outage does not make a pause usual."""
ROW = np.dtype(
    [
        *((n, np.int64) for n in ("interval", "key", "cell", "count", "silent", "retires")),
        ("surprise", float),
        ("usual", float),
    ]
)
# A key retires after as many empty intervals as it has had full ones, up to a day of minutes.
MOST_PATIENCE = 1440
# Its past is kept for a week of minutes, or one that sleeps each night would never learn that.
_REMEMBERED = 7 * MOST_PATIENCE
# A pause is remembered for at least twenty times its length.
_MOST_FADING = 0.05
# The same pause seldom lasts just as long twice.
_LONGER = 1.5
_COUNTS_REMEMBERED = 10


class Call(NamedTuple):
    stop: int
    """The first interval that stays open."""
    lists_silent: bool
    least_patience: int


@helper
def _is_retired(known: Any, least_patience: int) -> bool:
    patience = max(min(max(known.full, least_patience), MOST_PATIENCE), 2 * known.usual_pause)
    return bool(known.silent >= min(patience, _REMEMBERED))


@helper
def _faded(pause: float) -> float:
    return pause - min(pause / _REMEMBERED, _MOST_FADING)


@helper
def _answer(known: Any, count: int, least_patience: int, row: Any) -> None:
    row.key, row.count, row.usual, row.surprise = known.key, count, known.usual, 0.0
    if count:
        longest = _faded(known.longest_pause)
        known.usual_pause = max(_faded(known.usual_pause), min(longest, known.silent))
        known.longest_pause = max(longest, known.silent)
        known.full, known.empty, known.silent = known.full + 1, known.empty + known.silent, 0
        known.usual += (count - known.usual) / min(known.full, _COUNTS_REMEMBERED)
    else:
        known.silent += 1
        if known.full >= WARM_UP and known.silent > _LONGER * known.usual_pause:
            row.surprise = known.silent * math.log(
                (known.full + known.empty + 1) / (known.empty + 0.5)
            )
    row.silent = known.silent
    row.retires = _is_retired(known, least_patience)


@kernel
def call_roll(
    known: Array, count: int, spare: Array, cells: Array, place: Ints, call: Call, out: Array
) -> tuple[int, int]:
    """Whole intervals, while `out` has room. Returns how many rows there are, and how many keys.

    Keys are sorted, and cells by interval and key. `place` has the next interval and the next cell.
    """
    size = 0
    while place[0] < call.stop:
        at = stop = place[1]
        if not (count and call.lists_silent):
            place[0] = cells[at].interval if at < len(cells) else call.stop
        while stop < len(cells) and cells[stop].interval == place[0]:
            stop += 1
        if place[0] >= call.stop or size + count + stop - at > len(out):
            break
        old = kept = 0
        while old < count or at < stop:
            is_old = old < count and (at == stop or known[old].key <= cells[at].key)
            has_cell = at < stop and not (is_old and known[old].key < cells[at].key)
            own: Any = spare[kept]
            if is_old:
                spare[kept] = known[old]
            else:
                own.key, own.full, own.empty, own.silent = cells[at].key, 0, 0, 0
                own.usual = own.longest_pause = own.usual_pause = 0.0
            if not has_cell and _is_retired(own, call.least_patience):
                own.silent += call.lists_silent
            elif has_cell or call.lists_silent:
                row: Any = out[size]
                row.interval, row.cell = place[0], at if has_cell else -1
                _answer(own, cells[at].count if has_cell else 0, call.least_patience, row)
                size += 1
            is_remembered = own.full >= WARM_UP and own.silent < _REMEMBERED
            kept += is_remembered or not _is_retired(own, call.least_patience)
            old, at = old + is_old, at + has_cell
        for each in range(kept):
            known[each] = spare[each]
        count, place[0], place[1] = kept, place[0] + 1, stop
    return size, count
