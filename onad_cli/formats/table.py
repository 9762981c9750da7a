"""Scored records as an aligned table, for a person. Columns only ever grow wider."""

import shutil

from rich.cells import cell_len, set_cell_size

from onad_cli.core.errors import printable
from onad_cli.core.results import Results
from onad_cli.formats.records import Records
from onad_cli.formats.writer import Chunk, Style, Writer, coloured, why_shown
from onad_cli.numerics.arrays import Ints

_WIDEST_CELL = 40
_OUR_WIDTHS = (9, 8, 7)
_ROOM_FOR_WHY = 30
_BOLD, _RED, _YELLOW = "1", "1;31", "33"


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}g}" if value == value else "-"


def _band_text(results: Results, row: int, style: Style) -> str:
    if results.band is None or style.band_fields is None:
        return ""
    bands = results.band[row].tolist()
    ranges = [
        f"{printable(name)} {low:.10g} to {high:.10g}"
        for name, (_, low, high) in zip(results.band_fields, bands, strict=True)
        if low == low
    ]
    return f"[normal: {', '.join(ranges)}]" if ranges else ""


class TableWriter(Writer):
    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        self._widths: dict[str, int] = {}
        self._hidden = ""

    def _line(self, cells: list[str], colour: str | None) -> str:
        widths = [*self._widths.values(), *_OUR_WIDTHS]
        parts = [
            set_cell_size(cell, width - 1) + "\u2026"
            if cell_len(cell) > width
            else set_cell_size(cell, width)
            for cell, width in zip(cells, widths, strict=False)
        ]
        line = "  ".join([*parts, cells[-1]]).rstrip()
        return coloured(line, colour, self.style.is_terminal)

    def _choose_columns(self, records: Records) -> None:
        """On a screen, as many as fit beside ours; the reason names any other that matters."""
        room = shutil.get_terminal_size().columns - sum(_OUR_WIDTHS) - _ROOM_FOR_WHY
        for name in records.fields:
            width = min(
                max(map(cell_len, [printable(name), *records.text(name).strings()])), _WIDEST_CELL
            )
            room -= width + 2
            if room < 0 and self._widths and self.style.is_terminal:
                self._hidden = f" ({len(records.fields) - len(self._widths)} more fields)"
                return
            self._widths[name] = width

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(rows):
            return []
        lines = []
        if not self._widths:
            self._choose_columns(records)
            names = [*map(printable, self._widths), "score", "p", "", "why" + self._hidden]
            lines.append(self._line(names, _BOLD))
        columns = [list(map(printable, records.text(n).take(rows).strings())) for n in self._widths]
        for name, cells in zip(self._widths, columns, strict=True):
            self._widths[name] = max(
                self._widths[name], min(max(map(cell_len, cells)), _WIDEST_CELL)
            )
        templates = self.style.template_columns(records, rows)
        for place, row in enumerate(rows.tolist()):
            reasons, is_alert = results.why.get(row), results.alert[row]
            mark = (
                "ALERT"
                if is_alert
                else "anomaly"
                if reasons
                else "drift" * bool(results.drift[row])
            )
            cells = [column[place] for column in columns]
            cells += [_number(results.score[row], 4), _number(results.p[row], 2), mark]
            colour = _RED if is_alert else _YELLOW if mark else None
            incident = results.marks.get(row) if self.style.has_incident else None
            whose = f"[{incident.severity} incident {incident.incident}]" if incident else ""
            template = printable(" ".join(text[place] for text in templates)).strip()
            notes = (
                why_shown(reasons or []),
                whose,
                _band_text(results, row, self.style),
                template and f"[{template}]",
            )
            lines.append(self._line([*cells, "  ".join(filter(None, notes))], colour))
        return ["".join(lines).encode()]
