"""Writing columns of cells as rows of another format. Only odd cells pass through Python."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import orjson

from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.json_text import escaped
from onad_cli.formats.log_words import digits_end
from onad_cli.numerics.arrays import Bytes, Flags, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.vectors import copy

_FORMULA = re.compile(r"\s*[=+@\t\r]|\s*-(?![\d.]+([eE][-+]?\d+)?$)")
_MINUS, _PLUS, _DOT, _ZERO, _LOWER_E = b"-+.0e"
_TRUE, _FALSE = int.from_bytes(b"true"), int.from_bytes(b"false")
_ANYWHERE, _AT_START = 1, 2


@helper
def is_literal(text: Bytes) -> bool:
    """A JSON number, of a size that any parser takes, or true or false."""
    packed, at = 0, int(text[0] == _MINUS)
    for byte in text[: 5 * (len(text) <= 5)]:
        packed = packed << 8 | int(byte)
    if packed in (_TRUE, _FALSE):
        return bool(text[0])
    end = digits_end(text, at, len(text))
    is_valid = end > at and (text[at] != _ZERO or end == at + 1)
    if end < len(text) and text[end] == _DOT:
        at, end = end + 1, digits_end(text, end + 1, len(text))
        is_valid &= end > at
    if end + 1 < len(text) and text[end] | 32 == _LOWER_E:
        at = end + 1 + (text[end + 1] in (_MINUS, _PLUS))
        end = digits_end(text, at, len(text))
        is_valid &= 0 < end - at <= 2
    return is_valid and end == len(text)


@kernel
def _inspect(data: Bytes, start: Ints, end: Ints, marks: Bytes, literal: Flags, odd: Flags) -> None:
    for row in range(len(start)):
        text, found = data[start[row] : end[row]], 0
        for byte in text:
            found |= marks[byte] & _ANYWHERE
        literal[row] = len(text) > 0 and is_literal(text)
        odd[row] = found or (len(text) > 0 and not literal[row] and marks[text[0]] & _AT_START)


def inspect(text: Text, anywhere: bytes = b"", at_start: bytes = b"") -> tuple[Flags, Flags]:
    """Which cells are JSON literals, and which hold one of the given bytes."""
    marks = np.zeros(256, np.uint8)
    marks[list(anywhere)] |= _ANYWHERE
    marks[list(at_start)] |= _AT_START
    literal, odd = np.empty(len(text), np.bool_), np.empty(len(text), np.bool_)
    _inspect(text.data, text.start, text.end, marks, literal, odd)
    return literal, odd


@kernel
def _place(
    data: Bytes, start: Ints, end: Ints, lead: Bytes, quoted: Flags, at: Ints, out: Bytes
) -> None:
    for row in range(len(start)):
        position, quotes = at[row] + len(lead), int(quoted[row])
        copy(lead, out[at[row] :])
        at[row] = position + end[row] - start[row] + 2 * quotes
        if quotes:
            out[position] = out[at[row] - 1] = 34
        copy(data[start[row] : end[row]], out[position + quotes :])


def join_cells(cells: Sequence[tuple[bytes, Text, Flags]], rows: int) -> Text:
    """Each row: for each column its lead, then its cell, in quotes where so flagged."""
    lengths = np.zeros(rows, np.int64)
    for lead, text, quoted in cells:
        lengths += len(lead) + text.end - text.start + 2 * quoted
    end = lengths.cumsum()
    at, out = end - lengths, np.empty(int(lengths.sum()), np.uint8)
    for lead, text, quoted in cells:
        _place(text.data, text.start, text.end, as_bytes(lead), quoted, at, out)
    return Text(as_bytes(out), end - lengths, end)


def _rewritten(text: Text, odd: Flags, rewrite: Callable[[str], bytes]) -> Text:
    rows = np.flatnonzero(odd)
    if not len(rows):
        return text
    return text.replaced(rows, Text.of_bytes(list(map(rewrite, text.take(rows).strings()))))


def csv_cell(text: str, separator: str, guard: bool = True) -> str:
    """Quoted if need be. With `guard`, a spreadsheet will not take it for a formula."""
    text = "'" + text if guard and _FORMULA.match(text) else text
    needs_quotes = separator in text or '"' in text or "\n" in text or "\r" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def csv_rows(columns: Sequence[Text], rows: int, separator: str, guard: bool) -> Text:
    mark, cells = separator.encode(), []
    for position, text in enumerate(columns):
        odd = inspect(text, b'"\r\n' + mark, b"=+-@\t " * guard)[1]
        text = _rewritten(text, odd, lambda cell: csv_cell(cell, separator, guard).encode())
        cells.append((mark * (position > 0), text, np.zeros(rows, np.bool_)))
    return join_cells(cells, rows)


def json_cells(text: Text, is_null: Flags, literals: bool) -> tuple[Text, Flags]:
    """Strings as JSON, and which still need quotes. With `literals`, `1.5` is a number."""
    literal, odd = inspect(text, b'"\\' + bytes(range(32)))
    return nulled(escaped(text) if odd.any() else text, is_null), ~(is_null | (literal & literals))


def nulled(text: Text, is_null: Flags) -> Text:
    rows = np.flatnonzero(is_null)
    return text.replaced(rows, Text.of(["null"]).take(rows * 0)) if len(rows) else text


def json_rows(names: Sequence[str], columns: Sequence[tuple[Text, Flags]], rows: int) -> Text:
    leads = [b"%b%b:" % (b"," if at else b"{", orjson.dumps(name)) for at, name in enumerate(names)]
    cells = [(lead, *column) for lead, column in zip(leads, columns, strict=True)]
    closing = (b"}" if names else b"{}", Text.empty(rows), np.zeros(rows, np.bool_))
    return join_cells([*cells, closing], rows)
