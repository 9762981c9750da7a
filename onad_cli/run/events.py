"""What goes into the loop, what comes out of it, and who takes that."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onad_cli.core.results import Results
from onad_cli.fields.decoder import Decoded
from onad_cli.formats.records import Records
from onad_cli.steps.buckets.samples import Samples
from onad_cli.steps.step import Tick as Tick


class Block(NamedTuple):
    records: Records
    decoded: Decoded | Samples | None = None
    """Their batch, or what their buckets need, if a reading thread has it ready."""
    is_last: bool = False
    """Whether the input is already known to end with them."""


class End(NamedTuple):
    is_whole: bool = True
    """False if a signal or `--strict` cut the input short, or a caller will give more."""
    is_stop: bool = False
    """Whether it was cut short for good."""


Event = Block | Tick | End


def records_in(events: Iterable[Event]) -> Iterator[Records]:
    """The blocks that hold any."""
    return (each.records for each in events if isinstance(each, Block) and len(each.records))


class Scored(NamedTuple):
    records: Records
    results: Results


class Consumer:
    def take(self, scored: Scored) -> None:
        """Blocks come in the order of the input."""

    def pause(self, is_idle: bool) -> None:
        """An event has been dealt with. The model has learned just what has been taken."""

    def close(self, is_whole: bool) -> None:
        """All has been taken. After an error, this is not called."""


class Collector(Consumer):
    def __init__(self) -> None:
        self._taken: list[Scored] = []

    def take(self, scored: Scored) -> None:
        self._taken.append(scored)

    def drain(self) -> list[Scored]:
        taken, self._taken = self._taken, []
        return taken
