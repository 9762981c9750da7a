"""The contract of a step, and steps in a row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records


class Tick(NamedTuple):
    """The input is idle. One comes before each wait, and once a second during it."""

    now: float
    heard_at: float | None = None
    """When a file last gained a record. A pipe's come just before a tick."""


class Step:
    """Takes records and the time, and gives any number of records.

    It never reads a clock itself: ticks are input, so the same input gives the same output.
    """

    def feed(self, records: Records, prepared: Any = None) -> Iterable[Records]:
        """`prepared` is what a reading thread has worked out for the last step, if anything."""
        raise NotImplementedError

    def tick(self, tick: Tick) -> Iterable[Records]:
        return ()

    def flush(self, is_last: bool) -> Iterable[Records]:
        """The input has ended; unless `is_last`, a later run may carry on."""
        return ()


class Steps(Step):
    """Only the last may give other records than it takes."""

    def __init__(self, steps: Sequence[Step]) -> None:
        *self._first, self._last = steps

    def feed(self, records: Records, prepared: Any = None) -> Iterator[Records]:
        """Whatever the steps give, the block's bad records and its place in the input follow."""
        for step in self._first:
            (records,) = step.feed(records)
        is_passed_on = False
        for block in self._last.feed(records, prepared):
            is_passed_on |= block is records
            yield block
        if not is_passed_on:
            rest = object_records([], records.source)
            rest.rejects, rest.spans = records.rejects, records.emptied().spans
            yield rest

    def tick(self, tick: Tick) -> Iterable[Records]:
        return self._last.tick(tick)

    def flush(self, is_last: bool) -> Iterable[Records]:
        return self._last.flush(is_last)
