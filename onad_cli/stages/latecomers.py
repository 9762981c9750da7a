"""Columns that join a key which is past its warm-up: their first values are learned, not scored."""

from typing import NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, counts


class LatecomersState(NamedTuple):
    waiting: Ints
    """How many more values each column needs."""


@kernel
def _hide(m: LatecomersState, slots: Ints, learn: Flags, values: Floats) -> None:
    for row, slot in enumerate(slots):
        for column in range(values.shape[1]):
            if m.waiting[slot, column] and not np.isnan(values[row, column]):
                m.waiting[slot, column] -= learn[row]
                values[row, column] = np.nan


class Latecomers(Keyed):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.declare(LatecomersState, waiting=counts(width, most=WARM_UP))

    def admit(self, columns: list[int]) -> None:
        self.model.waiting[:, columns] = WARM_UP

    def hidden(self, slot: Ints, learn: Flags, values: Floats) -> Floats:
        waiting = self.model.waiting
        if not np.count_nonzero(waiting if len(waiting) <= len(slot) else waiting[slot]):
            return values
        _hide(self.model, slot, learn, values := values.copy())
        return values
