"""Scored records as JSON Lines."""

from typing import Any

import numpy as np
import orjson

from onad_cli.core.results import BAND_PARTS, Reason, Results
from onad_cli.core.text import Text, number_text
from onad_cli.formats.append import Cuts, Layout
from onad_cli.formats.jsonl.reader import JsonRecords
from onad_cli.formats.line_writer import LineWriter
from onad_cli.formats.records import Records
from onad_cli.formats.rows import join_cells, json_cells, nulled
from onad_cli.formats.writer import Chunk, Style
from onad_cli.numerics.arrays import Ints


class JsonWriter(LineWriter):
    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        score, p, *self._keys = (b",%b:" % orjson.dumps(name) for name in style.names)
        self.layout = Layout(score, p, b"null", b"\n", is_json=True)

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, more: list[Any]) -> bytes:
        values = map(orjson.dumps, (anomaly, alert, why, *more))
        return b"".join([key + value for key, value in zip(self._keys, values, strict=True)])

    def band(self, results: Results, rows: Ints) -> Text:
        key, fields = b",%b:" % orjson.dumps(self.style.prefix + "band"), results.band_fields
        numbers = results.band_of(fields, rows).reshape(len(rows), -1)
        leads = [
            b'%b"%b":'
            % (b"," if part else b"%b%b:{" % (b"}," * (at > 0), orjson.dumps(field)), name.encode())
            for at, field in enumerate(fields)
            for part, name in enumerate(BAND_PARTS)
        ]
        bare, nothing = np.zeros(len(rows), np.bool_), Text.empty(len(rows))
        texts = (nulled(number_text(column), ~np.isfinite(column)) for column in numbers.T)
        cells = [(lead, text, bare) for lead, text in zip(leads, texts, strict=True)]
        ends = (key + b"{", nothing, bare), (b"}" * (1 + bool(fields)), nothing, bare)
        whole, unscored = (
            join_cells([ends[0], *cells, ends[1]], len(rows)),
            np.flatnonzero(np.isnan(results.score[rows])),
        )
        return whole.replaced(unscored, Text.of_bytes([key + b"null"]).take(unscored * 0))

    def templates(self, columns: list[Text]) -> Text:
        cells = [
            (
                b",%b:" % orjson.dumps(name),
                *json_cells(text, text.start == text.end, literals=False),
            )
            for name, text in zip(self.style.template_names, columns, strict=True)
        ]
        return join_cells(cells, len(columns[0]))

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(rows):
            return []
        if isinstance(records, JsonRecords) and records.is_plain:
            cuts = Cuts.own(records.spans, rows)
        else:
            cuts = Cuts.of(records.as_json().take(rows), closing=1)
        return [self.appended(cuts, records, results, rows)]
