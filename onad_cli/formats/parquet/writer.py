"""Scored records as Parquet. Text waits on disk until the end, which settles its types."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from onad_cli.core.errors import UsageError
from onad_cli.core.incident import Mark
from onad_cli.core.limits import COLUMNS
from onad_cli.core.results import Results
from onad_cli.core.spool import Spool
from onad_cli.core.text import Text
from onad_cli.formats.parquet.column_type import ColumnType, nullable_strings
from onad_cli.formats.parquet.reader import TableRecords
from onad_cli.formats.records import Records
from onad_cli.formats.writer import Chunk, Style, Writer, why_text
from onad_cli.numerics.arrays import Ints

_GROUP_BYTES = 16 << 20


class _Pieces(io.RawIOBase):
    """Collects what Arrow writes, for the output to pass on."""

    def __init__(self) -> None:
        self.pieces: list[Chunk] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.pieces.append(bytes(data))
        return len(data)


class ParquetWriter(Writer):
    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        self._out, self._spool = _Pieces(), Spool()
        self._file: Any = None
        self._types: dict[str, ColumnType] = {}
        self._waiting: list[Any] = []
        self._keeps_table = isinstance(first, TableRecords)

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(records):
            return []
        ours = self._our_columns(records, results, rows)
        if self._keeps_table:
            if not isinstance(records, TableRecords):
                raise UsageError(f"{records.source} is not Parquet, as the first file is")
            table = records.table.take(rows).replace_schema_metadata()
            for name, column in ours.items():
                table = table.append_column(name, column)
            return self._add(table, records.source)
        texts = {name: records.verbatim(name).take(rows) for name in records.fields}
        for name, text in texts.items():
            self._types.setdefault(name, ColumnType()).see(text)
        if len(self._types) > COLUMNS:
            raise UsageError(f"{records.source}: more fields than the limit of {COLUMNS:,}")
        self._spool.append((texts, pa.table(ours)))
        return []

    def _our_columns(self, records: Records, results: Results, rows: Ints) -> dict[str, Any]:
        why: list[str | None] = [None] * len(rows)
        for place in np.flatnonzero(results.anomaly[rows]).tolist():
            why[place] = why_text(results.why[int(rows[place])])
        numbers = (pa.array(a[rows], mask=np.isnan(a[rows])) for a in (results.score, results.p))
        flags = [pa.array(a[rows]) for a in (results.anomaly, results.alert, results.drift)]
        ours = [*numbers, *flags[:2], pa.array(why, pa.string())]
        ours += flags[2:] * self.style.has_drift
        for part in Mark._fields * self.style.has_incident:
            marks = [getattr(results.marks.get(row), part, None) for row in rows.tolist()]
            ours.append(pa.array(marks, pa.string()))
        ours += (
            pa.array(band, mask=np.isnan(band)) for band in self.style.band_columns(results, rows)
        )
        ours += map(nullable_strings, self.style.template_columns(records, rows))
        names = (*self.style.names, *self.style.band_names, *self.style.template_names)
        return dict(zip(names, ours, strict=True))

    def _add(self, table: Any, source: str) -> list[Chunk]:
        self._file = self._file or parquet.ParquetWriter(
            self._out, table.schema, compression="zstd"
        )
        try:
            self._waiting.append(table.select(self._file.schema.names).cast(self._file.schema))
        except (KeyError, pa.ArrowException):
            raise UsageError(f"{source} has other columns or types than the first file") from None
        return self._drain() if sum(each.nbytes for each in self._waiting) > _GROUP_BYTES else []

    def _drain(self) -> list[Chunk]:
        if self._waiting:
            self._file.write_table(pa.concat_tables(self._waiting))
        self._waiting, pieces, self._out.pieces = [], self._out.pieces, []
        return pieces

    def close(self) -> Iterator[Chunk]:
        for texts, ours in self._spool:
            nothing = Text.empty(ours.num_rows)
            own = {name: kind.array(texts.get(name, nothing)) for name, kind in self._types.items()}
            yield from self._add(
                pa.table(own | dict(zip(ours.column_names, ours.columns, strict=True))), ""
            )
        if self._file:
            yield from self._drain()
            self._file.close()
            yield from self._out.pieces
