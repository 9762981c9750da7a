"""Parquet input, and any other Arrow table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from onad_cli.core.errors import OnadError
from onad_cli.core.limits import BATCH_BYTES
from onad_cli.core.text import Text
from onad_cli.formats.arrow_columns import ArrowColumns, json_column
from onad_cli.formats.arrow_values import json_values
from onad_cli.formats.columnar import ColumnRecords, Columns
from onad_cli.formats.object_columns import ObjectColumns, OversizedError
from onad_cli.formats.registry import PARQUET
from onad_cli.formats.rows import json_rows


@dataclass(kw_only=True)
class TableRecords(ColumnRecords):
    format = PARQUET

    whole: Any

    @property
    def table(self) -> Any:
        return self.whole.slice(self.first_row, len(self))

    def as_json(self) -> Text:
        table = self.table
        return json_rows(table.column_names, list(map(json_column, table.columns)), len(self))


def table_records(table: Any, source: str, line: int = 1) -> TableRecords:
    lines = line + np.arange(table.num_rows)
    columns: Columns = (flat := ArrowColumns(table))
    if flat.is_awkward:
        values = zip(*(json_values(column, False) for column in table.columns), strict=True)
        try:
            columns = ObjectColumns(
                [dict(zip(table.column_names, row, strict=True)) for row in values]
            )
        except OversizedError as error:
            row, cause = min(error.causes.items())
            raise OnadError(f"{source}, row {line + row}: {cause}") from None
    return TableRecords(source=source, lines=lines, columns=columns, whole=table)


def read_parquet(file: BinaryIO, source: str) -> Iterator[TableRecords]:
    from pyarrow import parquet

    try:
        reader = parquet.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")
        rows, line = max(512, BATCH_BYTES // (16 * max(reader.metadata.num_columns, 4))), 1
        for batch in reader.iter_batches(rows, use_threads=False):
            yield table_records(pa.Table.from_batches([batch]), source, line)
            line += batch.num_rows
    except (pa.ArrowException, OSError) as error:
        raise OnadError(f"cannot read {source} as Parquet: {str(error).splitlines()[0]}") from None
