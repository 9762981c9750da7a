"""Records from Python's own data: dicts, arrays and tables."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from onad_cli.core.errors import UsageError
from onad_cli.formats.columnar import matrix_records, object_records
from onad_cli.formats.object_columns import OversizedError
from onad_cli.formats.records import Records

_SOURCE = "data"
_BLOCK_ROWS = 4096


def blocks_of(data: Any, line: int) -> Iterator[Records]:
    if isinstance(data, np.ndarray):
        if data.ndim not in (1, 2) or data.dtype.kind not in "biuf":
            raise UsageError("an array must hold numbers, with a row for each record")
        matrix = data[:, None] if data.ndim == 1 else data
        if len(matrix) and not matrix.shape[1]:
            raise UsageError("the array has no columns")
        if type(matrix) is not np.ndarray:
            matrix = np.asarray(np.ma.filled(matrix.astype(float), np.nan))
        for first in range(0, len(matrix), 4 * _BLOCK_ROWS):
            yield matrix_records(matrix[first : first + 4 * _BLOCK_ROWS], _SOURCE, line + first)
    elif hasattr(data, "__arrow_c_stream__"):
        from onad_cli.formats.parquet.reader import table_records

        table = _arrow_table(data)
        for first in range(0, table.num_rows, 4 * _BLOCK_ROWS):
            yield table_records(table.slice(first, 4 * _BLOCK_ROWS), _SOURCE, line + first)
    else:
        rows = iter([data] if isinstance(data, dict | Mapping) else data)
        while block := list(islice(rows, _BLOCK_ROWS)):
            try:
                yield object_records(_plain_rows(block), _SOURCE, line)
            except OversizedError as error:
                row, cause = min(error.causes.items())
                raise UsageError(f"record {line + row}: {cause}") from None
            line += len(block)


def _plain_rows(rows: list[Any]) -> list[Any]:
    if set(map(type, rows)) <= {dict, list}:
        return rows
    if any(isinstance(row, str | bytes) for row in rows):
        raise UsageError("a record must be a dict, a list or a number, not text")
    return [
        dict(row)
        if isinstance(row, Mapping)
        else list(row)
        if isinstance(row, Sequence | np.ndarray)
        else [row]
        for row in rows
    ]


def _arrow_table(data: Any) -> Any:
    import pyarrow as pa

    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
            # An index of times is the time field; any other is not a field.
            frame = pandas.DataFrame(data)
            return pa.Table.from_pandas(frame, preserve_index=frame.index.dtype.kind == "M")
        return pa.table(data)
    except (pa.ArrowException, ValueError) as error:
        raise UsageError(f"cannot read the table: {error}") from None
