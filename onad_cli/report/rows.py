"""Records as a report keeps them, and the choice of those that it draws. None is ever altered."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Flags, Floats, Ints, Selection

FACTS = np.dtype(
    [
        *((name, np.int64) for name in ("key", "age", "number")),
        *((name, float) for name in ("time", "score")),
        *((name, np.bool_) for name in ("anomaly", "is_labelled", "is_normal")),
    ],
    align=True,
)
"""`age` counts the key's records, and `number` all of them."""
PARTS = ("value", "expected", "low", "high")
NEAR = 30
"""So many records on each side of a notable one are all kept."""
_CELLS_HELD = 2_000_000


class Rows(NamedTuple):
    facts: Array
    names: tuple[str, ...]
    cells: Floats
    """By row and name, the `PARTS`."""

    def take(self, rows: Selection | Flags) -> "Rows":
        return Rows(self.facts[rows], self.names, self.cells[rows])

    def over(self, names: tuple[str, ...]) -> "Rows":
        if names == self.names:
            return self
        cells = np.full((len(self.facts), len(names), len(PARTS)), np.nan)
        place = {name: at for at, name in enumerate(self.names)}
        known = [at for at, name in enumerate(names) if name in place]
        cells[:, known] = self.cells[:, [place[names[at]] for at in known]]
        return Rows(self.facts, names, cells)


def joined(parts: Sequence[Rows]) -> Rows:
    names = tuple(dict.fromkeys(name for part in parts for name in part.names))
    cells = np.concatenate([part.over(names).cells for part in parts])
    return Rows(np.concatenate([part.facts for part in parts]), names, cells)


class Choice(NamedTuple):
    """What to draw."""

    names: tuple[str, ...]
    place: Ints
    """By key, its place among those that are drawn, or -1."""
    is_drawn: Flags
    """By place and name."""
    stretch: Ints
    """By place: of so many records in a row, only the extreme ones are kept."""
    notable: Ints
    """The sorted `position`s of the records that are kept with all around them."""


def position(key: Ints, age: Ints) -> Ints:
    return (key << 40) + age


def chosen(blocks: Iterable[Rows], choice: Choice) -> Rows:
    """In the order of their keys and ages."""
    parts = [Rows(np.zeros(0, FACTS), choice.names, np.zeros((0, len(choice.names), len(PARTS))))]
    for block in blocks:
        own = block.take(choice.place[block.facts["key"]] >= 0)
        step = _CELLS_HELD // (len(PARTS) * len(choice.names) + 1) + 1
        for first in range(0, len(own.facts), step):
            part = own.take(slice(first, first + step)).over(choice.names)
            part.cells[~choice.is_drawn[choice.place[part.facts["key"]]]] = np.nan
            parts.append(_thinned(part, choice))
            if sum(each.cells.size for each in parts[1:]) > _CELLS_HELD:
                parts = [_thinned(joined(parts), choice)]
    return _thinned(joined(parts), choice)


def _thinned(rows: Rows, choice: Choice) -> Rows:
    """Each stretch's first record, its strongest anomaly, and the extremes of each series."""
    if not len(rows.facts):
        return rows
    order = np.argsort(at := position(rows.facts["key"], rows.facts["age"]), kind="stable")
    facts, at = rows.facts[order], at[order]
    age = facts["age"] // choice.stretch[choice.place[facts["key"]]]
    keep = np.diff(position(facts["key"], age), prepend=-1) != 0
    starts, group = np.flatnonzero(keep), np.cumsum(keep) - 1
    keep[:-1] |= np.diff(facts["key"]) != 0
    keep[-1] = True
    highest = [facts["score"], np.where(facts["anomaly"], facts["score"], np.nan)]
    for values in rows.cells[order, :, 0].T:
        highest += [values, -values]
    for values in highest:
        best = np.flatnonzero(values == np.fmax.reduceat(values, starts)[group])
        keep[best[np.diff(group[best], prepend=-1) != 0]] = True
    low, high = (np.searchsorted(choice.notable, at + side) for side in (-NEAR, NEAR + 1))
    return rows.take(order[keep | (high > low)])
