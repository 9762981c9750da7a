"""The range in which each number is normal, where the detector only says what it expects."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, named
from onad_cli.numerics.rounding import to_decimals
from onad_cli.stages.detector import Band

_MEMORY = 1000.0
_FEWEST_RECORDS = 5
# An anomaly widens the band no more than an error of this many deviations would.
_MOST_DEVIATIONS = 4.0


class BandsState(NamedTuple):
    errors: Array


@kernel
def _deviations(m: BandsState, slots: Ints, errors: Floats, calm: Flags, out: Floats) -> None:
    for row, slot in enumerate(slots):
        for column, error in enumerate(errors[row]):
            known: Any = m.errors[slot, column]
            deviation = math.sqrt(known.square) if known.records >= _FEWEST_RECORDS else math.nan
            out[row, column] = deviation
            if calm[row] and abs(error) < 1e150:
                known.records += 1
                size = min(abs(error), _MOST_DEVIATIONS * deviation) if deviation > 0 else error
                known.square += (size**2 - known.square) / min(known.records, _MEMORY)


class Bands(Keyed):
    """It is recent history, and moves only in runs that ask for a band."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.declare(BandsState, errors=named(width, fields="records square", history=True))

    def complete(self, band: Band, slot: Ints, values: Floats, calm: Flags, rate: float) -> Floats:
        """By row and number: the expected value, the lowest and the highest."""
        expected, low, high = band
        if (is_open := np.isnan(low) & ~np.isnan(expected)).any():
            reach = np.empty(values.shape)
            _deviations(self.model, slot, np.where(is_open, values - expected, np.nan), calm, reach)
            reach *= -NormalDist().inv_cdf(rate / 2)
            low = np.where(is_open, expected - reach, low)
            high = np.where(is_open, expected + reach, high)
        return _rounded(np.stack([expected, low, high], axis=2))


def _rounded(bands: Floats) -> Floats:
    """To six digits, or as many more as it takes to show three of the band's width."""
    width = bands[..., 2:] - bands[..., 1:2]
    unit = np.fmin(np.abs(bands).max(axis=2, keepdims=True) * 1e-5, width * 1e-2)
    return to_decimals(bands, np.maximum(-np.floor(np.log10(unit)), 0))
