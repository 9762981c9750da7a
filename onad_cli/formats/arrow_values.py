"""An Arrow array's values as JSON would have them. No pandas is needed, even for nanoseconds."""

import base64
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa

_TEXT_OF_TIMES = str.maketrans(" ", "T")


def json_values(array: Any, exact: bool) -> list[Any]:
    """If `exact`, a decimal keeps its digits, as a fragment of JSON."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return json_values(array.dictionary_decode(), exact)
    if types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return json_values(array.cast(pa.list_(kind.value_type)), exact)
    values: list[Any]
    if types.is_struct(kind):
        names = [field.name for field in kind]
        columns = (json_values(c, exact) for c in array.flatten())
        rows = zip(*columns, strict=True) if names else [()] * len(array)
        values = [dict(zip(names, row, strict=True)) for row in rows]
    elif types.is_map(kind) or types.is_list(kind):
        edges = array.offsets.to_pylist()
        items = json_values(array.values.slice(edges[0], edges[-1] - edges[0]), exact)
        values = [items[first - edges[0] : stop - edges[0]] for first, stop in pairwise(edges)]
        if types.is_map(kind):
            values = [{str(key): item for key, item in map(dict.values, own)} for own in values]
    else:
        return _scalars(array, exact)
    return [
        value if is_valid else None
        for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)
    ]


def _scalars(array: Any, exact: bool) -> list[Any]:
    kind, types = array.type, pa.types
    if types.is_temporal(kind):
        return [text and text.translate(_TEXT_OF_TIMES) for text in _time_texts(array)]
    values: list[Any] = array.to_pylist()
    if types.is_decimal(kind):
        return [v if v is None else orjson.Fragment(str(v)) if exact else float(v) for v in values]
    return [base64.b64encode(v).decode() if isinstance(v, bytes) else v for v in values]


def _time_texts(array: Any) -> list[Any]:
    """Python's own form where it holds them, and else Arrow's."""
    kind = array.type
    if pa.types.is_duration(kind):
        return [
            None if n is None else f"{n}{kind.unit}" for n in array.cast(pa.int64()).to_pylist()
        ]
    try:
        own = array.cast(pa.timestamp("us", kind.tz)) if pa.types.is_timestamp(kind) else array
        own = own.cast(pa.time64("us")) if pa.types.is_time(kind) else own
        return [value and value.isoformat() for value in own.to_pylist()]
    except (pa.ArrowException, OverflowError, ValueError):
        return list(array.cast(pa.string()).to_pylist())
