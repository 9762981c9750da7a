"""What a detector's kernel fills."""

from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Floats


class Out(NamedTuple):
    """The matrices are by row and column, if it `explains`."""

    score: Floats
    """Higher is stranger. NaN where there is nothing to judge by."""
    blame: Floats
    expected: Floats


def blank(rows: int, columns: int) -> Out:
    return Out(np.empty(rows), np.empty((rows, columns)), np.empty((rows, columns)))
