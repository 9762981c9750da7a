"""Running means and variances, and distances from them that stay finite."""

import math
from typing import Protocol

import numpy as np

from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import PerKey, amounts, floats

TOLERANCE = 1e-8
LARGEST = 1e300
LARGEST_SINGLE = 1e30
"""For what is kept in single precision."""
_ROUNDING = 4e-15
_RELATIVE_FLOOR = 1e-12


class Moments(Protocol):
    """Arrays by slot and column. The variance is divided by n."""

    @property
    def count(self) -> Floats: ...
    @property
    def mean(self) -> Floats: ...
    @property
    def variance(self) -> Floats: ...


@helper
def learn_moments(m: Moments, slot: int, values: Floats, row: int, memory: float) -> None:
    """Welford's update. Past `memory` values it turns into an exponentially weighted one."""
    own, counts, means, variances = values[row], m.count[slot], m.mean[slot], m.variance[slot]
    for column in range(len(own)):
        # With no branch, so that the columns are vectorised.
        is_there = not math.isnan(own[column])
        count = counts[column] = counts[column] + is_there
        weight = 1.0 / (count if count < memory else memory) if is_there else 0.0
        step = own[column] - means[column] if is_there else 0.0
        means[column] += weight * step
        variances[column] = (1.0 - weight) * (variances[column] + weight * step * step)


@helper
def unbiased(m: Moments, slot: int, column: int) -> float:
    """The variance with n - 1; NaN for fewer than two values."""
    count = m.count[slot, column]
    return float(m.variance[slot, column] * count / (count - 1.0)) if count > 1 else math.nan


def moment_arrays(width: int) -> dict[str, PerKey]:
    return {"count": amounts(width), "mean": floats(width), "variance": amounts(width)}


def moment_figures(m: Moments, slot: int, with_n_minus_1: bool = False) -> dict[str, Floats]:
    count, variance = m.count[slot], m.variance[slot]
    if with_n_minus_1:
        variance = variance * count / np.maximum(count - 1, 1)
    return {"count": count, "mean": m.mean[slot], "variance": variance, "spread": np.sqrt(variance)}


@helper
def offset(value: float, centre: float) -> float:
    """`value - centre`, where a few rounding steps count as no difference."""
    difference = value - centre
    return 0.0 if abs(difference) <= _ROUNDING * abs(centre) else difference


@helper
def floored(spread: float, centre: float, tolerance: float) -> float:
    """A spread that is safe to divide by."""
    floor = _RELATIVE_FLOOR * abs(centre)
    floor = floor if floor > tolerance else tolerance
    return spread if spread > floor else floor


@helper
def deviation(variance: float, centre: float) -> float:
    """The standard deviation in any unit, however small. Only a flat column gets a floor."""
    spread = math.sqrt(variance)
    is_flat = not spread > _ROUNDING * abs(centre) + 1e-40
    return floored(0.0, centre, TOLERANCE) if is_flat else spread


@helper
def finite(value: float) -> float:
    """Hold an overflow at the largest value that stages pass on. NaN stays NaN."""
    return math.copysign(LARGEST, value) if abs(value) > LARGEST else value


@helper
def clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)


@helper
def softened(value: float, knee: float) -> float:
    """The identity up to `knee`, logarithmic past it: order is kept and squares stay finite."""
    if abs(value) > knee:
        return math.copysign(knee * (1.0 + math.log(min(abs(value), LARGEST) / knee)), value)
    return value


@helper
def unsoftened(size: float, knee: float) -> float:
    """The reverse, for what is not negative."""
    return size if size <= knee else knee * math.exp(size / knee - 1)
