"""What the parsers of logs share: cutting records, and a kernel that finds their cells."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes
from onad_cli.formats.dialect import DECIMALS, Parser, ReadingOptions, Unparsed
from onad_cli.formats.logs.cells import Cells
from onad_cli.formats.logs.records import LogRecords, Table
from onad_cli.formats.logs.traces import group_lines
from onad_cli.formats.records import NOT_UTF8, Reject, is_utf8
from onad_cli.formats.spans import Spans, line_spans
from onad_cli.numerics.arrays import Flags, Ints

# A logger writes a trace in one go, or nearly; an alert should not wait much longer.
_PATIENCE_SECONDS = 0.5


class Entries(NamedTuple):
    """For each record: its first line's number in the block, and where that line and it end."""

    line: Ints
    start: Ints
    line_end: Ints
    end: Ints
    stop: Ints

    def take(self, rows: Flags | slice) -> "Entries":
        return Entries(*(each[rows] for each in self))


class LogParser(Parser):
    """A record is held back until the next one starts, since more lines may belong to it."""

    patience: float | None = _PATIENCE_SECONDS
    records: ClassVar[type[LogRecords]]
    kernel: ClassVar[Callable[..., None]]
    names: ClassVar[tuple[str, ...]]
    """The fixed fields, by their codes. The first `worded` hold text."""
    worded: ClassVar[int]
    always: ClassVar[range]
    """The codes of those that nearly every line has."""

    def __init__(self, newline: bytes, options: ReadingOptions) -> None:
        super().__init__(newline)
        self._decimal = DECIMALS[options.decimal]

    def frame(
        self, data: bytes, origin: Position, final: bool
    ) -> Iterator[tuple[Unparsed, Position]]:
        entries, size, lines = self._entries(data, final)
        if size:
            records = self.read(data[:size], origin, entries, lines)
            assert records.spans
            yield (lambda: records), records.spans.position

    def _entries(self, data: bytes, final: bool) -> tuple[Entries, int, int]:
        """Those that are whole, and the bytes and lines that they account for."""
        start, end, stop = line_spans(data, self.newline[0])
        if self.patience is None:
            heads = lasts = np.flatnonzero(end > start)
        else:
            both = np.empty((2, len(start)), np.int64)
            heads, lasts = both[:, : group_lines(as_bytes(data), start, end, both[0], both[1])]
        entries = Entries(heads, start[heads], end[heads], end[lasts], stop[lasts])
        if final or self.patience is None or not len(heads):
            return entries, len(data), len(start)
        return entries.take(slice(0, -1)), int(entries.start[-1]), int(heads[-1])

    def read(self, data: bytes, origin: Position, entries: Entries, lines: int) -> LogRecords:
        rejects = []
        if not is_utf8(data):
            texts = [data[a:b] for a, b in zip(entries.start, entries.stop, strict=True)]
            is_valid = np.array(list(map(is_utf8, texts)), np.bool_)
            bad = np.flatnonzero(~is_valid).tolist()
            rejects = [
                Reject(origin.line + int(entries.line[at]), NOT_UTF8, texts[at]) for at in bad
            ]
            entries = entries.take(is_valid)
        entries, table, fits = self.cells(data, entries)
        places = entries.start, entries.end, entries.stop
        return self.records(
            source=origin.source,
            lines=origin.line + entries.line,
            rejects=rejects,
            decimal=self._decimal,
            spans=Spans(self.place(origin), data, *places, len(data), origin.line + lines),
            table=table,
            fits=fits,
        )

    def place(self, origin: Position) -> Position:
        """With whatever a later run must know to read on from the end of this block."""
        return origin

    def cells(self, data: bytes, entries: Entries) -> tuple[Entries, Table, Flags]:
        """The entries that are records, their cells, and which of them fit the format."""
        out = Cells.room_for(data, len(entries.start), len(self.names))
        self.kernel(entries.start, entries.line_end, entries.end, out)
        self.complete(out)
        count, size = (int(out.used[name][0]) for name in ("cells", "bytes"))
        cells = Text(as_bytes(out.text[:size]), out.start[:count], out.end[:count])
        names = (*self.names, *out.found_names())
        table = Table(names, out.code[:count], cells, out.stop, self.always, self.worded)
        return entries, table, out.fits

    def complete(self, out: Cells) -> None:
        """Do what takes more than one line."""
