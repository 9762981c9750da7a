"""Scored records as JSON Lines."""

from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from onad_cli.core.results import BAND_PARTS, LateBands, Reason, Results
from onad_cli.core.text import Text, number_text
from onad_cli.formats.append import Cuts, Layout
from onad_cli.formats.json_text import escaped
from onad_cli.formats.jsonl.reader import JsonRecords
from onad_cli.formats.line_writer import LineWriter
from onad_cli.formats.records import Records
from onad_cli.formats.rows import join_cells, json_cells, nulled
from onad_cli.formats.writer import Chunk, Style
from onad_cli.numerics.arrays import Flags, Floats, Ints

Cell = tuple[bytes, Text, Flags]


def _band_cells(name: Cell, band: Floats) -> list[Cell]:
    """A field's name, and its band as an object."""
    bare = np.zeros(len(band), np.bool_)
    parts = (
        (
            b'%b"%b":' % (b"," if at else b":{", part.encode()),
            nulled(number_text(own), ~np.isfinite(own)),
            bare,
        )
        for at, (part, own) in enumerate(zip(BAND_PARTS, band.T, strict=True))
    )
    return [name, *parts, (b"}", Text.empty(len(band)), bare)]


def _with_late(members: Text, late: LateBands, rows: Ints, has_no_columns: Flags) -> Text:
    name = b",", escaped(late.fields), np.ones(len(late.rows), np.bool_)
    each = join_cells(_band_cells(name, late.band), len(late.rows))
    own = each.grouped(late.rows, rows)
    members = replace(members, end=np.where(has_no_columns, members.start, members.end))
    return join_cells(
        [(b"", text, np.zeros(len(rows), np.bool_)) for text in (members, own)], len(rows)
    )


class JsonWriter(LineWriter):
    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        score, p, *keys = (b",%b:" % orjson.dumps(name) for name in style.names)
        self._tail = b"".join(key.replace(b"%", b"%%") + b"%b" for key in keys)
        self.layout = Layout(score, p, b"null", b"\n", is_json=True)

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, more: list[Any]) -> bytes:
        return self._tail % tuple(map(orjson.dumps, (anomaly, alert, why, *more)))

    def band(self, results: Results, rows: Ints) -> Text:
        key, fields = b",%b:" % orjson.dumps(self.style.prefix + "band"), results.band_fields
        bare = np.zeros(len(rows), np.bool_)
        nothing = Text.empty(len(rows))
        band = results.band_of(fields, rows)
        cells: list[Cell] = []
        for at, field in enumerate(fields):
            cells += _band_cells((b",%b" % orjson.dumps(field), nothing, bare), band[:, at])
        members = join_cells(cells, len(rows))
        if results.late_bands:
            members = _with_late(
                members, results.late_bands, rows, np.isfinite(band).sum(axis=(1, 2)) == 0
            )
        members = replace(members, start=np.minimum(members.start + 1, members.end))
        whole = join_cells([(key + b"{", members, bare), (b"}", nothing, bare)], len(rows))
        unscored = np.flatnonzero(np.isnan(results.score[rows]))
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
        elif isinstance(records, JsonRecords):
            lines, closing = records.with_objects(rows), records.spans.stop - records.spans.end
            cuts = Cuts(lines.data, lines.start, lines.end - closing[rows], lines.end)
        else:
            cuts = Cuts.of(records.as_json().take(rows), closing=1)
        return [self.appended(cuts, records, results, rows)]
