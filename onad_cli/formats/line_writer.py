"""The base of writers of a line a record. In the input's own format, its bytes are untouched."""

from typing import Any

import numpy as np

from onad_cli.core.incident import Mark
from onad_cli.core.results import Reason, Results
from onad_cli.core.text import Text
from onad_cli.formats.append import Cuts, Layout, append_fields
from onad_cli.formats.records import Records
from onad_cli.formats.rows import join_cells
from onad_cli.formats.writer import Writer
from onad_cli.numerics.arrays import Ints

_NOTHING = Text.empty(0)


class LineWriter(Writer):
    layout: Layout

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, more: list[Any]) -> bytes:
        """`more` are the values of the fields after the five: booleans, text or None."""
        raise NotImplementedError

    def _more(self, drift: bool, mark: Mark | None) -> list[Any]:
        incident = mark or (None,) * len(Mark._fields)
        return [*(drift,) * self.style.has_drift, *incident * self.style.has_incident]

    def band(self, results: Results, rows: Ints) -> Text:
        raise NotImplementedError

    def templates(self, columns: list[Text]) -> Text:
        raise NotImplementedError

    def last_columns(self, records: Records, rows: Ints) -> list[Text]:
        return []

    def _extra(self, records: Records, results: Results, rows: Ints) -> Text:
        parts = [] if self.style.band_fields is None else [self.band(results, rows)]
        if self.style.has_template:
            parts.append(self.templates(self.style.template_columns(records, rows)))
        parts += self.last_columns(records, rows)
        if len(parts) < 2:
            return parts[0] if parts else _NOTHING
        return join_cells([(b"", part, np.zeros(len(rows), np.bool_)) for part in parts], len(rows))

    def appended(self, cuts: Cuts, records: Records, results: Results, rows: Ints) -> memoryview:
        special = {}
        if results.why or self.style.has_drift:
            places = np.flatnonzero(results.anomaly[rows] | results.drift[rows])
            odd = rows[places]
            columns = (places, odd, results.anomaly[odd], results.alert[odd], results.drift[odd])
            special = {
                place: self.tail(
                    anomaly, alert, results.why.get(row), self._more(drift, results.marks.get(row))
                )
                for place, row, anomaly, alert, drift in zip(
                    *(c.tolist() for c in columns), strict=True
                )
            }
        usual = self.tail(False, False, None, self._more(False, None))
        extra = self._extra(records, results, rows)
        chosen = slice(None) if len(rows) == len(results.score) else rows
        score, p = results.score[chosen], results.p[chosen]
        return append_fields(cuts, score, p, self.layout, usual, special, extra)
