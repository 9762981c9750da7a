"""Per-key state that a kernel takes as one record for each key and column.

A kernel then finds every value at a fixed distance from one address. With dozens of separate arrays
it spends most of its time, and of its compiling, on their shapes. To all other code they are still
named arrays, so they are saved, checked and inherited like any others.
"""

from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array
from onad_cli.numerics.keyed import Keyed, PerKey

Record = Any
"""In a kernel, the fields of a `Fields` are its attributes."""


class Scratch(NamedTuple):
    """Floats that mean nothing between one row and the next, and are not saved."""

    shape: tuple[int, ...]


def scratch(*shape: int) -> Scratch:
    return Scratch(shape)


Fields = dict[str, "PerKey | Scratch | Fields"]
"""Shapes are for one column."""


def dtype_of(fields: Fields, is_named: bool = True) -> np.dtype[Any]:
    """Without names, the floats of `named` are a last axis, at the same places."""

    def member(field: PerKey | Scratch | Fields) -> tuple[Any, ...]:
        if isinstance(field, dict):
            return (dtype_of(field, is_named),)
        if isinstance(field, Scratch):
            return np.float64, field.shape
        if field.fields and is_named:
            return field.record, field.shape[:-1]
        return field.dtype, field.shape

    return np.dtype([(name, *member(field)) for name, field in fields.items()], align=True)


class _Views(Keyed):
    def __init__(self, width: int, fields: Fields) -> None:
        super().__init__()
        for name, field in fields.items():
            if isinstance(field, dict):
                self.adopt(name, _Views(width, field))
            elif isinstance(field, PerKey):
                self.layout[name] = field.for_columns(width)

    def point_at(self, records: Array) -> None:
        self.arrays = {name: records[name] for name in self.layout}
        for name, part in self.parts.items():
            assert isinstance(part, _Views)
            part.point_at(records[name])


class Packed(_Views):
    """Its `model` is the records, by slot and column."""

    def __init__(self, width: int, fields: Fields) -> None:
        super().__init__(width, fields)
        self._plain, self._named = dtype_of(fields, False), dtype_of(fields)
        self._width, self._records = width, np.zeros((0, width), self._named)

    @property
    def model(self) -> Array:
        return self._records

    def bytes_per_key(self) -> int:
        return self._width * self._named.itemsize

    def grow(self, slots: int) -> None:
        grown = np.zeros((slots, self._width), self._named)
        grown.view(np.uint8)[: len(self._records)] = self._records.view(np.uint8)
        self._records = grown
        self.point_at(grown.view(self._plain))
