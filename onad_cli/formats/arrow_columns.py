"""An Arrow table as flat columns, and Arrow's JSON reader, which takes the large batches."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from onad_cli.core.text import Text, as_bytes, float_text, number_text
from onad_cli.formats.arrow_values import json_values
from onad_cli.formats.object_columns import EXACT_INTEGERS, Shape, scalar_text
from onad_cli.formats.records import Cells
from onad_cli.formats.rows import json_cells, nulled
from onad_cli.numerics.arrays import Array, Flags, Floats

_SCALAR_TYPES = {float: pa.float64(), bool: pa.bool_(), str: pa.string(), None: pa.null()}


def _arrow_type(shape: Shape) -> Any:
    if isinstance(shape, dict):
        return pa.struct([(key, _arrow_type(member)) for key, member in shape.items()])
    return pa.list_(_arrow_type(shape[0])) if isinstance(shape, list) else _SCALAR_TYPES[shape]


def json_options(shape: Shape) -> Any:
    """Every field is declared and any other is an error, so Arrow checks all that orjson would."""
    from pyarrow import json

    schema = pa.schema(list(_arrow_type(shape)))
    return json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")


def read_json(data: bytes | bytearray, options: Any, rows: int) -> "ArrowColumns | None":
    """The columns, or None if orjson must have the last word."""
    from pyarrow import json

    reading = json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    try:
        table = json.read_json(pa.BufferReader(data), reading, options)
    except pa.ArrowException:
        return None
    columns = ArrowColumns(table) if table.num_rows == rows else None
    return columns if columns and columns.is_plain_json() else None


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
    return Text.of_bytes(
        [orjson.dumps(each, default=str) for each in json_values(array, True)]
    ), bare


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
            # Before release 27, Arrow's JSON reader miscounts a list that holds nulls alone.
            self.is_awkward |= int(offsets[-1]) > len(array.values)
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

    def is_plain_json(self) -> bool:
        """Some Arrow releases read NaN and Inf, in spellings that no other parser takes."""
        numbers = (a for a in self._columns.values() if a.type == pa.float64() and len(a))
        return not self.is_awkward and all(
            np.isfinite(self.numbers(array)).sum() + array.null_count == len(array)
            for array in numbers
        )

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

    def cells(self, name: str) -> Cells:
        array = self._columns.get(name)
        if array is None or array.null_count == len(array):
            return Cells()
        if self._is_numeric(array):
            return Cells(self.numbers(array))
        return Cells(text=self.text(name))

    def text(self, name: str) -> Text:
        array = self._columns.get(name)
        if array is None or array.null_count == len(array):
            return Text.empty(self.count)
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

    def has_rounded_integers(self, name: str) -> bool:
        array = self._columns.get(name)
        if array is None or array.type != pa.float64() or not len(array):
            return False
        return bool((np.abs(self.numbers(array)) >= EXACT_INTEGERS).any())
