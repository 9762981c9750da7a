import math

import numpy as np

from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import kernel
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import Out, Transformer


@kernel
def _log(m: None, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        for column in range(rows.values.shape[1]):
            value = rows.values[row, column]
            out.values[row, column] = math.copysign(math.log1p(abs(value)), value)


class Log(Transformer):
    """Take log(1 + |x|), with the sign of x: for sizes, latencies and amounts with a long tail."""

    invertible = True
    kernel = _log

    def undo(self, expected: Floats, before: Floats, after: Floats, notes: Floats) -> Floats:
        return np.copysign(np.expm1(np.abs(expected)), expected)
