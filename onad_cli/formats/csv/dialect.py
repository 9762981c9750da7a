"""The format of an input and the shape of its CSV, settled from the lines up to the first data row.

Lines are judged one at a time, so the answer never depends on how much more has arrived.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.limits import COLUMNS
from onad_cli.core.text import Text
from onad_cli.formats.csv.scan import split_cells
from onad_cli.formats.numbers import EITHER, MISSING, UNREADABLE, parse_numbers
from onad_cli.formats.records import is_utf8

BOM = b"\xef\xbb\xbf"
_SEPARATORS = b"\t;|,"
_COMMA, _SEMICOLON = b",;"
_MOST_TITLE_LINES = 64
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*([-\d"\[{]|true|false|null|NaN).*\]\s*$)')
_JSON_DOCUMENT = re.compile(rb"\s*(\{|\[\s*[\[{].*|\[)\s*$")
_TIME_START = re.compile(r"\[?\d{1,4}[-/.:]\w{1,3}[-/.:]\d")
_NOT_TEXT = {
    b"PK\x03\x04": "is a workbook or a zip file: save it as CSV",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook: save it as CSV",
    b"\x1f\x8b": "is compressed: give it as a file, or pipe it through zcat",
    b"\x28\xb5\x2f\xfd": "is compressed: give it as a file, or pipe it through zstdcat",
    b"PAR1\x15": "is Parquet: give it as a file, or use --format parquet",
    b"\xff\xfe": "is UTF-16, not UTF-8: use --encoding utf-16",
    b"\xfe\xff": "is UTF-16, not UTF-8: use --encoding utf-16",
}


@dataclass(frozen=True)
class Dialect:
    format: str
    start: int
    """Where the records begin."""
    newline: bytes = b"\n"
    separator: int = _COMMA
    header: bytes | None = None
    names: tuple[str, ...] = ()
    titles: frozenset[bytes] = frozenset()
    line_end: bytes = b"\n"


@dataclass
class _Line:
    text: bytes
    start: int
    stop: int
    separators: bytes

    @cached_property
    def splits(self) -> dict[int, list[str]]:
        """Its cells under each separator that gives more than one."""
        found = ((s, split_cells(self.text, s)) for s in self.separators if s in self.text)
        return {s: cells.strings() for s, cells in found if cells and len(cells) > 1}

    @property
    def is_open(self) -> bool:
        """Whether it ends inside a quoted cell."""
        if self.text.count(b'"') % 2 == 0:
            return False
        return any(split_cells(self.text, s) is None for s in self.separators)

    def cells(self, separator: int) -> list[str]:
        return self.splits.get(separator) or [self.text.decode(errors="replace").strip('" \t')]

    @property
    def separator(self) -> int:
        """The likeliest one, judging by this line alone. A comma may be a decimal comma."""
        others = [s for s in self.splits if s != _COMMA]
        if others and (_COMMA not in self.splits or all(_values(self.cells(others[0])))):
            return max(others, key=lambda s: len(self.splits[s]))
        return max(self.splits, key=lambda s: len(self.splits[s]), default=self.separators[-1])

    @property
    def is_title(self) -> bool:
        """A comment, or one cell that a spreadsheet padded to the table's width."""
        first, *others = self.cells(self.separator)
        is_padded = bool(others) and not any(others) and not _values([first])[0]
        return is_padded or bool(re.match(rb'"?#[ #]', self.text))


def _values(cells: list[str], missing: bool = True) -> list[bool]:
    """For each cell, whether it holds a number or a time rather than a name."""
    status = parse_numbers(Text.of(cells), EITHER)[1].tolist()
    return [
        (kind != UNREADABLE and (missing or kind != MISSING)) or bool(_TIME_START.match(cell))
        for cell, kind in zip(cells, status, strict=True)
    ]


def newline_of(data: bytes, final: bool) -> bytes | None:
    """LF, or a bare CR if the first line ends in one; None while it is too early to say."""
    found = re.match(rb'(?:[^"\r\n]++|"[^"\n]*+"|")*+(\n|\r+\n|\r+[^\r\n])', data)
    if found:
        return b"\n" if found[1].endswith(b"\n") else b"\r"
    return b"\n" if final or b"\n" in data else None


def detect(data: bytes, final: bool, settings: Input, source: str) -> Dialect | None:
    """None until enough has arrived."""
    for magic, problem in _NOT_TEXT.items():
        if data.startswith(magic):
            raise OnadError(f"{source} {problem}")
    newline = newline_of(data, final)
    if newline is None:
        return None
    start = len(BOM) if data.startswith(BOM) else 0
    if settings.format == "lines":
        return Dialect("lines", start, newline)
    lines = _lines(data, start, newline, final, settings.separator.encode() or _SEPARATORS)
    above: list[_Line] = []
    csv_only = settings.format in ("csv", "tsv") or settings.delimiter
    for line in lines:
        if line.text.count(0) * 3 > len(line.text.strip(b"\0")) > 0 and not above:
            raise OnadError(f"{source} is not UTF-8 text: name its encoding with --encoding")
        if not csv_only:
            _refuse_json_document(line.text, above, source)
            if settings.format == "jsonl" or _JSON_START.match(line.text):
                return Dialect("jsonl", start, newline)
        if max(map(line.text.count, line.separators)) >= COLUMNS and any(
            len(cells) > COLUMNS for cells in line.splits.values()
        ):
            raise OnadError(f"{source} has more columns than the limit of {COLUMNS:,}")
        if found := _settle(above, line, settings.header):
            break
        above.append(line)
        if len(above) > _MOST_TITLE_LINES:
            found = _first_line(above, settings.header)
            break
    else:
        if not final:
            return None
        if not above:
            return Dialect("jsonl" if not csv_only else "lines", len(data), newline)
        found = _last_resort(above, settings.header)
    is_crlf = data.endswith(b"\r\n", 0, found[0].stop)
    line_end = b"\r\n" if is_crlf else newline
    return replace(_dialect(*found, above, source), newline=newline, line_end=line_end)


