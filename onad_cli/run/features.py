"""The columns that a detector would see, written flat and by name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import orjson

from onad_cli.core.batch import Batch, numeric
from onad_cli.core.results import Results
from onad_cli.core.text import Text
from onad_cli.engine.pipeline import Pipeline
from onad_cli.formats.csv.writer import separator_and_line_end
from onad_cli.formats.records import Records
from onad_cli.formats.registry import JSONL
from onad_cli.formats.rows import csv_cell
from onad_cli.formats.writer import Chunk, Style, Writer
from onad_cli.numerics.arrays import Ints
from onad_cli.run.events import Scored
from onad_cli.run.output import Output
from onad_cli.stages.chain import Chain
from onad_cli.stages.stage import FROZEN


def frozen_names(pipeline: Pipeline) -> list[str]:
    """Every name that a frozen run can print."""
    slots = np.arange(len(pipeline.keys))
    batch = Batch.of(np.full((len(slots), len(numeric(pipeline.columns))), np.nan)).in_slots(slots)
    batch.texts = {c.name: Text.empty(len(slots)) for c in pipeline.columns if c.kind != "number"}
    batch.ahead = np.full((len(slots), 2 * batch.values.shape[1]), np.nan)
    history = pipeline.copy_history(len(slots))
    names = pipeline.chain.transform(batch, replace(FROZEN, naming=True)).names
    pipeline.restore_history(history)
    if names is None:
        return [column.name for column in numeric(pipeline.chain.columns)]
    return list(dict.fromkeys(filter(None, names.T.flat)))


class FeatureTable:
    """`names` are the number columns that every row has, whatever else some may have."""

    def __init__(self, chain: Chain, names: list[str] | None) -> None:
        columns = chain.columns
        places = tuple(name for stage in chain.transformers for name in stage.placeholders)
        self._numbers = [column.name for column in numeric(columns)]
        self._others = [column for column in columns if column.kind != "number"]
        settled = [name for name in self._numbers if not name.startswith(places)]
        self.names = [*(settled if names is None else names), *(c.name for c in self._others)]

    def rows(self, results: Results) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [dict.fromkeys(self.names)] * len(results.score)
        for places, batch in results.features:
            for place, row in zip(places.tolist(), self._rows_of(batch), strict=True):
                rows[place] = row
        return rows

    def _rows_of(self, batch: Batch) -> Iterator[dict[str, Any]]:
        others = {
            c.name: batch.tokens[c.name].lists()
            if c.kind == "tokens"
            else [text or None for text in batch.texts[c.name].strings()]
            for c in self._others
        }
        names = [self._numbers] * len(batch) if batch.names is None else batch.names.tolist()
        for at, (own, values) in enumerate(zip(names, batch.values.tolist(), strict=True)):
            row: dict[Any, Any] = dict(zip(own, values, strict=True))
            row.pop(None, None)
            yield row | {name: cells[at] for name, cells in others.items()} if others else row

    def _cells(self, results: Results) -> list[bytes] | None:
        """All numbers as text, row after row, if that is all there is to print."""
        if self.names != self._numbers or any(b.names is not None for _, b in results.features):
            return None
        values = np.full((len(results.score), len(self.names)), np.nan)
        for places, batch in results.features:
            values[places] = batch.values
        return orjson.dumps(values.reshape(-1), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")

    def as_jsonl(self, results: Results, sparse_below: float) -> bytes:
        if not sparse_below and (cells := self._cells(results)):
            keys = (orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in self.names)
            return b"{%b}\n" % b",".join(keys) * len(results.score) % tuple(cells)
        lines = []
        for row in self.rows(results):
            dense = (
                {name: value for name, value in row.items() if value != 0} if sparse_below else row
            )
            is_sparse = len(dense) < sparse_below * len(row)
            lines.append(
                orjson.dumps(dense if is_sparse else row, option=orjson.OPT_APPEND_NEWLINE)
            )
        return b"".join(lines)

    def csv_header(self, separator: str, line_end: bytes) -> bytes:
        return separator.join(csv_cell(name, separator) for name in self.names).encode() + line_end

    def as_csv(self, results: Results, separator: str, line_end: bytes) -> bytes:
        # A line with one empty cell would read as a blank line.
        gap = b'""' if len(self.names) == 1 else b""
        if cells := self._cells(results):
            line = separator.replace("%", "%%").join(["%b"] * len(self.names)).encode() + line_end
            return (line * len(results.score) % tuple(cells)).replace(b"null", gap)
        lines = (
            separator.join(_cell(row.get(name), separator) for name in self.names).encode()
            for row in self.rows(results)
        )
        return b"".join((line or gap) + line_end for line in lines)


def _cell(value: Any, separator: str) -> str:
    if isinstance(value, float):
        return orjson.dumps(value).decode() if value == value else ""
    return csv_cell("|".join(value) if isinstance(value, list) else value or "", separator)


class _FeatureWriter(Writer):
    def __init__(self, header: bytes, encode: Callable[[Results], bytes], first: Records) -> None:
        super().__init__(Style(), first)
        self.header, self._encode = header, encode

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        return [self._encode(results)] if len(rows) else []

    def clash(self, fields: Sequence[str]) -> None:
        """The input's fields are not printed, so none can clash with ours."""


class FeatureOutput(Output):
    """Zeros are left out of a JSON row whose share of other values is below `sparse_below`."""

    frozen = False
    sparse_below = 0.0
    has_features = False

    def take(self, scored: Scored) -> None:
        super().take(scored)
        self.has_features |= bool(scored.results.features)

    def make_writer(self, first: Records) -> Writer:
        assert self.model.pipeline
        chain = self.model.pipeline.chain
        format = self.options.format or first.format.default_output
        names = frozen_names(self.model.pipeline) if self.frozen else None
        table = FeatureTable(chain, names)
        if format is JSONL:
            return _FeatureWriter(
                b"", partial(table.as_jsonl, sparse_below=self.sparse_below), first
            )
        for stage in chain.transformers:
            if stage.names_grow and not self.frozen:
                way = "use --frozen with a fitted --state, or --output-format jsonl"
                raise stage.error(f"its vocabulary still grows, and CSV has a fixed header: {way}")
        layout = separator_and_line_end(first, format.load(format.writer).fixed_separator)
        return _FeatureWriter(table.csv_header(*layout), lambda r: table.as_csv(r, *layout), first)
