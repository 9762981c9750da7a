"""An independent normal for each column: the `gaussian` detector, and the default explanation."""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed
from onad_cli.numerics.moments import deviation, learn_moments, moment_arrays, offset, softened
from onad_cli.stages.scores import Out, blank
from onad_cli.stages.stage import Rows

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_EXPLAINING_MEMORY = 1000


class Normals(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    memory: float
    order: Array
    """The order in which the columns are summed."""
    spreads: Floats


@kernel
def _compare(m: Normals, rows: Rows, out: Out, log_scale: Floats) -> None:
    memory = math.inf if rows.fitting else m.memory
    for row in range(len(rows.slot)):
        slot = rows.slot[row]
        values, counts, means = rows.values[row], m.count[slot], m.mean[slot]
        blame, expected, variances = out.blame[row], out.expected[row], m.variance[slot]
        # Loops that each write one array are vectorised.
        for column in range(len(values)):
            mean = means[column]
            expected[column] = mean if counts[column] > 1 else math.nan
        for column in range(len(values)):
            m.spreads[column] = deviation(variances[column], expected[column])
        for column in range(len(values)):
            blame[column] = offset(values[column], expected[column]) / m.spreads[column]
        squares, logs, product, present = 0.0, 0.0, 1.0, 0
        for column in m.order:
            z = blame[column]
            blame[column] = 0.0
            if not math.isnan(z):
                blame[column] = softened(z, 1e50) ** 2
                squares, present = squares + blame[column], present + 1
                # One logarithm for many columns, taken before the product can overflow.
                product *= m.spreads[column]
                if not 1e-100 < product < 1e100:
                    logs, product = logs + math.log(product), 1.0
        out.score[row] = 0.5 * squares if present else math.nan
        log_scale[row] = logs + math.log(product) + present * _HALF_LOG_TWO_PI
        if rows.learn[row]:
            learn_moments(m, slot, rows.bounded, row, memory)


def declare_normals(owner: Keyed, order: Ints, memory: float) -> None:
    owner.declare(
        Normals,
        **moment_arrays(len(order)),
        memory=float(memory),
        order=order.astype(np.uint64),
        spreads=np.zeros(len(order)),
    )


def compare(model: Normals, rows: Rows) -> tuple[Out, Floats]:
    """Half the sum of squared z-scores, and what makes that a negative log density."""
    out, log_scale = blank(*rows.values.shape), np.empty(len(rows.slot))
    _compare(model, rows, out, log_scale)
    return out, log_scale


class Baseline(Keyed):
    def __init__(self, width: int) -> None:
        super().__init__()
        declare_normals(self, np.arange(width), _EXPLAINING_MEMORY)

    def compare(self, rows: Rows) -> Out:
        return compare(self.model, rows)[0]
