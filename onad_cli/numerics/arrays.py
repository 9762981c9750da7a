"""Names for the array types that kernels take, and shortcuts for small arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Selection = Ints | slice


def all_of(flags: Flags) -> bool:
    """On the single rows of a live pipe, several times as quick as `flags.all()`."""
    return bool(flags[0] if flags.shape == (1,) else flags.all())


def any_of(flags: Flags) -> bool:
    return bool(flags[0] if flags.shape == (1,) else flags.any())


def filled(shape: int | tuple[int, ...], value: float | bool) -> Array:
    """As `np.full`, which is written in Python."""
    array = np.empty(shape, type(value))
    array.fill(value)
    return array
