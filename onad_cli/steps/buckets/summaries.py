"""What open buckets keep of their records: bounded, and the same however those were cut."""

import math
from collections.abc import Sequence

import numpy as np

from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.numerics.groups import padded
from onad_cli.numerics.jit import kernel

COUNTED, SUM, _ROUNDING, LEAST, MOST = range(5)
_EXACT_VALUES = 4096
"""Each halving of so many is off by at most 1 / 4,096 in rank, and a billion values take 18."""
RUN_VALUES = _EXACT_VALUES // 2
_HASHES_KEPT = 1 << 16
"""The estimate from the smallest so many has a standard error of 0.4%."""
_HASH_RANGE = 2.0**62
_FEW = 1 << 16


@kernel
def _add(totals: Floats, cells: Ints, values: Floats) -> None:
    """Sums carry their rounding errors, as Neumaier's do."""
    for row, cell in enumerate(cells):
        for column in range(values.shape[1] * (cell >= 0)):
            value, own = values[row, column], totals[cell, column]
            if not math.isnan(value):
                total = own[SUM] + value
                is_less = abs(value) <= abs(own[SUM])
                own[_ROUNDING] += own[SUM] - total + value if is_less else value - total + own[SUM]
                own[LEAST] = min(own[LEAST], value) if own[COUNTED] else value
                own[MOST] = max(own[MOST], value) if own[COUNTED] else value
                own[COUNTED], own[SUM] = own[COUNTED] + 1, total


class Totals:
    def __init__(self, width: int) -> None:
        self.array = np.zeros((0, width, 5))

    def add(self, cells: Ints, values: Floats, used: int) -> None:
        if used > len(self.array):
            self.array = np.concatenate([self.array, np.zeros((used, *self.array.shape[1:]))])
        _add(self.array, cells, values)

    def close(self, goes: Ints, stays: Ints) -> Floats:
        closed, self.array = self.array[goes], self.array[stays]
        closed[..., SUM] += np.nan_to_num(closed[..., _ROUNDING])
        closed[..., LEAST:][closed[..., COUNTED] == 0] = np.nan
        return closed


class Pool:
    """Values with the numbers of their buckets. It is thinned whenever it has doubled."""

    dtype: type = float

    def __init__(self) -> None:
        self._parts: list[tuple[Ints, Array]] = [(np.zeros(0, np.int64), np.zeros(0, self.dtype))]
        self._size, self._limit = 0, _FEW

    def add(self, cells: Ints, values: Array) -> None:
        self._parts.append((cells, values))
        self._size += len(cells) + 64
        if self._size > self._limit:
            self.settled()

    def settled(self) -> tuple[Ints, Array]:
        self._keep(
            *self.thinned(*(np.concatenate(each) for each in zip(*self._parts, strict=True)))
        )
        return self._parts[0]

    def _keep(self, cells: Ints, values: Array) -> None:
        self._parts, self._size, self._limit = [(cells, values)], len(cells), 2 * len(cells) + _FEW

    def thinned(self, cells: Ints, values: Array) -> tuple[Ints, Array]:
        return cells, values

    def close(self, place: Ints, closed: int) -> tuple[Ints, Array]:
        """`place` has each bucket's new number. Those below `closed` go, and the rest move down."""
        cells, values = self.settled()
        goes = (cells := place[cells]) < closed
        self._keep(cells[~goes] - closed, values[~goes])
        return cells[goes], values[goes]


class Percentiles(Pool):
    """Exact for a small bucket. A large one's values are halved in sorted runs, level by level, as
    in the algorithm of Manku, Rajagopalan and Lindsay (1998)."""

    def __init__(self) -> None:
        super().__init__()
        self.runs: dict[tuple[int, int], Floats] = {}
        """By bucket and level. Each of a run's values stands for 2 ** level."""

    def thinned(self, cells: Ints, values: Array) -> tuple[Ints, Array]:
        sizes = np.bincount(cells)
        if not len(large := np.flatnonzero(sizes >= _EXACT_VALUES)):
            return cells, values
        order = np.argsort(cells, kind="stable")
        starts = sizes.cumsum() - sizes
        stays = np.ones(len(cells), np.bool_)
        for cell in large.tolist():
            own = order[starts[cell] :][: sizes[cell] // _EXACT_VALUES * _EXACT_VALUES]
            stays[own] = False
            for run in np.sort(values[own].reshape(-1, _EXACT_VALUES))[:, ::2]:
                level = 1
                while (cell, level) in self.runs:
                    run = np.sort(np.append(self.runs.pop((cell, level)), run))[level % 2 :: 2]
                    level = level + 1
                self.runs[cell, level] = run.copy()
        return cells[stays], values[stays]

    def quantiles(self, place: Ints, closed: int, wanted: Sequence[float]) -> Floats:
        """Each is one of the values: the first with at least that share at or below it."""
        (cells, values), found = self.close(place, closed), np.full((closed, len(wanted)), np.nan)
        runs, self.runs, large = self.runs, {}, dict[int, list[tuple[int, Floats]]]()
        for (cell, level), run in runs.items():
            if place[cell] < closed:
                large.setdefault(int(place[cell]), []).append((level, run))
            else:
                self.runs[int(place[cell]) - closed, level] = run
        values = np.append(values, np.inf)
        for own, places in padded(cells, closed):
            matrix, sizes = np.sort(values[places]), (places >= 0).sum(axis=1, keepdims=True)
            found[own] = np.take_along_axis(matrix, _ranks(sizes, wanted) - 1, axis=1)
            for at in np.flatnonzero(np.isin(own, list(large))).tolist():
                large[own[at]].append((0, matrix[at, : sizes[at, 0]]))
        for cell, parts in large.items():
            weights = np.concatenate([np.full(len(run), 1 << level) for level, run in parts])
            order = np.argsort(all_values := np.concatenate([run for _, run in parts]))
            below = weights[order].cumsum()
            found[cell] = all_values[order[np.searchsorted(below, _ranks(below[-1], wanted))]]
        return found


def _ranks(sizes: Ints, wanted: Sequence[float]) -> Ints:
    return np.maximum(np.ceil(sizes * np.array(wanted) - 1e-9), 1).astype(np.int64)  # type: ignore[no-any-return]


class Distinct(Pool):
    """The smallest hashes of each bucket's values (Bar-Yossef et al. 2002)."""

    dtype = np.int64

    def thinned(self, cells: Ints, values: Array) -> tuple[Ints, Array]:
        order = np.lexsort((values, cells))
        cells, values = cells[order], values[order]
        is_first = (np.diff(cells, prepend=-1) != 0) | (np.diff(values, prepend=-1) != 0)
        cells, values = cells[is_first], values[is_first]
        stays = np.arange(len(cells)) - np.searchsorted(cells, cells) < _HASHES_KEPT
        return cells[stays], values[stays]

    def counts(self, place: Ints, closed: int) -> Floats:
        cells, values = self.close(place, closed)
        counts = np.bincount(cells, minlength=closed).astype(float)
        highest = np.ones(closed, np.int64)
        np.maximum.at(highest, cells, values)
        estimates = np.round((_HASHES_KEPT - 1) * _HASH_RANGE / highest)
        return np.where(counts < _HASHES_KEPT, counts, estimates)
