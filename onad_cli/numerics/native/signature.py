"""The types of a kernel's arguments, as plain data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

# numpy's flags. An array that has all three is the usual kind.
CONTIGUOUS, ALIGNED, WRITABLE = 0x1, 0x100, 0x400


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    dimensions: int
    flags: int


class TupleType(NamedTuple):
    kind: type
    members: tuple["Type", ...]


Type = ArrayType | TupleType | np.dtype[Any] | None


def type_of(value: Any) -> Type:
    if isinstance(value, np.ndarray):
        flags = value.flags.num & (CONTIGUOUS | ALIGNED | WRITABLE)
        return ArrayType(value.dtype, value.ndim, flags)
    if isinstance(value, tuple):
        return TupleType(type(value), tuple(map(type_of, value)))
    if isinstance(value, int | float | np.number | np.bool_):
        return np.dtype(type(value))
    if value is None:
        return None
    raise TypeError(f"a kernel takes arrays, numbers and tuples of them, not {type(value)}")


def described(own: Type) -> object:
    """For the name of a cached file. A named tuple's fields are compiled in by their places."""
    if isinstance(own, TupleType):
        return getattr(own.kind, "_fields", ()), list(map(described, own.members))
    return own


def classes_of(value: Any) -> Iterator[object]:
    """What an entry compares its arguments with: each one's class, and each array's dtype."""
    yield type(value)
    if isinstance(value, np.ndarray):
        yield value.dtype
    elif isinstance(value, tuple):
        for member in value:
            yield from classes_of(member)
