"""The first step of a backfill: dealing one file's records into pieces."""

import pickle
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.core.position import Position
from onad_cli.core.text import Text
from onad_cli.fields.roles import keys_of
from onad_cli.files.source import Source
from onad_cli.formats.dialect import Dialect
from onad_cli.formats.records import Records
from onad_cli.formats.registry import JSONL, Format
from onad_cli.formats.rows import join_cells
from onad_cli.numerics.arrays import Ints
from onad_cli.run.reader import Opened, Prepare, Reader

_STRETCH_BYTES = 16 << 20


@dataclass(frozen=True)
class Piece:
    """Some records of one input, in order, as UTF-8 with no title and no header."""

    path: Path
    source: str
    format: Format
    dialect: Dialect | None


@dataclass
class Split:
    pieces: dict[int, list[Piece]] = field(default_factory=dict)
    """By part."""
    is_converted: bool = False
    """Whether they are JSON Lines, though the file is not."""
    end: Position | None = None
    bad: Path | None = None
    """Where the blocks' rejects are pickled, if there are any."""


def part_of(hashes: Ints, parts: int) -> Ints:
    # The high bits: the low ones choose the bucket in each part's own table of keys.
    return (hashes >> 32) % parts


class _Dealer:
    def __init__(self, folder: Path, name: str) -> None:
        self.result, self._folder, self._name = Split(), folder, name
        self._tables: dict[Path, Any] = {}
        self._converted: tuple[Records | None, Text] = None, Text.empty(0)

    def deal(self, part: int, records: Records, rows: Ints) -> None:
        pieces = self.result.pieces.setdefault(part, [])
        dialect = getattr(records, "dialect", None)
        # A line of the other formats may mean little without those above it.
        format = records.format if records.format.writer else JSONL
        if not pieces or pieces[-1].dialect is not dialect:
            pieces.append(
                Piece(self._folder / f"{part}.{len(pieces)}", self._name, format, dialect)
            )
            self.result.is_converted |= format is not records.format
        if not records.spans:
            self._write_table(pieces[-1].path, records.table.take(rows))  # type: ignore[attr-defined]
            return
        if format is records.format:
            lines = records.spans.whole().take(rows).packed()
        else:
            if self._converted[0] is not records:
                self._converted = records, records.as_json()
            bare, nothing = np.zeros(len(rows), np.bool_), Text.empty(len(rows))
            cells = [(b"", self._converted[1].take(rows), bare), (b"\n", nothing, bare)]
            lines = join_cells(cells, len(rows))
        with pieces[-1].path.open("ab") as file:
            file.write(lines.data.data)

    def _write_table(self, path: Path, table: Any) -> None:
        from pyarrow import parquet

        if path not in self._tables:
            self._tables[path] = parquet.ParquetWriter(path, table.schema)
        self._tables[path].write_table(table)

    def close(self) -> None:
        for writer in self._tables.values():
            writer.close()


def split_file(path: str, name: str, settings: Input, parts: int, work: Path) -> Split:
    """By key into `parts`; or, with no keys, into stretches numbered from 0."""
    # A folder for each attempt, so that one which was killed, or still runs, does no harm.
    folder = Path(tempfile.mkdtemp(dir=work))
    dealer, size = _Dealer(folder, name), 0
    source = Source(path, settings.encoding)
    source.name = name
    for records in Reader([Opened(source)], settings).records():
        if records.rejects:
            dealer.result.bad = folder / "bad"
            with dealer.result.bad.open("ab") as file:
                pickle.dump(records.rejects, file)
        if records.spans:
            dealer.result.end = records.spans.position
        part = np.full(len(records), size // _STRETCH_BYTES)
        part = part_of(keys_of(records, settings.group_by), parts) if settings.group_by else part
        size += records.spans.size if records.spans else 64 * len(records)
        for each in np.unique(part).tolist():
            dealer.deal(each, records, np.flatnonzero(part == each))
    dealer.close()
    return dealer.result


def read_piece(piece: Piece, settings: Input, prepare: Prepare | None = None) -> Reader:
    source = Source(str(piece.path))
    source.name = f"{piece.source} (in a part)"
    opened = Opened(source, dialect=piece.dialect)
    return Reader([opened], replace(settings, format=piece.format.name, pattern=None), prepare)
