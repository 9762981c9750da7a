"""Syslog: RFC 3164, RFC 5424, and the files that rsyslog and journalctl write."""

import numpy as np

from onad_cli.formats.log_words import digits_end, is_digit, time_end
from onad_cli.formats.logs.cells import (
    Cells,
    line_kernel,
    past_spaces,
    put,
    word_end,
    write_all,
    written,
)
from onad_cli.formats.logs.records import LogRecords
from onad_cli.formats.logs.text import (
    DATA,
    FACILITY,
    HOST,
    LEVEL,
    MESSAGE_ID,
    PID,
    PROGRAM,
    TIME,
    TextParser,
    put_message,
    read_text,
)
from onad_cli.formats.logs.years import write_yearless
from onad_cli.formats.registry import SYSLOG
from onad_cli.numerics.arrays import Bytes
from onad_cli.numerics.jit import helper, routine

_LESS, _MORE, _SPACE, _COLON, _OPEN, _CLOSE, _MINUS, _ONE, _BACKSLASH, _QUOTE = b'<> :[]-1\\"'
_LONGEST_TAG, _HIGHEST_PRIORITY = 64, 191


def _names(names: str) -> Bytes:
    return np.array([list(name.encode().ljust(8)) for name in names.split()], np.uint8)


_LEVELS = _names("emerg alert crit err warning notice info debug")
_FACILITIES = _names(
    "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock "
    + " ".join(f"local{number}" for number in range(8))
)


@routine
def _put_name(out: Cells, code: int, name: Bytes) -> None:
    start = written(out)
    write_all(out, name[: word_end(name, 0, len(name))])
    put(out, code, start, written(out))


@helper
def _priority(out: Cells, start: int, end: int) -> int:
    """Returns the place after it."""
    text, priority = out.text, 0
    stop = digits_end(text, start + 1, min(end, start + 4))
    if text[start] != _LESS or stop == start + 1 or stop == end or text[stop] != _MORE:
        return start
    for at in range(start + 1, stop):
        priority = 10 * priority + int(text[at]) - 48
    if priority > _HIGHEST_PRIORITY:
        return start
    _put_name(out, FACILITY, _FACILITIES[priority >> 3])
    _put_name(out, LEVEL, _LEVELS[priority & 7])
    return stop + 1


@helper
def _read_5424(out: Cells, at: int, end: int) -> bool:
    text = out.text
    for code in (TIME, HOST, PROGRAM, PID, MESSAGE_ID):
        start, at = at + 1, word_end(text, at + 1, end)
        if at + 1 >= end:
            return False
        put(out, code, start, start if at == start + 1 and text[start] == _MINUS else at)
    start = at = at + 1
    while at < end and text[at] == _OPEN:
        is_quoted = False
        while at < end and (is_quoted or text[at] != _CLOSE):
            is_quoted ^= text[at] == _QUOTE
            at += 1 + (text[at] == _BACKSLASH)
        at += 1
    if at > end or (at == start and text[at] != _MINUS):
        return False
    put(out, DATA, start, at)
    at = past_spaces(text, max(at, start + 1), end)
    has_mark = at + 2 < end and text[at] == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF
    put_message(out, at + 3 * has_mark, end)
    return True


@helper
def _tag(out: Cells, start: int, end: int) -> int:
    """`name:` or `name[pid]:`. Only the second may have spaces. Returns the place after it."""
    text, has_spaces = out.text, False
    for at in range(start, min(end, start + _LONGEST_TAG)):
        stop = digits_end(text, at + 1, end) if text[at] == _OPEN else end
        if at + 1 < stop < end and text[stop] == _CLOSE:
            has_colon = stop + 1 < end and text[stop + 1] == _COLON
            if has_colon or not has_spaces:
                put(out, PROGRAM, start, at)
                put(out, PID, at + 1, stop)
                return stop + 1 + has_colon
        if text[at] == _COLON and (at + 1 == end or text[at + 1] == _SPACE):
            put(out, PROGRAM, start, start if has_spaces else at)
            return start if has_spaces else at + 1
        has_spaces |= text[at] == _SPACE
    return start


@helper
def _read_syslog(out: Cells, start: int, end: int) -> bool:
    text, at = out.text, _priority(out, start, end)
    if start < at < end - 1 and text[at] == _ONE and text[at + 1] == _SPACE:
        return _read_5424(out, at + 1, end)
    time, after = write_yearless(out, at, end)
    if after > at:
        put(out, TIME, time, written(out))
    elif at < end and is_digit(text[at]):
        after = time_end(text, at, end)
        put(out, TIME, at, after)
    if not at < after < end or text[after] != _SPACE:
        return False
    at = past_spaces(text, after, end)
    after = word_end(text, at, end)
    # A program that writes to the local socket leaves the host out.
    if text[after - 1] != _COLON:
        put(out, HOST, at, after)
        at = past_spaces(text, after, end)
    put_message(out, past_spaces(text, _tag(out, at, end), end), end)
    return True


@helper
def _read_line(out: Cells, start: int, end: int) -> bool:
    before = out.used[0].cells
    if _read_syslog(out, start, end):
        return True
    out.used[0].cells = before
    return read_text(out, start, end)


class _SyslogRecords(LogRecords):
    format = SYSLOG


class SyslogParser(TextParser):
    records = _SyslogRecords
    kernel = line_kernel(_read_line)
    always = range(FACILITY)
