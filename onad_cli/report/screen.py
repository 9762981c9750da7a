"""A report drawn in the terminal."""

import shutil
from typing import Any

import numpy as np

from onad_cli.core.errors import printable
from onad_cli.numerics.arrays import Array, Flags, Floats
from onad_cli.report.data import ReportData
from onad_cli.report.plot import Series, plot
from onad_cli.report.rows import Rows, chosen
from onad_cli.report.tables import console, table
from onad_cli.report.words import counted, described, place_text, remarks, zone_of

_MOST_FEATURES, _MOST_ROWS, _PLOT_ROWS, _MARGIN = 6, 10, 4, 11
_CELLS = 200_000


def _span(columns: Array, values: Floats, dots: int, style: str) -> Series:
    """A column of dots with no record of its own shows the one before."""
    low, high = np.full((2, dots), np.nan)
    np.fmin.at(low, columns, values)
    np.fmax.at(high, columns, values)
    last = columns[np.searchsorted(columns, np.arange(dots), "right") - 1]
    return Series(low[last], high[last], style)


def _plot(facts: Array, cells: Floats, is_marked: Flags, dots: int) -> Any:
    """`cells` has the values, and may have the rest of the `PARTS`."""
    columns = (facts["age"] - facts["age"][0]) * dots // (np.ptp(facts["age"]) + 1)
    values = cells[:, 0]
    line, marks = _span(columns, values, dots, "cyan"), np.where(is_marked, values, np.nan)
    edges = [_span(columns, edge, dots, "bright_black") for edge in cells[:, 2:].T]
    # A young model's band is wide, and must not flatten the line.
    known = cells[~np.isnan(cells[:, 2:]).any(axis=1), 2:]
    bounds = np.quantile(known, [0.05, 0.95]) if known.size else ()
    bottom, top = np.nanmin([*values, *bounds]), np.nanmax([*values, *bounds])
    return plot([*edges, line, _span(columns, marks, dots, "red")], _PLOT_ROWS, bottom, top)


def _draw_key(screen: Any, data: ReportData, name: str, rows: Rows) -> None:
    dots, facts = 2 * max(shutil.get_terminal_size().columns - _MARGIN - 1, 10), rows.facts
    series = {"score": facts["score"][:, None]}
    series |= zip(rows.names, rows.cells.transpose(1, 0, 2), strict=True)
    for title, cells in series.items():
        if np.isnan(cells[:, 0]).all():
            continue
        has_band = not np.isnan(cells[:, 2:]).all()
        is_inside = has_band and (cells[:, 2] <= cells[:, 0]) & (cells[:, 0] <= cells[:, 3])
        title += f" of {name}" * bool(name) + ", and its band" * has_band
        screen.print(" " * _MARGIN + printable(title), style="bold")
        screen.print(_plot(facts, cells, facts["anomaly"] & np.logical_not(is_inside), dots))
    first, last = (printable(place_text(data, fact)) for fact in facts[[0, -1]])
    last += f" {zone_of(data)}" * (":" in last)
    screen.print(" " * _MARGIN + first + last.rjust(dots // 2 - len(first)), style="dim")


def draw_report(data: ReportData) -> None:
    screen, ranked = console(), data.ranked_keys()
    anomalies = counted(sum(key.anomalies for key in data.keys), "anomaly", "anomalies")
    counts = counted(data.records, "record"), anomalies, counted(data.findings.count, "incident")
    screen.print(", ".join(counts), style="bold")
    for remark in remarks(data):
        screen.print(printable(remark))
    if ranked:
        choice = data.choice(ranked[:1], [], _MOST_FEATURES, _CELLS)
        _draw_key(screen, data, data.keys[ranked[0]].name, chosen(data.blocks(), choice))
    group_by = data.settings.group_by
    if rows := [described(data, each) for each in data.findings.incidents(_MOST_ROWS)]:
        names = [name for name in rows[0] if name != "key" or group_by]
        screen.print("", table(names, ([row[n][:300] for n in names] for row in rows)), sep="\n")
    if group_by:
        header = (", ".join(group_by), "anomalies", "incidents", "records")
        keys = ((*vars(data.keys[at]).values(), int(data.ages[at])) for at in ranked[:_MOST_ROWS])
        screen.print("", table(header, keys), sep="\n")
    if curve := data.precision_recall():
        screen.print(f"\naverage precision: {curve['average_precision']:.3f}")
