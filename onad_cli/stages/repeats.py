"""Telling the rare values of a column that has only a few from the anomalies of any other."""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, amounts, floats
from onad_cli.numerics.shares import LEAST_SHARE_REPEATED, LONGEST_BLIP

# Whether a column repeats itself is soon known, and seldom changes.
_RATE = 0.02


class RepeatsState(NamedTuple):
    last: Floats
    run: Floats
    runs: Floats
    share: Floats
    """Of recent values that were the same as the one before."""


@kernel
def _find_blips(
    m: RepeatsState, slots: Ints, values: Floats, blame: Floats, learn: Flags, out: Flags
) -> None:
    for row in range(len(slots)):
        if not learn[row]:
            continue
        own, slot = values[row], slots[row]
        last, run, share, runs = m.last[slot], m.run[slot], m.share[slot], m.runs[slot]
        discrete = 0
        for column in range(len(own)):
            # With no branch, so that the columns are vectorised.
            is_same = own[column] == last[column]
            last[column], run[column] = own[column], (run[column] + 1) * is_same
            runs[column] += not is_same
            share[column] += _RATE * (is_same - share[column])
            discrete += share[column] > LEAST_SHARE_REPEATED
        if discrete:
            worst = 0
            for column in range(1, len(own)):
                worst = column if blame[row, column] > blame[row, worst] else worst
            is_plain = run[worst] < LONGEST_BLIP or runs[worst] == 1
            out[row] = share[worst] > LEAST_SHARE_REPEATED and is_plain


class Repeats(Keyed):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.declare(
            RepeatsState,
            last=floats(width, fill=math.nan),
            run=amounts(width),
            runs=amounts(width),
            share=amounts(width),
        )

    def blips(self, slot: Ints, values: Floats, blame: Floats, learn: Flags) -> Flags:
        """The rows whose blame lies with a short visit to one of a few values, or the only one."""
        found = np.zeros(len(slot), np.bool_)
        if values.size:
            _find_blips(self.model, slot, values, blame, learn, found)
        return found
