"""A digest as one HTML page that needs no network."""

import base64
from typing import Any

import numpy as np
import orjson

from onad_cli.numerics.arrays import Array
from onad_cli.report.digest import Digest, Incident
from onad_cli.report.tables import figure

_MOST_FEATURES = 12
_MOST_KEYS_DRAWN = 20
_MOST_KEYS_LISTED = 200
_MOST_BUCKETS = 4000
_DATA_VALUES = 180_000
_LONGEST_TEXT = 300


def place_text(digest: Digest, x: float) -> str:
    if not digest.time or not 1e8 < x < 2e11:
        return f"{digest.time or 'record'} {figure(x)}"
    return str(np.datetime64(int(x), "s")).replace("T", " ")


def incident_row(digest: Digest, incident: Incident) -> dict[str, Any]:
    return {
        "when": place_text(digest, incident.x),
        "key": digest.keys[incident.key].name[:_LONGEST_TEXT],
        "anomalies": incident.anomalies,
        "p": f"{-incident.strength[0]:.1e}" if incident.strength[0] else "-",
        "why": incident.why[:_LONGEST_TEXT],
    }


def _packed(array: Array) -> str:
    return base64.b64encode(array.T.astype("<f8").tobytes()).decode()


def render_page(digest: Digest, title: str) -> bytes:
    from jinja2 import Environment, PackageLoader
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    ranked, series = digest.ranked_keys(), digest.chosen_series(_MOST_FEATURES)
    drawn, incidents = ranked[:_MOST_KEYS_DRAWN], digest.incidents()
    buckets = min(_MOST_BUCKETS, _DATA_VALUES // (len(drawn) * (3 * len(series) + 3)))
    traces = digest.traces(drawn, series, buckets)
    first = min((float(trace.x.min()) for trace in traces if len(trace.x)), default=0.0)
    curve, is_dated = digest.precision_recall(), bool(digest.time) and 1e8 < first < 2e11
    data = {
        "series": [["score", *digest.features][at][:_LONGEST_TEXT] for at in series],
        "axis": "time (UTC)" if is_dated else digest.time or "record",
        "isDated": is_dated,
        "traces": [{name: _packed(a) for name, a in trace._asdict().items()} for trace in traces],
        "curve": curve,
    }
    place = {key: at for at, key in enumerate(drawn)}
    environment = Environment(loader=PackageLoader("onad_cli.report", "assets"), autoescape=True)
    page = environment.get_template("page.html").render(
        title=title,
        digest=digest,
        keys=[(place.get(key), digest.keys[key]) for key in ranked[:_MOST_KEYS_LISTED]],
        incidents=[(place.get(each.key), each.x, incident_row(digest, each)) for each in incidents],
        anomalies=sum(key.anomalies for key in digest.keys),
        alerts=sum(key.alerts for key in digest.keys),
        hidden_features=len(digest.features) + 1 - len(series),
        curve=curve,
        # With no `<` in it, nothing in the data can end its script element.
        data=Markup(orjson.dumps(data).decode().replace("<", "\\u003c")),
        plotly=Markup(get_plotlyjs()),
    )
    return page.encode()
