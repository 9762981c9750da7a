"""Where records lie in the bytes that they were read from."""

from dataclasses import dataclass, replace

import numpy as np

from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import kernel

_RUN, _FEW_BYTES = 192, 4096


@dataclass(frozen=True)
class Spans:
    origin: Position
    data: bytes
    start: Ints
    end: Ints
    """Where our fields go: before the line end, or before an object's closing brace."""
    stop: Ints
    size: int
    """How much of `data` is dealt with once these records are, blank and bad lines included."""
    next_line: int

    @classmethod
    def nothing(cls, position: Position) -> "Spans":
        nowhere = np.zeros(0, np.int64)
        return cls(position, b"", nowhere, nowhere, nowhere, 0, position.line)

    @property
    def position(self) -> Position:
        return self.origin.after(self.data, self.size, self.next_line)

    def content(self) -> Text:
        return Text(as_bytes(self.data), self.start, self.end)

    def whole(self) -> Text:
        """Each record with its line end."""
        return Text(as_bytes(self.data), self.start, self.stop)

    def take(self, rows: slice) -> "Spans":
        return replace(self, start=self.start[rows], end=self.end[rows], stop=self.stop[rows])


def line_spans(data: bytes, newline: int = 10) -> tuple[Ints, Ints, Ints]:
    """For each line: its start, the end of its content, and the end of its line end."""
    view = as_bytes(data)
    end = (view == newline).nonzero()[0]
    stop = end + 1
    if data and data[-1] != newline:
        end, stop = np.append(end, len(data)), np.append(stop, len(data))
    start = np.empty_like(stop)
    start[:1], start[1:] = 0, stop[:-1]
    end -= (view[end - 1] == 13) & (end > start)
    return start, end, stop


@kernel
def _count(data: Bytes, wanted: int) -> int:
    total, byte = 0, np.uint8(wanted)
    for first in range(0, len(data), _RUN):
        # A count of one byte, so that a vector holds many.
        run, count = data[first : first + _RUN], np.uint8(0)
        for at in range(len(run)):
            count = np.uint8(count + (run[at] == byte))
        total += int(count)
    return total


def count_lines(data: bytes, newline: int) -> int:
    """Those that have their line end."""
    return data.count(newline) if len(data) < _FEW_BYTES else _count(as_bytes(data), newline)
