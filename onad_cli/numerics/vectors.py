"""Loops over vectors. Sums run in a fixed order, so results are the same on every processor."""

from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper, routine


@helper
def dot(a: Array, b: Array) -> float:
    first = second = third = fourth = 0.0
    for step in range(len(a) >> 2):
        at = 4 * step
        first += a[at] * b[at]
        second += a[at + 1] * b[at + 1]
        third += a[at + 2] * b[at + 2]
        fourth += a[at + 3] * b[at + 3]
    for at in range(len(a) & ~3, len(a)):
        first += a[at] * b[at]
    return float((first + second) + (third + fourth))


@helper
def add_scaled(target: Array, source: Array, factor: float) -> None:
    for at in range(len(target)):
        target[at] += factor * source[at]


@routine
def upper_bound(values: Floats, share: float) -> float:
    """A value that this share of them do not exceed, to a billionth of their range."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(30):
        middle, inside = 0.5 * (low + high), 0
        for at in range(len(values)):
            inside += values[at] <= middle
        low, high = (low, middle) if inside >= share * len(values) else (middle, high)
    return float(high)


@helper
def fill(target: Array, value: float) -> None:
    for at in range(len(target)):
        target[at] = value


@helper
def copy(source: Array, target: Array) -> None:
    for at in range(len(source)):
        target[at] = source[at]
