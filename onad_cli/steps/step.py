"""The contract of a step, and steps in a row."""

from collections.abc import Iterable, Iterator, Sequence

from onad_cli.formats.records import Records


class Step:
    """Takes records and the time, and gives any number of records.

    It never reads a clock itself: ticks are input, so the same input gives the same output.
    """

    def feed(self, records: Records) -> Iterable[Records]:
        raise NotImplementedError

    def tick(self, now: float) -> Iterable[Records]:
        """Nothing has come, and the wall clock shows `now`, in seconds since 1970."""
        return ()

    def flush(self) -> Iterable[Records]:
        """The input has ended."""
        return ()


class Steps(Step):
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps

    def _through(self, first: int, blocks: Iterable[Records]) -> Iterator[Records]:
        if first == len(self._steps):
            yield from blocks
        else:
            for records in blocks:
                yield from self._through(first + 1, self._steps[first].feed(records))

    def feed(self, records: Records) -> Iterator[Records]:
        """Whatever the steps give, the block's bad records and its place in the input follow."""
        is_passed_on = False
        for block in self._through(0, [records]):
            is_passed_on |= block is records
            yield block
        if not is_passed_on:
            yield records.emptied()

    def tick(self, now: float) -> Iterator[Records]:
        for after, step in enumerate(self._steps, 1):
            yield from self._through(after, step.tick(now))

    def flush(self) -> Iterator[Records]:
        for after, step in enumerate(self._steps, 1):
            yield from self._through(after, step.flush())
