"""The narrowest Parquet type that holds all of a column's cells as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from onad_cli.core.text import Text
from onad_cli.formats.arrow_columns import string_array
from onad_cli.formats.numbers import BOOLEAN, MISSING, POINT, parse_numbers
from onad_cli.formats.object_columns import EXACT_INTEGERS
from onad_cli.formats.rows import inspect

_LONGEST_FLOAT = len("-1.2345678901234567e-300")


def nullable_strings(text: Text) -> Any:
    whole, valid = string_array(text), np.packbits(text.end > text.start, bitorder="little")
    return pa.Array.from_buffers(
        pa.string(), len(text), [pa.py_buffer(valid), *whole.buffers()[1:]]
    )


@dataclass
class ColumnType:
    """`007` and `12%` are text. A word for a missing value fits any type."""

    may_be_flags: bool = True
    may_be_floats: bool = True
    may_be_integers: bool = True
    has_values: bool = False

    def see(self, text: Text) -> None:
        if not (self.may_be_flags or self.may_be_floats or self.may_be_integers):
            return
        values, status = parse_numbers(text, POINT)
        given = np.flatnonzero((status != MISSING) | inspect(text)[0])
        text, values, status = text.take(given), values[given], status[given]
        is_literal, has_fraction = inspect(text, b".eE")
        are_numbers = bool((is_literal & (status < BOOLEAN)).all())
        is_rounded = (np.abs(values) >= EXACT_INTEGERS) & ~has_fraction
        self.has_values |= bool(len(given))
        self.may_be_flags &= bool((status == BOOLEAN).all())
        self.may_be_floats &= (
            are_numbers and not (is_rounded | (text.end - text.start > _LONGEST_FLOAT)).any()
        )
        self.may_be_integers &= (
            are_numbers and not has_fraction.any() and bool((np.abs(values) < 2.0**63).all())
        )

    @property
    def arrow(self) -> Any:
        kinds = {
            pa.bool_(): self.may_be_flags,
            pa.float64(): self.may_be_floats,
            pa.int64(): self.may_be_integers,
        }
        return next((kind for kind, fits in kinds.items() if fits and self.has_values), pa.string())

    def array(self, text: Text) -> Any:
        if (kind := self.arrow) == pa.string():
            return nullable_strings(text)
        values, status = parse_numbers(text, POINT)
        if kind == pa.int64():
            return nullable_strings(
                Text(text.data, text.start, np.where(status == MISSING, text.start, text.end))
            ).cast(kind)
        return pa.array(values, mask=status == MISSING).cast(kind)
