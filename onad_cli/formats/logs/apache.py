"""Access logs in the common and combined forms, with any further fields at the end."""

import numpy as np

from onad_cli.formats.log_words import MONTHS, digits_end, letters_at, place_in
from onad_cli.formats.logs.cells import (
    Cells,
    code_of,
    line_kernel,
    past_spaces,
    put,
    value_at,
    word_end,
    write,
    write_all,
    write_digits,
    written,
)
from onad_cli.formats.logs.parser import LogParser
from onad_cli.formats.logs.records import LogRecords
from onad_cli.formats.logs.request import put_request, word_start
from onad_cli.formats.registry import APACHE
from onad_cli.numerics.arrays import Bytes
from onad_cli.numerics.jit import helper, routine

_WORDED = "message vhost user referer agent protocol client time method path"
_VHOST, _USER, _REFERER, _AGENT, _PROTOCOL, _CLIENT, _TIME, _METHOD, _PATH = range(1, 10)
_STATUS, _BYTES, _REQUEST_TIME = range(10, 13)
_EXTRA = np.frombuffer(b"extra", np.uint8)
_SPACE, _OPEN, _CLOSE, _QUOTE, _MINUS, _COLON, _COMMA, _DOT, _EQUALS = b' []"-:,.='
_UPPER_T, _ZERO, _SLASH = b"T0/"
_TIME_BYTES = len("[10/Oct/2000:13:55:36 -0700]")
_MOST_EXTRAS = 9


@helper
def _put_given(out: Cells, code: int, start: int, end: int) -> None:
    put(out, code, start, start if end == start + 1 and out.text[start] == _MINUS else end)


@helper
def _parties(out: Cells, start: int, end: int) -> bool:
    """A virtual host may come before the client. Of a list of clients, the first counts."""
    text, user = out.text, word_start(out.text, start, end)
    identity = word_start(text, start, user - 1)
    if identity <= start:
        return False
    stop = word_end(text, start, identity)
    if stop < identity - 1 and text[stop - 1] != _COMMA:
        put(out, _VHOST, start, stop)
        start, stop = stop + 1, word_end(text, stop + 1, identity)
    _put_given(out, _CLIENT, start, stop - (text[stop - 1] == _COMMA))
    _put_given(out, _USER, user, end)
    return True


@helper
def _time(out: Cells, time: Bytes) -> bool:
    """From `10/Oct/2000:13:55:36 -0700` to ISO 8601."""
    month, start = place_in(letters_at(time, 3, 6)[0], MONTHS), written(out)
    if month < 0 or time[2] != _SLASH or time[11] != _COLON or time[20] != _SPACE:
        return False
    write_all(out, time[7:11])
    write(out, _MINUS)
    write_digits(out, month + 1, 2)
    write(out, _MINUS)
    write_all(out, time[:2])
    write(out, _UPPER_T)
    write_all(out, time[12:20])
    write_all(out, time[21:24])
    write(out, _COLON)
    write_all(out, time[24:26])
    put(out, _TIME, start, written(out))
    return True


@helper
def _request(out: Cells, start: int, end: int) -> None:
    """What is no request at all counts as the path."""
    protocol = put_request(out, start, end, _METHOD)
    if protocol < 0:
        _put_given(out, _PATH, start, end)
    else:
        put(out, _PROTOCOL, protocol, end)


@routine
def _extras(out: Cells, at: int, end: int) -> None:
    """`name=value` keeps its name. The first bare number is the request's time."""
    text, has_time, count = out.text, False, 0
    while at < end and count < _MOST_EXTRAS:
        name = at
        while at < end and text[at] > _SPACE and text[at] != _EQUALS and text[at] != _QUOTE:
            at += 1
        is_named = name < at < end and text[at] == _EQUALS
        start, stop, after = value_at(out, at + 1 if is_named else name, end)
        whole = digits_end(text, start, stop)
        fraction = (
            digits_end(text, whole + 1, stop) if whole < stop and text[whole] == _DOT else whole
        )
        if is_named:
            code = code_of(out, name, at)
        elif start < whole and fraction == stop and not has_time:
            code, has_time = _REQUEST_TIME, True
        else:
            name, count = written(out), count + 1
            write_all(out, _EXTRA)
            write_digits(out, count, 1)
            code = code_of(out, name, written(out))
        _put_given(out, code, start, stop)
        at = past_spaces(text, after, end)


@helper
def _read_access(out: Cells, start: int, end: int) -> bool:
    text, at = out.text, start + 1
    while at < end and not (text[np.uint64(at)] == _OPEN and text[at - 1] == _SPACE):
        at += 1
    request = at + _TIME_BYTES + 1
    if request >= end or text[request - 2] != _CLOSE or text[request] != _QUOTE:
        return False
    if not (_parties(out, start, at - 1) and _time(out, text[at + 1 : request - 2])):
        return False
    first, last, at = value_at(out, request, end)
    _request(out, first, last)
    size = digits_end(text, at + 1, end) + 1
    if size != at + 5 or size >= end:
        return False
    put(out, _STATUS, at + 1, size - 1)
    at = word_end(text, size, end)
    # Apache writes no bytes as a dash.
    if at == size + 1 and text[size] == _MINUS:
        text[size] = _ZERO
    put(out, _BYTES, size, at)
    for code in (_REFERER, _AGENT):
        if at + 1 < end and text[at + 1] == _QUOTE:
            first, last, at = value_at(out, at + 1, end)
            _put_given(out, code, first, last)
    _extras(out, past_spaces(text, at, end), end)
    return True


class _AccessRecords(LogRecords):
    format = APACHE


class ApacheParser(LogParser):
    patience = None
    records = _AccessRecords
    kernel = line_kernel(_read_access)
    names = (*_WORDED.split(), "status", "bytes", "request_time")
    worded, always = _STATUS, range(_USER, _REQUEST_TIME)
