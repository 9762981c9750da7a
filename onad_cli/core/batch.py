"""The rows that move through a pipeline, and the description of their columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from onad_cli.core.text import Text, Words
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints, Selection, all_of, filled

Kind = Literal["number", "category", "text", "tokens"]
UNTYPED, GAUGE, COUNTER, SUM, UNWATCHED = range(5)
METER = np.dtype([("kind", np.int64), ("observations", float)])


_COUNTS = [("count", np.int64), ("silent", np.int64)]
BUCKET = np.dtype([*_COUNTS, ("surprise", float), ("usual", float), ("retires", bool)], align=True)
"""Its records; the empty intervals in a row; -log p of that silence; the key's usual count; whether
it is the key's last bucket."""


class Comparison(NamedTuple):
    """By row and number column: the other keys' value, the distance from it, and its -log p."""

    expected: Floats
    distance: Floats
    surprise: Floats


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    sources: tuple[str, ...]
    """The input fields that it was computed from."""


def numeric(columns: Iterable[Column]) -> list[Column]:
    return [column for column in columns if column.kind == "number"]


def by_name(column: Column) -> list[str]:
    """A sort key under which `x2` comes before `x10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), column.name.casefold()), column.name]


class LateCells(NamedTuple):
    """Each row's values, from `first` up to `stop`, in fields that its key has no column for."""

    first: Ints
    stop: Ints
    is_guest: Flags
    """The row's key has no columns at all."""
    stands_in: Flags
    """Its late cells take the place of the model's features, which are then not missed."""
    fields: Text
    numbers: Floats
    texts: Text
    """Where the number is NaN."""

    def take(self, rows: Selection) -> "LateCells":
        by_row = self.first[rows], self.stop[rows], self.is_guest[rows], self.stands_in[rows]
        return LateCells(*by_row, self.fields, self.numbers, self.texts)


@dataclass(slots=True)
class Batch:
    """Arrays with one entry for each row. NaN stands for a missing number, time or label."""

    values: Floats
    """The number columns, in order."""
    time: Floats
    label: Floats
    slot: Ints
    """Where each row's key keeps its state."""
    active: Flags
    """False for a row that a stage has set aside: it is neither scored nor learned."""
    learn: Flags
    """False for a row that is scored, but teaches no stage, nor the warm-up or the drift test."""
    texts: dict[str, Text] = field(default_factory=dict)
    tokens: dict[str, Words] = field(default_factory=dict)
    keys: tuple[Text, ...] = ()
    ahead: Floats | None = None
    """For each missing number, the value and the position of the key's next one."""
    names: Array | None = None
    """What each number is called, where that differs by row. None hides a cell."""
    meters: Array | None = None
    """For samples of metrics: a `METER` each."""
    late: LateCells | None = None
    buckets: Array | None = None
    """For buckets: a `BUCKET` each."""
    peers: Comparison | None = None
    scales: Floats | None = None
    """What each number column has been divided by, if any has."""
    notes: Floats | None = None
    """What the last stage needs to trace its output back to `parent`, its input."""
    parent: "Batch | None" = None

    @classmethod
    def of(cls, values: Floats) -> "Batch":
        rows = len(values)
        nothing, all_rows = filled(rows, np.nan), filled(rows, True)
        return cls(values, nothing, nothing, np.zeros(rows, np.int64), all_rows, all_rows)

    def __len__(self) -> int:
        return len(self.slot)

    @property
    def teaches(self) -> Flags:
        return self.learn if self.learn is self.active else self.learn & self.active

    def take(self, rows: Selection) -> "Batch":
        def part(array: Array | None) -> Array | None:
            return None if array is None else array[rows]

        return Batch(
            self.values[rows],
            self.time[rows],
            self.label[rows],
            self.slot[rows],
            self.active[rows],
            self.learn[rows],
            {name: text.take(rows) for name, text in self.texts.items()},
            {name: words.take(rows) for name, words in self.tokens.items()},
            tuple(key.take(rows) for key in self.keys),
            part(self.ahead),
            part(self.names),
            part(self.meters),
            self.late and self.late.take(rows),
            part(self.buckets),
            self.peers and Comparison(*(each[rows] for each in self.peers)),
            self.scales,
        )

    def copy(self) -> "Batch":
        """It shares the arrays. `dataclasses.replace` takes four times as long."""
        return Batch(*_members(self))

    def where(self, chosen: Flags) -> "Batch":
        return self if all_of(chosen) else self.take(np.flatnonzero(chosen))

    def in_slots(self, slot: Ints) -> "Batch":
        placed = self.copy()
        placed.slot, placed.keys = slot, ()
        return placed


_members = attrgetter(*Batch.__slots__)
