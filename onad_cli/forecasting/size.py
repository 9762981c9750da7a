"""How large a deviation is for this column, against all that it has shown, incidents included.

People rank incidents by this more than by how unlikely they are.
"""

import math
from typing import Any, NamedTuple

from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import named
from onad_cli.numerics.moments import clipped, softened

# Three weeks of records by the minute.
MEMORY = 30_000.0
# One wild incident must not make all later ones look small, nor one column drown the rest.
_MOST_SPREADS = KNEE = 15.0
# The spread of a column that seldom moves is far below its moves, which must still be learned.
_MOST_MOVES = 4.0
# An end of the usual range steps out by this many spreads, and back in a hundred records.
_RANGE_STEP, _RANGE_RETURN = 0.05, 0.01
_YOUNG_RANGE_STEPS = 5.0
# New extremes come often at first, and ever less. One is news if it is this share of the range
# further out; after this many moves, a whole range more.
_BEYOND, _YOUTH = 0.15, 100.0
# A floor is a third of the smallest step, so this is two steps.
_LEAST_RANGE_FLOORS = 6.0
# The weights of four distances: from the mean, the cycle, the forecast and the usual range.
_FOR_SCORE = (1.0, 1.0, 1.0, 2.0)
_FOR_SUDDEN = (0.0, 2.0, 2.0, 1.0)
_FOR_LASTING = (5.0, 5.0, 1.0, 1.0)
Distances = tuple[float, float, float, float]


class Size(NamedTuple):
    score: float
    sudden: float
    lasting: float


class Deviations(NamedTuple):
    value: float
    from_shape: float
    """From the cycle at its long-run level."""
    is_foretold: bool
    """Whether that cycle is in use. What it expects is then no distance from anything."""
    error: float
    floor: float


SIZE = named(fields="mean low high from_mean from_shape error moving least most")
"""The long-run mean, the usual range, the mean squares of three deviations, the share of values
that differ from the last, and the extremes."""


@helper
def begin_size(usual: Any, value: float) -> None:
    usual.mean = usual.low = usual.high = usual.least = usual.most = value
    usual.from_mean = usual.from_shape = usual.error = 0.0


@helper
def _spread(square: float, floor: float) -> float:
    return max(math.sqrt(square), floor)


@helper
def _distances(usual: Any, d: Deviations, most: float) -> Distances:
    outside = max(d.value - usual.high, usual.low - d.value, 0.0)
    error = _spread(usual.error, d.floor)
    return (
        min(abs(d.value - usual.mean), most) / _spread(usual.from_mean, d.floor),
        min(abs(d.from_shape), most) / _spread(usual.from_shape, d.floor),
        abs(d.error) / error,
        min(outside, most) / error,
    )


@helper
def _mean(distances: Distances, weights: Distances) -> float:
    total = 0.0
    for at in range(len(weights)):
        total += weights[at] * distances[at]
    return softened(total / sum(weights), KNEE)


@helper
def size_of(usual: Any, d: Deviations, slow_error: float) -> Size:
    """What the slow forecast has accepted raises no alarm, though it may still rank high."""
    news = _distances(usual, d, abs(slow_error))
    ranked = _distances(usual, d, abs(d.from_shape) if d.is_foretold else math.inf)
    return Size(_mean(ranked, _FOR_SCORE), _mean(news, _FOR_SUDDEN), _mean(news, _FOR_LASTING))


@helper
def beyond_extremes(usual: Any, d: Deviations, age: float) -> float:
    """In margins. The other measures miss it in a column that jumps about within bounds."""
    width, moves = usual.most - usual.least, max(age * usual.moving, 1.0)
    margin = max(width, _LEAST_RANGE_FLOORS * d.floor) * (_BEYOND + _YOUTH / moves)
    return float(max(d.value - usual.most, usual.least - d.value, 0.0) / margin) if width else 0.0


@helper
def _limited(deviation: float, square: float, floor: float, most: float) -> float:
    return clipped(deviation, most * _spread(square, floor)) if square else deviation


@helper
def learn_size(usual: Any, d: Deviations, age: float, has_moved: bool) -> float:
    """Returns as much of `from_shape` as may be learned."""
    rate = 1 / min(age, MEMORY)
    usual.moving += rate * (has_moved - usual.moving)
    most = max(_MOST_SPREADS, _MOST_MOVES / math.sqrt(max(usual.moving, rate)))
    from_mean = _limited(d.value - usual.mean, usual.from_mean, d.floor, most)
    from_shape = _limited(d.from_shape, usual.from_shape, d.floor, most)
    step = math.sqrt(usual.from_mean) * max(_RANGE_STEP, _YOUNG_RANGE_STEPS / age)
    usual.high += min(max(d.value - usual.high, 0.0), step) - _RANGE_RETURN * step
    usual.low -= min(max(usual.low - d.value, 0.0), step) - _RANGE_RETURN * step
    usual.most = max(d.value, usual.most + (usual.high - usual.most) / MEMORY)
    usual.least = min(d.value, usual.least + (usual.low - usual.least) / MEMORY)
    usual.mean += rate * from_mean
    usual.from_mean += rate * (from_mean**2 - usual.from_mean)
    usual.from_shape += rate * (from_shape**2 - usual.from_shape)
    usual.error += rate * (_limited(d.error, usual.error, d.floor, most) ** 2 - usual.error)
    return from_shape
