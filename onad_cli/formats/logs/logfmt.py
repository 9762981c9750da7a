"""logfmt: `name=value` pairs. A duration becomes seconds, and a bare name is true."""

import numpy as np

from onad_cli.formats.durations import SECOND, nanoseconds
from onad_cli.formats.log_words import is_digit
from onad_cli.formats.logs.cells import (
    MESSAGE,
    Cells,
    code_of,
    line_kernel,
    past_spaces,
    put,
    value_at,
    write,
    write_all,
    write_digits,
    written,
)
from onad_cli.formats.logs.parser import LogParser
from onad_cli.formats.logs.records import LogRecords
from onad_cli.formats.registry import LOGFMT
from onad_cli.numerics.jit import helper, routine

_SPACE, _EQUALS, _QUOTE, _DOT, _MINUS, _M, _S, _G = b' =".-msg'
_TRUE = np.frombuffer(b"true", np.uint8)


@routine
def _put_value(out: Cells, code: int, start: int, end: int) -> None:
    text = out.text
    first = start + (start < end and text[start] == _MINUS)
    may_be_one = first < end and is_digit(text[first]) and not is_digit(text[end - 1])
    duration = nanoseconds(text[first:end]) if may_be_one and code != MESSAGE else -1
    if duration >= 0:
        sign, start = text[start:first], written(out)
        write_all(out, sign)
        write_digits(out, duration // SECOND, 1)
        fraction, digits = duration % SECOND, 9
        while fraction and not fraction % 10:
            fraction, digits = fraction // 10, digits - 1
        if fraction:
            write(out, _DOT)
            write_digits(out, fraction, digits)
        end = written(out)
    put(out, code, start, end)


@helper
def _read_pairs(out: Cells, at: int, end: int) -> bool:
    """It fits if it starts with a pair, and has no more bare names than pairs."""
    text, balance, at = out.text, 0, past_spaces(out.text, at, end)
    while at < end:
        name = at
        while at < end and text[at] > _SPACE and text[at] != _EQUALS and text[at] != _QUOTE:
            at += 1
        is_pair = at < end and text[at] == _EQUALS
        balance += 1 if is_pair else -1
        if at == name or balance < 0 or (at < end and text[at] == _QUOTE):
            return False
        is_message = at == name + 3 and (text[name], text[name + 1], text[name + 2]) == (_M, _S, _G)
        code = MESSAGE if is_message else code_of(out, name, at)
        if is_pair:
            start, stop, at = value_at(out, at + 1, end)
        else:
            start = written(out)
            write_all(out, _TRUE)
            stop = written(out)
        _put_value(out, code, start, stop)
        at = past_spaces(text, at, end)
    return True


class _LogfmtRecords(LogRecords):
    format = LOGFMT


class LogfmtParser(LogParser):
    records = _LogfmtRecords
    kernel = line_kernel(_read_pairs)
    names = ("msg",)
    worded, always = 1, range(0)
