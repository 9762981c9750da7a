"""The count of each template in each bucket, with zeros for those that its key has had before."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.core.templates import GRAVE
from onad_cli.core.text import Text
from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.steps.buckets.roll import MOST_PATIENCE

MOST_A_KEY = 200
"""Each is a series with a model of its own. One that has been absent for long gives way."""
Counts = dict[str, int]


class Kinds(NamedTuple):
    """For each row."""

    new: Floats
    """How many are new to its key."""
    news: Text
    """One of those, if it is an error, or the first in a long while."""
    counts: dict[str, Floats]


class KindCounts:
    def __init__(self) -> None:
        self.open: dict[int, Counts] = {}
        """By bucket."""
        self.known: dict[int, Counts] = {}
        """By key: the last interval that had each template."""
        self.last_new: dict[int, int] = {}

    def add(self, cells: Ints, kinds: Text) -> None:
        rows = np.flatnonzero((cells >= 0) & (kinds.end > kinds.start))
        names, codes = kinds.take(rows).distinct()
        pairs, counts = np.unique(cells[rows] << 32 | codes, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            own, name = self.open.setdefault(pair >> 32, {}), names[pair & 0xFFFFFFFF]
            own[name] = own.get(name, 0) + count

    def close(self, place: Ints, closed: int) -> dict[int, Counts]:
        moved = {int(place[cell]): own for cell, own in self.open.items()}
        self.open = {cell - closed: own for cell, own in moved.items() if cell >= closed}
        return moved

    def columns(self, rows: Array, by_cell: dict[int, Counts]) -> Kinds:
        new, news, columns = np.zeros(len(rows)), [""] * len(rows), dict[str, Floats]()
        each_row = rows[["interval", "key", "cell", "retires"]].tolist()
        for at, (interval, key, cell, retires) in enumerate(each_row):
            known, counts = self.known.setdefault(key, {}), by_cell.get(cell, {})
            for name in sorted(counts):
                if name not in known and len(known) == MOST_A_KEY:
                    oldest = min(known, key=lambda each: (known[each], each))
                    if interval - known[oldest] < MOST_PATIENCE:
                        continue
                    del known[oldest]
                if name not in known:
                    is_rare = interval - self.last_new.get(key, interval) >= WARM_UP
                    news[at] = (
                        name if name.startswith(GRAVE) or (is_rare and not news[at]) else news[at]
                    )
                    new[at] += 1
                known[name] = interval
            if new[at]:
                self.last_new[key] = interval
            for name in known:
                if name not in columns:
                    columns[name] = np.full(len(rows), np.nan)
                columns[name][at] = counts.get(name, 0)
            if retires:
                self.forget([key])
        return Kinds(new, Text.of(news), dict(sorted(columns.items())))

    def forget(self, keys: Iterable[int]) -> None:
        for key in keys:
            self.known.pop(key, None)
            self.last_new.pop(key, None)
