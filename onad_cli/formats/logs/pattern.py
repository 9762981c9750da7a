"""`--pattern`: fields are the groups of a regular expression. RE2 takes linear time on any."""

import re

import numpy as np
import pyarrow as pa
from pyarrow import compute

from onad_cli.core.errors import UsageError
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.arrow_columns import array_text, is_present, string_array
from onad_cli.formats.dialect import ReadingOptions
from onad_cli.formats.json_text import interleaved
from onad_cli.formats.logs.parser import Entries, LogParser
from onad_cli.formats.logs.records import LogRecords, Table
from onad_cli.formats.registry import PATTERN
from onad_cli.numerics.arrays import Flags

_OPENING = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|(\((?!\?))|(\(\?<(?![=!]))", re.S)
_MESSAGE = "message"


def _for_arrow(pattern: str) -> str:
    """Arrow takes only groups with names, in Python's spelling."""
    return _OPENING.sub(lambda m: "(?:" if m[1] else "(?P<" if m[2] else m[0], pattern)


class _PatternRecords(LogRecords):
    format = PATTERN


class PatternParser(LogParser):
    records = _PatternRecords

    def __init__(self, newline: bytes, options: ReadingOptions) -> None:
        super().__init__(newline, options)
        if not options.pattern:
            raise UsageError("the format `pattern` needs --pattern")
        self._pattern = _for_arrow(options.pattern)
        try:
            found = compute.extract_regex(string_array(Text.empty(1)), self._pattern)
        except pa.ArrowException as error:
            raise UsageError(f"--pattern, in RE2's syntax: {error}") from None
        self._names = [field.name for field in found.type]
        if not self._names:
            raise UsageError("--pattern must name its fields, as in (?P<status>\\d+)")

    def cells(self, data: bytes, entries: Entries) -> tuple[Entries, Table, Flags]:
        lines = Text(as_bytes(data), entries.start, entries.line_end)
        found = compute.extract_regex(string_array(lines), self._pattern)
        fits = is_present(found)
        columns = dict(zip(self._names, map(array_text, found.flatten()), strict=True))
        misfits = np.flatnonzero(~fits)
        whole = Text(lines.data, entries.start, entries.end).take(misfits)
        columns[_MESSAGE] = columns.get(_MESSAGE, Text.empty(len(fits))).replaced(misfits, whole)
        cells = interleaved(list(columns.values()), len(fits))
        is_given = cells.end > cells.start
        places, stop = np.flatnonzero(is_given), is_given.reshape(-1, len(columns)).sum(1).cumsum()
        always = range(len(self._names))
        return (
            entries,
            Table(list(columns), places % len(columns), cells.take(places), stop, always),
            fits,
        )