def _lines(data: bytes, start: int, newline: bytes, final: bool, marks: bytes) -> Iterator[_Line]:
    """The lines that hold anything. In the first, a quoted cell may run over several."""
    position, is_first = start, True
    while position < len(data):
        stop = data.find(newline, position) + 1 or (len(data) if final else 0)
        if not stop:
            return
        line, position = _Line(data[start:stop].rstrip(b"\r\n"), start, stop, marks), stop
        if is_first and line.is_open and line.text.count(newline) < 8 and line.text[0] not in b"{[":
            continue
        if declared := re.fullmatch(rb'"?sep=(.)"?', line.text, re.IGNORECASE):
            marks = declared[1]
        elif line.text.strip(b' \t"' + marks):
            is_first = False
            yield line
        start = stop
    if final and start < len(data):
        yield _Line(data[start:].rstrip(b"\r\n"), start, len(data), marks)


def _refuse_json_document(text: bytes, above: list[_Line], source: str) -> None:
    if not above and _JSON_DOCUMENT.match(text):
        way = "jq -c ." if text.strip() == b"{" else "jq -c '.[]'"
        raise OnadError(f"{source} is one JSON document, not JSON Lines: pipe it through {way}")


# The header or the first data row, whether it is the header, and the separator.
_Found = tuple[_Line, bool, int]


def _settle(above: list[_Line], line: _Line, header: bool | None) -> _Found | None:
    """Decide, if `line` is a data row."""
    candidates = [earlier for earlier in above if not earlier.is_title]
    for earlier in reversed(candidates):
        fits = [s for s, cells in line.splits.items() if len(cells) == len(earlier.cells(s))]
        if not fits:
            continue
        separator = earlier.separator if earlier.separator in fits else fits[0]
        first, second = (_values(each.cells(separator), False) for each in (earlier, line))
        is_prose = bytes([separator, 32]) in earlier.text and b" " not in line.text.strip()
        is_sparse = earlier.cells(separator).count("") > 1 + line.cells(separator).count("")
        if header is None and not any(second) and (any(first) or is_prose or is_sparse):
            break
        # A header may name columns by numbers, but then some name stands over a number.
        is_named = not any(first) or any(b and not a for a, b in zip(first, second, strict=True))
        is_named = is_named or (not earlier.cells(separator)[0] and second[0])
        if header is None and any(first) and is_named:
            absent = _values(earlier.cells(separator))
            is_named = absent != second or not earlier.cells(separator)[0]
        return earlier, is_named if header is None else header, separator
    if line.is_title:
        return None
    cells = line.cells(line.separator)
    tables = [each for each in candidates if each.splits and not any(_names_values(each))]
    if tables and header is not False and (line.is_open or any(_values(cells, False))):
        return tables[-1], True, tables[-1].separator
    if not all(_values(cells)) or (len(cells) > 1 and not cells[0] and not candidates):
        return None
    if header is not False and candidates and not candidates[-1].splits:
        if re.fullmatch(rb"\s*[-+]?\d+,\d+\s*", line.text) and _SEMICOLON in line.separators:
            return candidates[-1], True, _SEMICOLON
        if len(cells) == 1:
            return candidates[-1], True, line.separator
    return line, bool(header), line.separator


def _names_values(line: _Line) -> list[bool]:
    return _values(line.cells(line.separator), False)


def _first_line(lines: list[_Line], header: bool | None) -> _Found:
    line = next((each for each in lines if not each.is_title), lines[0])
    return line, not any(_names_values(line)) if header is None else header, line.separator


def _last_resort(lines: list[_Line], header: bool | None) -> _Found:
    """The input ended with no data row: the widest line is the header, or the only record."""
    widest = max(lines, key=lambda each: (not each.is_title, len(each.cells(each.separator))))
    return _first_line([widest], header)


def _dialect(line: _Line, named: bool, separator: int, above: list[_Line], source: str) -> Dialect:
    titles = frozenset(each.text for each in above if each.start < line.start)
    cells = line.cells(separator)
    if not named:
        names = tuple(str(number) for number in range(1, len(cells) + 1))
        return Dialect("csv", line.start, separator=separator, names=names, titles=titles)
    if not is_utf8(line.text):
        raise OnadError(f"{source} is not UTF-8: name its encoding, as in --encoding cp1252")
    return Dialect("csv", line.stop, b"\n", separator, line.text, header_names(cells), titles)


def header_names(cells: list[str]) -> tuple[str, ...]:
    """An unnamed first column is a row index, as pandas and R write it."""
    names = (cell.lstrip("\ufeff").strip('"') if at == 0 else cell for at, cell in enumerate(cells))
    first = "index" if "index" not in cells else "1"
    return tuple(name or (str(at + 1) if at else first) for at, name in enumerate(names))
