"""Telling the lines of a table from prose and logs, which hold commas and semicolons too."""

import re

from onad_cli.formats.log_words import ERROR_LEVELS, ORDINARY_LEVELS

SEPARATORS = b"\t;|,"
LEVEL = rb"(?:%b)\b" % "|".join(f"{ORDINARY_LEVELS} {ERROR_LEVELS}".split()).encode()
_NAMED = rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
TIME = rb"\[?(?:(?:%b|[\d/.-]{1,10})[ ,/T:-]{1,2}){0,5}\d\d?:\d\d:\d\d" % _NAMED
_QUOTED = re.compile(rb'"[^"]*"')
_VALUE = re.compile(
    rb"[-+$]?\d[\d .,'/:T+-]*( ?[^\s\d]{1,4})?|(%b,? ){1,2}[\d ,:]+( [A-Z]{2,4}( \d+)?)?" % _NAMED
)
_LEVEL = re.compile(rb"\b%b|^(?i:%b) " % (LEVEL.upper().replace(rb"\B", rb"\b"), LEVEL))
_TIMED_WORDS = re.compile(
    rb"%b([.,:]\d+)?\S*( [-+]\d+| [A-Z]{2,4}\b)?\]? +\S*\s*[A-Za-z]{2}" % TIME
)
_CLOCK = re.compile(rb"\d:\d\d")
_MOST_WORDS_IN_A_NAME = 4


def _cells(line: bytes, separator: int) -> list[bytes]:
    return [cell.strip() for cell in _QUOTED.sub(b"x", line).split(bytes([separator]))]


def is_row(line: bytes, separator: int) -> bool:
    """Whether its values make up for its cells of several words."""
    cells = _cells(line, separator)
    values = [bool(_VALUE.fullmatch(cell)) for cell in cells]
    wordy = [
        cell for cell, is_value in zip(cells, values, strict=True) if b" " in cell and not is_value
    ]
    if not wordy:
        return True
    if (not values[0] and _TIMED_WORDS.match(cells[0])) or re.search(rb":\d\d,\d{3}[] ]", line):
        return False
    has_time, is_barred = values[0] and is_timed(cells[0]), separator == ord("|")
    numbers = sum(values) - has_time
    if has_time and (values[-1] or not is_barred):
        return numbers > 0 and (values[-1] or not any(map(_LEVEL.search, cells)))
    return numbers >= len(wordy) + (is_barred or bytes([separator, 32]) in line)


def is_header(line: bytes, separator: int) -> bool:
    """Whether its cells could be nothing but names."""
    cells = _cells(line, separator)
    if bytes([separator, 32]) in line:
        return all(re.fullmatch(rb"[a-z_\d.]*", cell) for cell in cells)
    return not any(
        len(cell.split()) > _MOST_WORDS_IN_A_NAME or b": " in cell or _CLOCK.search(cell)
        for cell in cells
    )


def is_timed(line: bytes) -> bool:
    return bool(_CLOCK.search(line))


def is_tabular(line: bytes) -> bool:
    line = line.lstrip()
    return any(
        is_row(line, s) or is_header(line, s) for s in SEPARATORS if len(_cells(line, s)) > 1
    )


def is_prose(line: bytes) -> bool:
    words = _QUOTED.sub(b"x", line).strip(b" " + SEPARATORS)
    return b" " in words and not (
        line.startswith(b"#") or _VALUE.fullmatch(words) or is_tabular(line)
    )
