"""The years of times that have none, such as `Mar  5 10:00:00`."""

import time

import numpy as np

from onad_cli.formats.log_words import MONTHS, digits_end, letters_at, place_in
from onad_cli.formats.logs.cells import Cells, past_spaces, write, write_all, write_digits, written
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import routine

_NO_YEAR = np.frombuffer(b"????-", np.uint8)
_SPACE, _COLON, _DOT, _MINUS, _UPPER_T, _ZERO = b" :.-T0"
# A log's clock may be ahead of ours by a time zone or so.
_SLACK_SECONDS = 2 * 86400
_LEAP_DAY = 229


@routine
def write_yearless(out: Cells, at: int, end: int) -> tuple[int, int]:
    """Write any that starts here in ISO form. Returns where that is, and the place after it."""
    text, start = out.text, written(out)
    word, after = letters_at(text, at, end)
    month, day = place_in(word, MONTHS), past_spaces(text, after, end)
    clock = digits_end(text, day, end) + 1
    stop = clock + len("00:00:00")
    is_date = month >= 0 and day > after and 1 < clock - day <= 3 and stop <= end
    if not (is_date and text[clock - 1] == _SPACE and text[clock + 2] == text[clock + 5] == _COLON):
        return start, at
    stop = digits_end(text, stop + 1, end) if stop < end and text[stop] == _DOT else stop
    write_all(out, _NO_YEAR)
    write_digits(out, month + 1, 2)
    write(out, _MINUS)
    write(out, text[day] if clock - day == 3 else _ZERO)
    write(out, text[clock - 2])
    write(out, _UPPER_T)
    write_all(out, text[clock:stop])
    return start, stop


def _is_leap(year: Ints) -> Ints:
    return (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))  # type: ignore[no-any-return]


class Years:
    """The first block gets the latest years that put none of it in the future, and that have a
    29 February where it does. From then on, the year turns when the month falls back."""

    def __init__(self) -> None:
        self._last: tuple[int, int] | None = None

    def fill(self, text: Bytes, starts: Ints, written_at: float) -> None:
        """Put the years into the times that start at these places, if they lack them."""
        if not len(starts := starts[text[starts] == _NO_YEAR[0]]):
            return
        dates = (text[starts[:, None] + [5, 6, 8, 9]] - _ZERO) @ np.array([1000, 100, 10, 1])
        months = dates // 100
        year, month = self._last or (0, int(months[0]))
        steps = np.diff(months, prepend=month)
        # A line that is a little out of order may lie in the month before, even across New Year.
        years = year + ((steps < -1).astype(int) - (steps == 11)).cumsum()
        if not self._last:
            now = time.gmtime(min(written_at, time.time()) + _SLACK_SECONDS)
            years += now.tm_year - years[-1] - (dates[-1] > 100 * now.tm_mon + now.tm_mday)
        for row in np.flatnonzero(dates == _LEAP_DAY)[:1].tolist():
            while not _is_leap(years[row]):
                years -= 1
        self._last = int(years[-1]), int(months[-1])
        text[starts[:, None] + np.arange(4)] = _ZERO + years[:, None] // [1000, 100, 10, 1] % 10
