"""The shape of a CSV input: its separator, its header, and the titles above it."""

import re
from dataclasses import dataclass
from functools import cached_property

from onad_cli.core.errors import OnadError
from onad_cli.core.limits import COLUMNS
from onad_cli.core.text import Text
from onad_cli.formats import prose
from onad_cli.formats.csv import margins
from onad_cli.formats.csv.reader import CsvDialect, header_names
from onad_cli.formats.csv.scan import split_cells
from onad_cli.formats.dialect import ReadingOptions
from onad_cli.formats.numbers import EITHER, MISSING, UNREADABLE, parse_numbers
from onad_cli.formats.records import is_utf8
from onad_cli.formats.sniffing import Line, Sniffer

_COMMA, _SEMICOLON = b",;"
_MOST_TITLE_LINES = 64
_MOST_TITLES_OF_TEXT = 3
"""Under more than these, a table must have several columns, and numbers."""
_MOST_LINES_IN_HEADER, _MOST_DESCRIBING_ROWS = 8, 4
# Fewer than make a log of prose, and than a warm-up, so that no alert waits for them.
_MOST_SETTINGS = 24
_TIME_START = re.compile(r"\[?\d{1,4}[-/.:]\w{1,3}[-/.:]\d")


@dataclass
class _Line:
    raw: bytes
    start: int
    separators: bytes

    @cached_property
    def text(self) -> bytes:
        return self.raw.rstrip(b"\r\n")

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
    def is_comment(self) -> bool:
        return bool(re.match(rb'"?#[ #]|#[A-Za-z]', self.text))

    @property
    def setting(self) -> str | None:
        """Its key, if it is `key,value`, perhaps padded to a table's width."""
        key, *others = self.cells(self.separator)
        return key if others and not any(others[1:]) and not _values([key])[0] else None

    @property
    def is_title(self) -> bool:
        """A comment, or one cell that a spreadsheet padded to the table's width."""
        first, *others = self.cells(self.separator)
        is_padded = bool(others) and not any(others) and not _values([first])[0]
        return is_padded or self.is_comment


def _values(cells: list[str], missing: bool = True) -> list[bool]:
    """For each cell, whether it holds a number or a time rather than a name."""
    status = parse_numbers(Text.of(cells), EITHER)[1].tolist()
    return [
        (kind != UNREADABLE and (missing or kind != MISSING)) or bool(_TIME_START.match(cell))
        for cell, kind in zip(cells, status, strict=True)
    ]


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


def _commented_header(above: list[_Line], row: _Line) -> _Found | None:
    """The last comment that has a name for each of the row's cells."""
    for comment in (each for each in reversed(above) if each.is_comment):
        for text in margins.uncommented(comment.text):
            # Aligned columns are a format of their own.
            separators = row.separators + b" " * (b"  " not in row.text)
            line = _Line(comment.raw, comment.start, separators)
            line.text = text
            for separator, names in line.splits.items():
                cells = _Line(row.raw, row.start, separators).cells(separator)
                is_named = len(set(names)) == len(cells) == len(names) and not any(
                    _values(names, False)
                )
                is_types = margins.describes_columns(names) and any(
                    each.is_comment
                    for each in above
                    if each.start < comment.start and len(each.cells(separator)) >= len(names)
                )
                has_marker = text not in (comment.text, comment.text.lstrip(b"# "))
                is_row = any(_values(cells, False)) and (has_marker or separator != ord(" "))
                if is_named and is_row and not is_types:
                    return line, True, separator
    return None


def _names_values(line: _Line) -> list[bool]:
    return _values(line.cells(line.separator), False)


def _may_describe(line: _Line, separator: int) -> bool:
    cells = line.cells(separator)
    return line.is_comment or (not any(_values(cells, False)) and margins.describes_columns(cells))


def _first_line(lines: list[_Line], header: bool | None) -> _Found:
    line = next((each for each in lines if not each.is_title), lines[0])
    return line, not any(_names_values(line)) if header is None else header, line.separator


def _last_resort(lines: list[_Line], header: bool | None) -> _Found:
    """The input ended with no data row: the widest line is the header, or the only record."""
    widest = max(lines, key=lambda each: (not each.is_title, len(each.cells(each.separator))))
    return _first_line([widest], header)


