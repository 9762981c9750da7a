"""A key's last records, for stages that look back."""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, Places, counts, floats
from onad_cli.numerics.moments import finite, offset
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import Out


class Ring(NamedTuple):
    ring: Floats
    newest: Ints
    lags: Ints
    subtracts: bool


@kernel
def look_back(m: Ring, rows: Rows, out: Out) -> None:
    length = m.ring.shape[1]
    for row in range(len(rows.slot)):
        slot = rows.slot[row]
        now = m.newest[slot] = m.newest[slot] + 1 if m.newest[slot] + 1 < length else 0
        for column in range(rows.values.shape[1]):
            value = rows.values[row, column]
            for index in range(len(m.lags)):
                earlier = m.ring[slot, now - m.lags[index], column]
                result = finite(offset(value, earlier)) if m.subtracts else earlier
                out.values[row, column * len(m.lags) + index] = result
            m.ring[slot, now, column] = value


def declare_ring(owner: Keyed, width: int, lags: tuple[int, ...], subtracts: bool) -> None:
    owner.declare(
        Ring,
        ring=floats(max(lags), width, fill=math.nan, history=True),
        newest=counts(most=max(lags) - 1, history=True),
        lags=np.array(lags),
        subtracts=subtracts,
    )


def inherit_ring(owner: Keyed, old: Keyed, places: Places) -> None:
    keys = len(owner.arrays["newest"])
    owner.arrays["newest"][:] = old.arrays["newest"][:keys]
    owner.arrays["ring"][..., places.ours] = old.arrays["ring"][:keys, :, places.theirs]
