"""A report as one HTML page that needs no network."""

import base64
from typing import Any

import numpy as np
import orjson

from onad_cli.numerics.arrays import Array
from onad_cli.report.data import Incident, ReportData
from onad_cli.report.tables import figure

_MOST_FEATURES = 12
_MOST_KEYS_DRAWN = 20
_MOST_KEYS_LISTED = 200
_MOST_BUCKETS = 4000
_DATA_VALUES = 180_000
_LONGEST_TEXT = 300


def place_text(data: ReportData, x: float) -> str:
    if not data.time or not 1e8 < x < 2e11:
        return f"{data.time or 'record'} {figure(x)}"
    return str(np.datetime64(int(x), "s")).replace("T", " ")


def incident_row(data: ReportData, incident: Incident) -> dict[str, Any]:
    return {
        "when": place_text(data, incident.x),
        "key": data.keys[incident.key].name[:_LONGEST_TEXT],
        "anomalies": incident.anomalies,
        "p": f"{-incident.strength[0]:.1e}" if incident.strength[0] else "-",
        "why": incident.why[:_LONGEST_TEXT],
    }


def _packed(array: Array) -> str:
    return base64.b64encode(array.T.astype("<f8").tobytes()).decode()


def render_page(data: ReportData, title: str) -> bytes:
    from jinja2 import Environment, PackageLoader
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    ranked, series = data.ranked_keys(), data.chosen_series(_MOST_FEATURES)
    drawn, incidents = ranked[:_MOST_KEYS_DRAWN], data.incidents()
    buckets = min(_MOST_BUCKETS, _DATA_VALUES // (len(drawn) * (3 * len(series) + 3)))
    traces = data.traces(drawn, series, buckets)
    first = min((float(trace.x.min()) for trace in traces if len(trace.x)), default=0.0)
    curve, is_dated = data.precision_recall(), bool(data.time) and 1e8 < first < 2e11
    plotted = {
        "series": [["score", *data.features][at][:_LONGEST_TEXT] for at in series],
        "axis": "time (UTC)" if is_dated else data.time or "record",
        "isDated": is_dated,
        "traces": [{name: _packed(a) for name, a in trace._asdict().items()} for trace in traces],
        "curve": curve,
    }
    place = {key: at for at, key in enumerate(drawn)}
    environment = Environment(loader=PackageLoader("onad_cli.report", "assets"), autoescape=True)
    page = environment.get_template("page.html").render(
        title=title,
        data=data,
        keys=[(place.get(key), data.keys[key]) for key in ranked[:_MOST_KEYS_LISTED]],
        incidents=[(place.get(each.key), each.x, incident_row(data, each)) for each in incidents],
        anomalies=sum(key.anomalies for key in data.keys),
        alerts=sum(key.alerts for key in data.keys),
        hidden_features=len(data.features) + 1 - len(series),
        curve=curve,
        # With no `<` in it, nothing in the data can end its script element.
        plotted=Markup(orjson.dumps(plotted).decode().replace("<", "\\u003c")),
        plotly=Markup(get_plotlyjs()),
    )
    return page.encode()
