import math
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import offset, softened
from onad_cli.numerics.ordered import held, insert, ordered_arrays, quantile
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import AdderOptions, Out, Transformer

Statistic = Literal["mean", "std", "min", "max", "median"]
_MEAN, _STD, _MIN, _MAX, _MEDIAN = range(5)
_LOSS_OF_PRECISION = 1e-4


class RollingState(NamedTuple):
    ordered: Floats
    ring: Floats
    seen: Ints
    draws: Ints
    sums: Floats
    """For each column: an origin, the sum and the squares about it, and the squares' peak."""
    statistics: Ints
    needs_order: bool


@helper
def _slide(m: RollingState, slot: int, column: int, value: float) -> None:
    ring, sums, seen = m.ring[slot, column], m.sums[slot, column], m.seen[slot, column]
    place = seen % len(ring)
    new, old = offset(value, sums[0]), offset(ring[place], sums[0]) if seen >= len(ring) else 0.0
    if m.needs_order:
        insert(m, slot, column, value, math.inf)
    ring[place], m.seen[slot, column] = value, seen + 1
    sums[1] += new - old
    sums[2] += new * new - old * old
    sums[3] = max(sums[3], sums[2])
    size = min(seen + 1, len(ring))
    # Running sums keep the rounding errors of values long gone, so they are made afresh.
    if place == 0 or sums[2] - sums[1] ** 2 / size < _LOSS_OF_PRECISION * sums[3]:
        sums[0], sums[1], sums[2] = value, 0.0, 0.0
        for each in ring[:size]:
            sums[1] += offset(each, value)
            sums[2] += offset(each, value) ** 2
        sums[3] = sums[2]


@kernel
def _roll(m: RollingState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot = rows.slot[row]
        for column in range(rows.values.shape[1]):
            value = softened(rows.values[row, column], 1e140)
            if not math.isnan(value):
                _slide(m, slot, column, value)
            values, sums = held(m, slot, column), m.sums[slot, column]
            for index in range(len(m.statistics)):
                statistic, size = m.statistics[index], len(values)
                if math.isnan(value):
                    result = math.nan
                elif statistic == _MEAN:
                    result = sums[0] + sums[1] / size
                elif statistic == _STD:
                    result = math.sqrt(max(sums[2] - sums[1] ** 2 / size, 0.0) / (size - 1))
                else:
                    share = 0.0 if statistic == _MIN else 1.0 if statistic == _MAX else 0.5
                    result = quantile(values, share)
                out.values[row, column * len(m.statistics) + index] = result


class Rolling(Transformer):
    """Add statistics of the key's last `window` values, this one included: `NAME.mean`...

    The deviation, `std`, is with n - 1. A gap gives gaps, and does not enter the window.
    """

    class Options(AdderOptions, frozen=True, kw_only=True):
        window: Annotated[int, doc("How many values.", ge=2, le=1_000_000)] = 10
        stats: Annotated[tuple[Statistic, ...], doc("Which.", min_length=1)] = ("mean", "std")

    kernel = _roll
    separable = True

    def prepare(self) -> None:
        names = list(dict.fromkeys(self.options.stats))
        statistics = np.array([get_args(Statistic).index(name) for name in names])
        self.produce(self.derived(f".{name}" for name in names), self.options.keep)
        self.declare(
            RollingState,
            **ordered_arrays(self.width, self.options.window, history=True),
            sums=floats(self.width, 4, history=True),
            statistics=statistics,
            needs_order=bool(statistics.max() >= _MIN),
        )
