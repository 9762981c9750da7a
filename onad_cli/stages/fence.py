"""What a stage may learn from a row: the row, with absurd values pulled back to the known range.

Each column has a range of values believed so far. A value within one width of it is believed, and
widens it. One further out is learned as the range's edge, unless such values keep coming: then
each of them doubles the range, so a lasting shift is followed within a few records. A row that
is not learned moves nothing, and is only held within ten widths, for the sake of smoothers.
"""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, amounts, floats

LARGEST_LEARNED = 1e100
_FLAT = 1e-13
_STRIKES = 2.5
_STRIKE_DECAY = 0.99
_SHRINK = 1e-4
_FROZEN_REACH = 10.0
_WARM_UP_REACH = 2.5


class FenceState(NamedTuple):
    low: Floats
    high: Floats
    strikes: Floats
    last_excess: Floats
    clipped: Floats


@kernel
def _bound(
    m: FenceState, slot: Ints, values: Floats, learn: Flags, fitting: bool, out: Floats
) -> None:
    for row in range(len(slot)):
        key = slot[row]
        for column in range(values.shape[1]):
            value, low, high = values[row, column], m.low[key, column], m.high[key, column]
            if low <= value <= high and not m.strikes[key, column] and learn[row]:
                m.low[key, column] = low + _SHRINK * (value - low)
                m.high[key, column] = high + _SHRINK * (value - high)
                out[row, column] = value
                continue
            if abs(value) > LARGEST_LEARNED:
                value = math.copysign(LARGEST_LEARNED, value)
            if learn[row] and not math.isnan(value):
                if math.isnan(low):
                    low = high = value
                excess = max(low - value, value - high)
                reach = max(high - low, _FLAT * abs(high))
                strikes = m.strikes[key, column] * _STRIKE_DECAY
                if excess > reach and not fitting:
                    strikes += 1.0
                    if high - low <= _FLAT * abs(high):
                        # A flat column has no scale: the smaller of two excursions gives it one.
                        reach = min(excess, m.last_excess[key, column])
                    elif strikes < _STRIKES:
                        reach = 0.0
                    m.last_excess[key, column] = excess
                    m.clipped[key, column] += reach < excess
                    value = min(max(value, low - reach), high + reach)
                m.strikes[key, column] = strikes if strikes > 1e-3 else 0.0
                m.low[key, column] = min(value, low + _SHRINK * (value - low))
                m.high[key, column] = max(value, high + _SHRINK * (value - high))
            elif high > low:
                low, high = low - _FROZEN_REACH * (high - low), high + _FROZEN_REACH * (high - low)
                value = low if value < low else high if value > high else value
            out[row, column] = value


class Fence(Keyed):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.declare(
            FenceState,
            low=floats(width, fill=math.nan),
            high=floats(width, fill=math.nan),
            strikes=amounts(width),
            last_excess=amounts(width),
            clipped=amounts(width),
        )

    def start(self, slot: Ints, values: Floats) -> None:
        """Believe what lies near the middle of the warm-up rows, which come key after key."""
        keys = slot[::WARM_UP]
        ordered = np.sort(values.reshape(len(keys), WARM_UP, values.shape[1]), axis=1)
        ordered = ordered.clip(-LARGEST_LEARNED, LARGEST_LEARNED)
        last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
        trim = (last + 1) // 4
        low, high = (np.take_along_axis(ordered, at, axis=1) for at in (trim, last - trim))
        reach = _WARM_UP_REACH * (high - low)
        near = np.where((ordered >= low - reach) & (ordered <= high + reach), ordered, np.nan)
        self.model.low[keys] = np.fmin.reduce(near, 1)
        self.model.high[keys] = np.fmax.reduce(near, 1)

    def bound(self, slot: Ints, values: Floats, learn: Flags, fitting: bool) -> Floats:
        bounded = np.empty_like(values)
        _bound(self.model, slot, values, learn, fitting, bounded)
        return bounded
