"""An Arrow table as flat columns."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from onad_cli.core.text import Text, as_bytes, float_text, number_text
from onad_cli.formats.arrow_values import json_values
from onad_cli.formats.object_columns import scalar_text
from onad_cli.formats.records import Cells
from onad_cli.formats.rows import json_cells, nulled
from onad_cli.numerics.arrays import Array, Flags, Floats


def _buffer(array: Any, index: int, dtype: Any, extra: int = 0) -> Array:
    """One of an array's buffers. Arrow's own `to_numpy` imports pandas if that is installed."""
    whole = np.frombuffer(array.buffers()[index] or b"", dtype, array.offset + len(array) + extra)
    return whole[array.offset :]


def _bits(array: Any, index: int) -> Array:
    bits = np.unpackbits(as_bytes(array.buffers()[index]), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def is_present(array: Any) -> Flags:
    is_mixed = 0 < array.null_count < len(array)
    return _bits(array, 0) if is_mixed else np.full(len(array), not array.null_count)


def _indices(positions: Array, present: Array) -> Any:
    buffers = [np.packbits(present, bitorder="little"), positions.astype(np.int64)]
    return pa.Array.from_buffers(pa.int64(), len(positions), [pa.py_buffer(b) for b in buffers])


def array_text(array: Any) -> Text:
    """A string array, without a copy of its bytes."""
    offsets = _buffer(array, 1, np.int32, extra=1).astype(np.int64)
    start, end = offsets[:-1], offsets[1:]
    end = np.where(_bits(array, 0), end, start) if array.null_count else end
    return Text(as_bytes(array.buffers()[2] or b""), start, end)


def string_array(text: Text) -> Any:
    packed = text.packed()
    offsets = np.append(0, packed.end).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed.data)]
    return pa.Array.from_buffers(pa.string(), len(text), buffers)


def json_column(column: Any) -> tuple[Text, Flags]:
    """A table's column as cells for `json_rows`."""
    array, bare = column.combine_chunks(), np.zeros(len(column), np.bool_)
    is_null = ~is_present(array)
    if array.type == pa.float64():
        return float_text(ArrowColumns.numbers(array)), bare
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return nulled(array_text(array.cast(pa.string())), is_null), bare
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return json_cells(array_text(array.cast(pa.string())), is_null, literals=False)
    values = [orjson.dumps(each, default=str) for each in json_values(array, True)]
    return Text.of_bytes(values), bare


class ArrowColumns:
    def __init__(self, table: Any) -> None:
        self.count: int = table.num_rows
        self._columns: dict[str, Any] = {}
        self.is_awkward = False
        for name, column in zip(table.column_names, table.columns, strict=True):
            if isinstance(column, pa.ChunkedArray):
                column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            self._gather(column, str(name))
        self.fields = tuple(self._columns)

    def _gather(self, array: Any, name: str) -> None:
        kind = array.type
        if pa.types.is_struct(kind):
            for field, child in zip(kind, array.flatten(), strict=True):
                self._gather(child, f"{name}.{field.name}")
        elif pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            self._gather(array.cast(pa.list_(kind.value_type)), name)
        elif pa.types.is_list(kind):
            offsets = _buffer(array, 1, np.int32, extra=1)
            lengths = np.diff(offsets)
            longest = int(lengths.max(initial=0))
            # A few long arrays among short ones would make a huge, empty table.
            self.is_awkward |= longest * len(array) > 16 * (len(array.values) + len(array))
            for index in range(0 if self.is_awkward else longest):
                member = array.values.take(_indices(offsets[:-1] + index, lengths > index))
                self._gather(member, f"{name}.{index}")
        elif pa.types.is_map(kind):
            self.is_awkward = True
        elif pa.types.is_dictionary(kind):
            self._gather(array.dictionary_decode(), name)
        else:
            self.is_awkward |= name in self._columns
            self._columns[name] = array

    @staticmethod
    def _is_numeric(array: Any) -> bool:
        kind = array.type
        tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
        return any(test(kind) for test in (*tests, pa.types.is_decimal))

    @staticmethod
    def numbers(array: Any) -> Floats:
        if array.type == pa.bool_():
            numbers = _bits(array, 1).astype(np.float64)
        else:
            array = array if array.type == pa.float64() else array.cast(pa.float64(), safe=False)
            numbers = _buffer(array, 1, np.float64)
        return np.where(_bits(array, 0), numbers, np.nan) if array.null_count else numbers

    def cells(self, name: str, rows: slice) -> Cells:
        array = self._columns[name][rows] if name in self._columns else None
        if array is None or array.null_count == len(array):
            return Cells()
        if self._is_numeric(array):
            return Cells(self.numbers(array))
        return Cells(text=self.text(name, rows))

    def text(self, name: str, rows: slice) -> Text:
        array = self._columns[name][rows] if name in self._columns else None
        if array is None or array.null_count == len(array):
            return Text.empty(rows.stop - rows.start)
        if pa.types.is_floating(array.type):
            return number_text(self.numbers(array))
        if pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type):
            return Text.of(map(scalar_text, json_values(array, False)))
        if array.type != pa.string():
            try:
                array = array.cast(pa.string())
            except pa.ArrowException:
                return Text.of(map(scalar_text, json_values(array, False)))
        return array_text(array)

    def plain_numbers(self, names: list[str]) -> None:
        return None
