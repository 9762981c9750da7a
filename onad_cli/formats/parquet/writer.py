"""Scored records as Parquet. Its types are fixed by the first block, as the format requires."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from onad_cli.core.errors import UsageError, listing
from onad_cli.core.incident import Mark
from onad_cli.core.results import Results
from onad_cli.core.text import Text
from onad_cli.formats.arrow_columns import string_array
from onad_cli.formats.numbers import BOOLEAN, MISSING, NUMBER
from onad_cli.formats.parquet.reader import TableRecords
from onad_cli.formats.records import Records
from onad_cli.formats.rows import inspect
from onad_cli.formats.writer import Chunk, Style, Writer, why_text
from onad_cli.numerics.arrays import Ints

_GROUP_BYTES = 16 << 20
_SAMPLED_CELLS = 200
_EXACT_DIGITS = 15


class _Pieces(io.RawIOBase):
    """Collects what Arrow writes, for the output to pass on."""

    def __init__(self) -> None:
        self.pieces: list[Chunk] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.pieces.append(bytes(data))
        return len(data)


def _type_of(records: Records, name: str) -> Any:
    """Numbers only if nothing is lost by it: `007` and ids of twenty digits stay text."""
    status = records.numbers([name])[1]
    kinds = set(np.unique(status).tolist()) - {MISSING}
    if kinds == {BOOLEAN}:
        return pa.bool_()
    text = records.text(name).take(np.flatnonzero(status == NUMBER)[:_SAMPLED_CELLS])
    cells = text.strings()
    if kinds == {NUMBER} and set(cells) <= {"true", "false"}:
        return pa.bool_()
    is_code = any(
        cell.lstrip("-").isdigit() and (len(cell) > _EXACT_DIGITS or not is_literal)
        for cell, is_literal in zip(cells, inspect(text)[0], strict=True)
    )
    return pa.float64() if kinds == {NUMBER} and not is_code else pa.string()


def _texts(text: Text) -> Any:
    whole, valid = string_array(text), np.packbits(text.end > text.start, bitorder="little")
    return pa.Array.from_buffers(
        pa.string(), len(text), [pa.py_buffer(valid), *whole.buffers()[1:]]
    )


class ParquetWriter(Writer):
    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        self._out = _Pieces()
        self._file: Any = None
        self._types: dict[str, Any] = {}
        self._waiting: list[Any] = []
        self._said: set[str] = set()

    def _say_once(self, message: str) -> None:
        if message not in self._said and len(self._said) < 20:
            self._said.add(message)
            self.style.notify(f"{message}, which --output-format jsonl avoids")

    def _column(self, records: Records, name: str, rows: Ints) -> Any:
        kind = self._types[name]
        if kind == pa.string():
            return _texts(records.verbatim(name).take(rows))
        values, status = (each[rows, 0] for each in records.numbers([name]))
        if (status > MISSING).any():
            self._say_once(f"'{name}' is a numeric Parquet column: its text is written as null")
        return pa.array(values, mask=np.isnan(values)).cast(kind)

    def _own_columns(self, records: Records, rows: Ints) -> Any:
        if isinstance(records, TableRecords) and not self._types:
            return records.table.take(rows).replace_schema_metadata()
        self._types = self._types or {name: _type_of(records, name) for name in records.fields}
        if extra := [name for name in records.fields if name not in self._types]:
            self._say_once(f"fields that the Parquet schema lacks are left out: {listing(extra)}")
        return pa.table({name: self._column(records, name, rows) for name in self._types})

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(records):
            return []
        table = self._own_columns(records, rows)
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
        for name, column in zip(self.style.names, ours, strict=True):
            table = table.append_column(name, column)
        for name, band in zip(
            self.style.band_names, self.style.band_columns(results, rows), strict=True
        ):
            table = table.append_column(name, pa.array(band, mask=np.isnan(band)))
        for name, text in zip(
            self.style.template_names, self.style.template_columns(records, rows), strict=True
        ):
            table = table.append_column(name, _texts(text))
        self._file = self._file or parquet.ParquetWriter(
            self._out, table.schema, compression="zstd"
        )
        try:
            self._waiting.append(table.select(self._file.schema.names).cast(self._file.schema))
        except (KeyError, pa.ArrowException):
            source = records.source
            raise UsageError(f"{source} has other columns or types than the first file") from None
        return self._drain() if sum(each.nbytes for each in self._waiting) > _GROUP_BYTES else []

    def _drain(self) -> list[Chunk]:
        if self._waiting:
            self._file.write_table(pa.concat_tables(self._waiting))
        self._waiting, pieces, self._out.pieces = [], self._out.pieces, []
        return pieces

    def close(self) -> list[Chunk]:
        if not self._file:
            return []
        pieces = self._drain()
        self._file.close()
        return [*pieces, *self._out.pieces]
