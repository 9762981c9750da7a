"""How large a deviation is for this column, against all that it has shown, incidents included.

People rank incidents by this more than by how unlikely they are.
"""

import math
from typing import Any, NamedTuple

from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import Keyed, named
from onad_cli.numerics.moments import softened

_MEMORY = 10_000.0
# A few days of records by the minute: long enough for an incident to stand out to its end.
_SHIFT_MEMORY = 3000.0
# One absurd value must not make all later ones look small.
_MOST_SPREADS = 50.0
_KNEE = 30.0


class Size(NamedTuple):
    usual: Array


def size(width: int) -> Keyed:
    part = Keyed()
    part.declare(Size, usual=named(width, fields="mean shift from_mean from_shape from_level"))
    return part


@helper
def _in_spreads(deviation: float, square: float, floor: float) -> float:
    return abs(deviation) / max(math.sqrt(square), floor)


@helper
def size_of(usual: Any, value: float, shape: float, error: float, floor: float) -> float:
    """The mean of three: from the long-run mean, from the cycle, and from the recent level."""
    total = _in_spreads(value - usual.mean, usual.from_mean, floor)
    total += _in_spreads(value - shape - usual.shift, usual.from_shape, floor)
    return softened((total + _in_spreads(error, usual.from_level, floor)) / 3, _KNEE)


@helper
def _limited(deviation: float, square: float, floor: float) -> float:
    most = _MOST_SPREADS * max(math.sqrt(square), floor) if square else math.inf
    return min(max(deviation, -most), most)


@helper
def learn_size(
    usual: Any, value: float, shape: float, error: float, floor: float, age: float, shape_age: float
) -> None:
    rate = 1 / min(age, _MEMORY)
    from_mean = _limited(value - usual.mean, usual.from_mean, floor)
    from_shape = _limited(value - shape - usual.shift, usual.from_shape, floor)
    usual.mean += rate * from_mean
    usual.shift += from_shape / min(shape_age, _SHIFT_MEMORY)
    usual.from_mean += rate * (from_mean**2 - usual.from_mean)
    usual.from_shape += rate * (from_shape**2 - usual.from_shape)
    usual.from_level += rate * (_limited(error, usual.from_level, floor) ** 2 - usual.from_level)
