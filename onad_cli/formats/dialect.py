"""What a text format gives the reader: how this input is laid out, and a parser for it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol, Self

from onad_cli.core.position import Position
from onad_cli.formats import numbers
from onad_cli.formats.records import Records
from onad_cli.formats.registry import Format
from onad_cli.formats.spans import count_lines

Unparsed = Callable[[], Records]
"""Records that are yet to be parsed, which any thread may do."""

DECIMALS = {None: numbers.UNSETTLED, "point": numbers.POINT, "comma": numbers.COMMA}
DECIMALS |= {"none": numbers.NEITHER}


class ReadingOptions(Protocol):
    """The settings that a format may look at."""

    @property
    def format(self) -> str | None: ...
    @property
    def separator(self) -> str: ...
    @property
    def header(self) -> bool | None: ...
    @property
    def decimal(self) -> str | None: ...
    @property
    def pattern(self) -> str | None: ...
    @property
    def ignore(self) -> Sequence[str]: ...


class Parser:
    """Cuts an input into records. As it stands, each line is one."""

    patience: float | None = None
    """The seconds that a record which `frame` holds back may wait for more of its lines."""
    is_resumed = False
    """Whether an earlier run has read the start of the input."""
    written_at = math.inf
    """When the input was last written to, if it is a file."""

    def __init__(self, newline: bytes) -> None:
        self.newline = newline

    def parse(self, data: bytes, origin: Position) -> Records:
        raise NotImplementedError

    def frame(
        self, data: bytes, origin: Position, final: bool
    ) -> Iterator[tuple[Unparsed, Position]]:
        """The whole records among these whole lines, in blocks, each with the place after it."""
        if data:
            count = count_lines(data, self.newline[0])
            end = origin.after(data, len(data), origin.line + count)
            yield partial(self.parse, data, origin), end

    def opening(self, origin: Position) -> Unparsed | None:
        """A block with no records, for a format whose header is worth passing on alone."""
        return None

    def is_whole(self, line: bytes) -> bool:
        """Whether a line that has no line end is surely a whole record all the same."""
        return False

    def is_stuck(self, lines: bytes) -> bool:
        """Whether these whole lines, which `frame` left for later, will never make a record."""
        return False


@dataclass(frozen=True)
class Dialect:
    format: ClassVar[Format]

    start: int
    """Where the records begin."""
    newline: bytes
    names: tuple[str, ...] = ()
    """The columns, in a format that has a header."""
    note: str = ""
    """What the user should know of how it was read."""

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        raise NotImplementedError

    def continued(self, in_force: tuple[str, ...], earlier: tuple[str, ...]) -> Self:
        """Given the columns at the place where reading resumes, and those of the file before."""
        return self
