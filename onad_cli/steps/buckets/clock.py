"""The stream's own time, and the open bucket that each record falls in.

Small steps move the clock at once. A leap does only when enough records in a row confirm it,
so that one wrong time, or one host's wrong clock, closes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import OPEN_BUCKETS
from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.zones import DAY

LATE, TIMELESS, NO_ROOM = -1, -2, -3
CELL = np.dtype([(name, np.int64) for name in ("interval", "key", "count")])
_CLOCK = {
    "time": -math.inf,
    "first_open": -math.inf,  # the number of an interval
    "disorder": 0.0,  # the furthest that a record has been behind
    "run": 0.0,  # the records in a row that have leapt ahead, and the earliest of their times
    "run_start": 0.0,
    "width": 0.0,  # the buckets that were opened during the last interval, and during this one
    "opened": 0.0,
    "volume": 0.0,  # the same for records
    "taken": 0.0,
    "before_leap": math.inf,  # the time before the last long leap, and the records back there since
    "returned": 0.0,
    "newest": -math.inf,  # the last record's time
    "lag": math.nan,  # how far that was behind the wall clock, when `newest` was `lag_at`
    "lag_at": math.nan,
}
CLOCK = np.dtype([(name, float) for name in _CLOCK])
_LONGEST_CONFIRMATION, _RECORDS_TO_RETURN = 1000.0, 10.0
# Servers log a request when it ends, and most give up on one within five minutes.
_MOST_DISORDER = 300.0
# A stream keeps up if its records come within this long, as shippers and cron jobs pass them on.
_LONGEST_LAG = 300.0
# Local times that are taken for UTC can lie so far ahead.
_FURTHEST_ZONE = 14.5 * 3600
# Last records that have leapt by more intervals than this are taken to have a wrong time.
_LONGEST_LAST_LEAP = 60
_LAST_TIME = 253e9


class Timing(NamedTuple):
    every: float
    lateness: float
    is_elastic: bool
    """Whether the lateness grows to twice the disorder that has been seen."""


def new_clock() -> Array:
    return np.array([tuple(_CLOCK.values())], CLOCK)


def lateness_of(clock: Any, timing: Timing) -> float:
    return float(max(timing.lateness, 2 * clock["disorder"] * timing.is_elastic))


_lateness = helper(lateness_of)


def end_of(clock: Any, timing: Timing) -> float:
    """The time that a stream has reached, when no more records can confirm its last leap."""
    leap, run = float(clock["newest"]) - float(clock["time"]), clock["run"]
    is_likely = run > clock["volume"] // 2 or (run > 1 and clock["width"] <= 1)
    most = _LONGEST_LAST_LEAP * timing.every if is_likely else timing.every + timing.lateness
    is_taken = leap <= most or clock["time"] == -math.inf
    return float(max(clock["time"], clock["newest"]) if is_taken else clock["time"])


def lag_of(clock: Any, timing: Timing, heard_at: float) -> float:
    """How far the stream is behind the wall clock; NaN if it does not keep up with it."""
    lag, slack = heard_at - clock["newest"], timing.every + lateness_of(clock, timing)
    if clock["run"] and lag >= -_FURTHEST_ZONE:
        # A time that nothing has confirmed may be wrong, so it hurries no bucket.
        lag = np.fmax(max(lag, 0.0), clock["lag"] if lag < clock["lag"] - slack else np.nan)
    for each in (lag, heard_at - clock["time"]):
        if -_FURTHEST_ZONE <= each <= _LONGEST_LAG + slack:
            return float(each)
    return math.nan


@helper
def _move(c: Any, timing: Timing, time: float) -> None:
    before, step = c.time, _lateness(c, timing) / 2
    if time > c.time + step:
        c.run_start, c.run = min(c.run_start, time) if c.run else time, c.run + 1
        is_long = c.run_start - c.time > timing.every + timing.lateness
        witnesses = c.volume if is_long else c.width
        if c.run < min(max(witnesses // 2 + 1, 2.0), _LONGEST_CONFIRMATION):
            return
        if c.run_start - c.time > DAY + timing.every:
            c.before_leap = c.time if c.time > -math.inf else math.inf
        c.time, c.run_start = c.run_start, time
    c.run = 1.0 if time > c.time + step else 0.0
    c.time = c.time if c.run else max(c.time, time)
    if c.time > before:
        if math.floor(c.time / timing.every) > before / timing.every:
            c.width, c.volume, c.opened, c.taken = c.opened, c.taken, 0.0, 0.0
        c.first_open = max(c.first_open, np.floor((c.time - _lateness(c, timing)) / timing.every))


@helper
def _find(cells: Array, table: Ints, interval: int, key: int) -> int:
    """The bucket's place in the table, which holds 0 if it has none yet."""
    place = (key + interval * 0x9E3779B1) & (len(table) - 1)
    while table[place]:
        cell: Any = cells[table[place] - 1]
        if cell.key == key and cell.interval == interval:
            break
        place = (place + 1) & (len(table) - 1)
    return int(place)


@kernel
def index_cells(cells: Array, table: Ints) -> None:
    for at, cell in enumerate(cells):
        table[_find(cells, table, cell.interval, cell.key)] = at + 1


@kernel
def place_rows(
    clock: Array,
    timing: Timing,
    cells: Array,
    used: int,
    table: Ints,
    times: Floats,
    keys: Ints,
    out: Ints,
) -> tuple[int, int]:
    """Give each row its bucket. Returns the buckets in use, and the rows that were dealt with.

    It stops early where the stream turns out to have gone back from a wrong leap.
    """
    c: Any = clock[0]
    for row, time in enumerate(times):
        if not abs(time) < _LAST_TIME:
            out[row] = TIMELESS
            continue
        interval = math.floor(time / timing.every)
        if c.disorder < c.time - time <= _MOST_DISORDER:
            c.disorder = c.time - time
        if interval < c.first_open:
            is_back = c.before_leap - _lateness(c, timing) <= time < c.time - DAY
            c.returned = (c.returned + 1) * is_back
            if c.returned >= _RECORDS_TO_RETURN:
                return used, row
            out[row] = LATE
            continue
        c.returned, c.newest = 0.0, time
        _move(c, timing, time)
        c.taken += 1
        place = _find(cells, table, interval, keys[row])
        if not table[place] and used < OPEN_BUCKETS:
            cells[used].interval, cells[used].key, cells[used].count = interval, keys[row], 0
            used = table[place] = used + 1
            c.opened += 1
        out[row] = table[place] - 1 if table[place] else NO_ROOM
        cells[max(out[row], 0)].count += out[row] >= 0
    return used, len(times)
