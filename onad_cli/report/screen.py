"""A report drawn in the terminal."""

import shutil

import numpy as np

from onad_cli.core.errors import printable
from onad_cli.report.data import ReportData
from onad_cli.report.page import incident_row, place_text
from onad_cli.report.plot import Series, plot
from onad_cli.report.tables import console, table

_MOST_FEATURES = 6
_MOST_ROWS = 10
_PLOT_ROWS = 3
_MARGIN = 11


def draw_report(data: ReportData) -> None:
    screen, ranked = console(), data.ranked_keys()
    series, dots = (
        data.chosen_series(_MOST_FEATURES),
        2 * max(shutil.get_terminal_size().columns - _MARGIN - 1, 10),
    )
    (trace,) = data.traces(ranked[:1], series, dots)
    anomalies, alerts = (
        sum(getattr(k, name) for k in data.keys) for name in ("anomalies", "alerts")
    )
    screen.print(
        f"{data.records:,} records, {anomalies:,} anomalies, {alerts:,} incidents", style="bold"
    )
    name = printable(data.keys[ranked[0]].name)
    stretch = np.arange(dots) * len(trace.x) // dots
    marked = np.searchsorted(trace.x, trace.mark_x, "right") - 1
    for column, at in enumerate(series if len(trace.x) else []):
        low, high = trace.low[stretch, column], trace.high[stretch, column]
        if np.isnan(low).all():
            continue
        is_marked = np.isin(stretch, marked[(trace.mark_field == column) | (column == 0)])
        marks = Series(np.where(is_marked, low, np.nan), np.where(is_marked, high, np.nan), "red")
        title = printable(["score", *data.features][at])
        screen.print(" " * _MARGIN + title + f" of {name}" * bool(name), style="bold")
        screen.print(
            plot([Series(low, high, "cyan"), marks], _PLOT_ROWS, np.nanmin(low), np.nanmax(high))
        )
    if len(trace.x):
        first, last = (printable(place_text(data, x)) for x in (trace.x[0], trace.x[-1]))
        screen.print(" " * _MARGIN + first + last.rjust(dots // 2 - len(first)), style="dim")
    if rows := [incident_row(data, each) for each in data.incidents()[:_MOST_ROWS]]:
        names = [name for name in rows[0] if name != "key" or data.group_by]
        screen.print("", table(names, ([row[n] for n in names] for row in rows)), sep="\n")
    if data.group_by:
        keys = (data.keys[key] for key in ranked[:_MOST_ROWS])
        header = (", ".join(data.group_by), "anomalies", "incidents", "records")
        screen.print(
            "", table(header, ((k.name, k.anomalies, k.alerts, k.records) for k in keys)), sep="\n"
        )
    if curve := data.precision_recall():
        screen.print(f"\naverage precision: {curve['average_precision']:.3f}")