class CsvSniffer(Sniffer):
    usual_separators = prose.SEPARATORS

    def __init__(self, source: str, options: ReadingOptions, start: int, newline: bytes) -> None:
        super().__init__(source, options, start, newline)
        self._separators = options.separator.encode() or self.usual_separators
        self._above: list[_Line] = []
        self._header: _Found | None = None
        self._described: list[_Line] = []
        """Those below the header that seem to describe its columns."""
        self._open: _Line | None = None
        """The first line so far, while it ends inside a quoted cell."""
        self._of_settings: CsvDialect | None = None
        """The table so far, while its lines may be settings above the real one."""

    def offer(self, line: Line) -> CsvDialect | None:
        before, self._open = self._open, None
        raw, start = (before.raw + line.raw, before.start) if before else line
        joined = _Line(raw, start, self._separators)
        is_short = joined.text.count(self.newline) < _MOST_LINES_IN_HEADER
        if not self._above and is_short and joined.is_open and raw[0] not in b"{[":
            self._open = joined
        elif declared := re.fullmatch(rb'"?sep=(.)"?', joined.text, re.IGNORECASE):
            self._separators = declared[1]
        elif joined.text.strip(b' \t"' + self._separators):
            return self._judge(joined)
        return None

    def _judge(self, line: _Line) -> CsvDialect | None:
        if not self._above:
            self.refuse_wide_encoding(line.text)
        if max(map(line.text.count, line.separators)) >= COLUMNS and any(
            len(cells) > COLUMNS for cells in line.splits.values()
        ):
            raise OnadError(f"{self.source} has more columns than the limit of {COLUMNS:,}")
        if self._of_settings:
            return self._below_settings(line)
        dialect = self._below_header(line) if self._header else self._below_titles(line)
        if dialect and line.setting and self._above and self._above[-1].setting:
            self._of_settings, self._header, self._described = dialect, None, []
            return self._below_settings(line)
        return dialect

    def _below_titles(self, line: _Line) -> CsvDialect | None:
        found = self._find(line)
        if found and found[1] and _may_describe(line, found[2]):
            self._header = found
            return self._below_header(line)
        if found:
            return self._dialect(*found, row=line)
        self._above.append(line)
        if len(self._above) > _MOST_TITLE_LINES:
            return self._dialect(*_first_line(self._above, self.options.header))
        return None

    def _find(self, line: _Line) -> _Found | None:
        if line.is_comment and all(each.is_title for each in self._above):
            return None
        found = _settle(self._above, line, self.options.header)
        if not (found and found[1]) and self.options.header is not False and not line.is_comment:
            is_first_row = not self._above or self._above[-1].is_title
            if is_first_row and (commented := _commented_header(self._above, line)):
                return commented
        return found if found and self._is_table(*found, line) else None

    def _below_header(self, line: _Line) -> CsvDialect | None:
        """Rows of units or types are known by the numbers that follow them."""
        assert self._header
        separator = self._header[2]
        if _may_describe(line, separator) and len(self._described) < _MOST_DESCRIBING_ROWS:
            self._described.append(line)
            return None
        if not any(_values(line.cells(separator), False)):
            self._described = []
        return self._dialect(*self._header, row=line)

    def _below_settings(self, line: _Line) -> CsvDialect | None:
        """They are the table after all, unless a header and a row of another kind follow them."""
        last, is_table = self._above[-1], self.options.header is False
        names, cells = (each.cells(last.separator) for each in (last, line))
        if len(cells) == len(names) and not (is_table or line.setting or any(_values(names))):
            are_values = _values(cells, False)
            is_row = any(are_values) or _may_describe(line, last.separator)
            if all(are_values) if len(cells) == 2 else is_row:
                self._of_settings, self._header = None, (last, True, last.separator)
                return self._below_header(line)
        is_table |= bool(line.setting) and line.setting in (each.setting for each in self._above)
        is_table |= bool(last.splits) and not (last.setting or last.is_title)
        self._above.append(line)
        return self._of_settings if is_table or len(self._above) >= _MOST_SETTINGS else None

    def guess(self) -> CsvDialect | None:
        self._described = []
        return self._dialect(*self._header) if self._header else self._of_settings

    def _is_table(self, first: _Line, is_header: bool, separator: int, row: _Line) -> bool:
        """Two lines of prose may happen to have as many commas."""
        if self.is_named or self.expects_table:
            return True
        has_row = prose.is_row(row.text, separator)
        if first.text[:1] == row.text[:1] == b"\t" and not any(_names_values(row)):
            return False
        if not is_header:
            return has_row and prose.is_row(first.text, separator)
        if sum(prose.is_prose(each.text) for each in self._above) > _MOST_TITLES_OF_TEXT:
            return has_row and bool(first.splits) and any(_names_values(row))
        has_values = any(_values(row.cells(separator), False)) and not prose.is_timed(first.text)
        is_sentence = b": " in first.text and b", " in first.text
        return (not is_sentence and (has_row or has_values)) or prose.is_header(
            first.text, separator
        )

    def settle(self) -> CsvDialect | None:
        if self._open and (dialect := self._judge(self._open)):
            return dialect
        if not self._above:
            return None
        return self._dialect(*_last_resort(self._above, self.options.header))

    def _dialect(
        self, line: _Line, is_header: bool, separator: int, row: _Line | None = None
    ) -> CsvDialect:
        if is_header and not is_utf8(line.text):
            problem = "is not UTF-8: name its encoding, as in --encoding cp1252"
            raise OnadError(f"{self.source} {problem}")
        cells = line.cells(separator)
        numbers = tuple(str(number) for number in range(1, len(cells) + 1))
        others = [
            *(each for each in self._above if each.start < line.start or each.is_comment),
            *self._described,
        ]
        last = max([line, *self._described], key=lambda each: each.start)
        rows = (each.text[:80] for each in self._described if not each.is_comment)
        skipped = next(rows, b"").decode(errors="replace")
        first_cell = row.cells(separator)[:1] if row and row.splits.get(separator) else []
        return CsvDialect(
            start=last.start + len(last.raw) * is_header,
            note=skipped and f"taken for units or types, and skipped: {skipped}",
            markers=frozenset(margins.marker_of(each.text) for each in others if each.is_comment),
            starts_with_value=any(_values(first_cell, False)),
            newline=self.newline,
            names=header_names(cells) if is_header else numbers,
            separator=separator,
            header=line.text if is_header else None,
            titles=frozenset(each.text for each in others),
            line_end=b"\r\n" if line.raw.endswith(b"\r\n") else self.newline,
        )


class TsvSniffer(CsvSniffer):
    usual_separators = b"\t"
