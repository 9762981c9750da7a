"""Times, as seconds since 1970: in any common form, as epochs, or by a given pattern."""

import functools
import math
import re
import time
from datetime import UTC, datetime, tzinfo

import numpy as np

from onad_cli.core.errors import UsageError
from onad_cli.core.text import Text
from onad_cli.formats.numbers import MISSING, UNREADABLE
from onad_cli.formats.time_kernel import (
    ANY_ORDER,
    DAY_FIRST,
    LOCAL,
    MONTH_FIRST,
    MOST_TOKENS,
    Calendar,
    from_digits,
    parse_cells,
)
from onad_cli.formats.time_kernel import TIME as TIME
from onad_cli.numerics.arrays import Bytes, Floats
from onad_cli.numerics.zones import DAY, from_local, repeats

REPEATED = LOCAL
"""The status of a time in an hour that the clocks repeat. It is given as in the first round."""
_ORDERS = {None: ANY_ORDER, "day": DAY_FIRST, "month": MONTH_FIRST}
_DIGITS_FROM, _DIGITS_TO = 1900e10, 2200e10


@functools.lru_cache(maxsize=1)
def _latest_date(day: float) -> int:
    """A log's clock may be ahead of ours by a time zone or so."""
    return int(time.strftime("%Y%m%d", time.gmtime((day + 2) * DAY)))


def parse_times(
    text: Text, pattern: str | None, zone: str | None, order: str | None = None
) -> tuple[Floats, Bytes]:
    """Each cell's time, NaN if it has none, and its status. Bare numbers are not read here."""
    if pattern:
        distinct, inverse = text.distinct()
        seconds = np.array([_by_pattern(cell, pattern, zone) for cell in distinct], float)[inverse]
        status = np.where(np.isnan(seconds), UNREADABLE, TIME).astype(np.uint8)
    else:
        seconds, status = np.empty(len(text)), np.empty(len(text), np.uint8)
        calendar = Calendar(_ORDERS[order], _latest_date(time.time() // DAY))
        parse_cells(*text.spans, calendar, np.zeros((MOST_TOKENS, 4), np.int64), seconds, status)
        _place(seconds, status, zone)
    status[text.start == text.end] = MISSING
    return seconds, status


def _place(seconds: Floats, status: Bytes, zone: str | None) -> None:
    """From the clock of that zone, where a time has no offset."""
    if len(local := (status == LOCAL).nonzero()[0]):
        status[local] = (
            np.where(repeats(seconds[local], zone) > 0, REPEATED, TIME) if zone else TIME
        )
        seconds[local] = from_local(seconds[local], zone) if zone else seconds[local]


def date_order_of(text: Text) -> str | None:
    """`day` or `month`, if more of these dates can be read with that first."""
    day, month = ((parse_times(text, None, None, o)[1] == TIME).sum() for o in ("day", "month"))
    return None if day == month else "day" if day > month else "month"


@functools.lru_cache(maxsize=256)
def _by_pattern(cell: str, pattern: str, zone: str | None) -> float:
    from zoneinfo import ZoneInfo

    try:
        moment = datetime.strptime(cell.strip(), pattern)
    except ValueError:
        return math.nan
    except re.error:
        raise UsageError(f"the time format '{pattern}' has the same directive twice") from None
    is_utc = "%Z" in pattern and re.search("UTC|GMT", cell, re.IGNORECASE)
    if "%Z" in pattern and not (is_utc or moment.tzinfo):
        # Python takes the names of the host's own zone too, and then ignores them.
        return math.nan
    place: tzinfo = moment.tzinfo or (ZoneInfo(zone) if zone and not is_utc else UTC)
    return moment.replace(tzinfo=place).timestamp()


def from_epoch(numbers: Floats) -> Floats:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    size = np.abs(numbers)
    unit = np.where(size < 1e14, np.where(size < 1e11, 1, 1e3), np.where(size < 1e17, 1e6, 1e9))
    seconds: Floats = numbers / unit
    return seconds


def from_numbers(numbers: Floats, status: Bytes, zone: str | None) -> Floats:
    """Epochs, or a date and a time in 14 digits. It makes the status of numbers that of times."""
    seconds = from_epoch(numbers)
    status[status < MISSING] = TIME
    if len(rows := ((numbers > _DIGITS_FROM) & (numbers < _DIGITS_TO)).nonzero()[0]):
        from_digits(numbers[rows], found := np.empty(len(rows)))
        seconds[rows], status[rows] = found, np.where(np.isnan(found), UNREADABLE, LOCAL)
        _place(seconds, status, zone)
    return seconds
