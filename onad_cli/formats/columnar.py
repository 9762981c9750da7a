"""Records whose fields were parsed into columns: JSON Lines, Parquet, and data from Python."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from onad_cli.core.text import Text, number_text
from onad_cli.formats.object_columns import ObjectColumns, scalar_text
from onad_cli.formats.records import Cells, Flat, Records
from onad_cli.numerics.arrays import Array, Bytes, Floats


class Columns(Protocol):
    count: int
    fields: tuple[str, ...]

    def cells(self, name: str, rows: slice) -> Cells: ...
    def text(self, name: str, rows: slice) -> Text: ...

    def plain_numbers(self, names: list[str]) -> Floats | None:
        """A matrix, if each record has a finite number in each of these fields."""


@dataclass(kw_only=True)
class ColumnRecords(Records):
    columns: Columns
    first_row: int = 0
    """Where these records start in `columns`, which slices of one block share."""

    @property
    def fields(self) -> tuple[str, ...]:
        return self.columns.fields

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + len(self))

    def text(self, name: str) -> Text:
        return self.columns.text(name, self.rows)

    def numbers(self, names: list[str]) -> tuple[Floats, Bytes]:
        """One call for all fields, since a live pipe pays for each."""
        is_whole = len(self) == self.columns.count
        if is_whole and (values := self.columns.plain_numbers(names)) is not None:
            return values, np.zeros(values.shape, np.uint8)  # all NUMBER
        return super().numbers(names)

    def cells(self, name: str) -> Cells:
        return self.columns.cells(name, self.rows)

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.first_row += rows.start
        return part


@dataclass(kw_only=True)
class ObjectRecords(ColumnRecords):
    """Records that each have their own fields."""

    has_fixed_fields = False

    source_objects: Sequence[Any] = ()

    def objects(self) -> Sequence[Any]:
        return self.source_objects[self.rows]

    def as_json(self) -> Text:
        return Text.of(
            json.dumps(
                each, skipkeys=True, ensure_ascii=False, separators=(",", ":"), default=_plain
            )
            for each in self.objects()
        )

    def flat(self) -> list[Flat]:
        for name in self.fields:
            # Refuse a number that no float holds now, before it is kept for a later call.
            self.cells(name)
        singles = (ObjectColumns([each]) for each in self.objects())
        return [{name: _typed(one.values(name)[0]) for name in one.fields} for one in singles]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _typed(value: Any) -> str | float:
    """An integer is as good as its digits, which no decimal mark can change."""
    return value + 0.0 if type(value) is float and math.isfinite(value) else scalar_text(value)


def object_records(objects: Sequence[Any], source: str, line: int = 1) -> ObjectRecords:
    lines, columns = line + np.arange(len(objects)), ObjectColumns(objects)
    return ObjectRecords(source=source, lines=lines, columns=columns, source_objects=objects)


class _MatrixColumns:
    def __init__(self, matrix: Floats) -> None:
        self.count, self.matrix = len(matrix), matrix
        self.fields = tuple(str(number + 1) for number in range(matrix.shape[1]))

    def cells(self, name: str, rows: slice) -> Cells:
        is_there = name.isdigit() and 0 < int(name) <= len(self.fields)
        return Cells(self.matrix[rows, int(name) - 1] if is_there else None)

    def text(self, name: str, rows: slice) -> Text:
        numbers = self.cells(name, rows).numbers
        return Text.empty(rows.stop - rows.start) if numbers is None else number_text(numbers)

    def plain_numbers(self, names: list[str]) -> Floats | None:
        is_plain = tuple(names) == self.fields and np.isfinite(self.matrix).all()
        return np.add(self.matrix, 0.0, order="C") if is_plain else None


def matrix_records(matrix: Array, source: str, line: int) -> ColumnRecords:
    columns = _MatrixColumns(matrix.astype(np.float64, copy=False))
    return ColumnRecords(source=source, lines=line + np.arange(len(matrix)), columns=columns)
