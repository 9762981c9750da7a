"""A report as one HTML page that needs no network."""

import base64
import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from onad_cli.core.errors import listing
from onad_cli.files.atomic import replace_file
from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.zones import to_local
from onad_cli.report.data import ReportData
from onad_cli.report.findings import MOST_INCIDENTS, MOST_MISSES, Finding
from onad_cli.report.rows import NEAR, PARTS, Choice, Rows, chosen
from onad_cli.report.words import FIRST_DATE, LAST_DATE, described, remarks, zone_of

_MOST_SERIES, _MOST_KEYS, _MOST_KINDS = 12, 40, 300
_CELLS = 1_200_000
# Plotly takes 4.9 of the page's 8 MB, and base64 adds a third.
_MOST_PACKED_BYTES = 2_150_000
_LONGEST_NAME = 2000
_SCRIPTS = ("text", "series", "chart", "overview", "lists", "main")


def plan(data: ReportData, share: float = 1.0) -> tuple[Choice, list[Finding]]:
    """With this share of all that a page may hold. Incidents are the last to go."""
    listed = min(2 * share, 1.0)
    findings = data.findings.incidents(math.ceil(MOST_INCIDENTS * listed))
    findings += data.findings.misses(math.ceil(MOST_MISSES * listed))
    keys = [int(each.worst["key"]) for each in findings]
    keys = list(dict.fromkeys(keys + data.ranked_keys()[: math.ceil(_MOST_KEYS * listed)]))
    return data.choice(keys, findings, _MOST_SERIES, int(_CELLS * share)), findings


class _Axis:
    """Milliseconds on the user's clock, other times as they are, or the numbers of records."""

    def __init__(self, data: ReportData, facts: Array) -> None:
        times, self._zone = facts["time"][~np.isnan(facts["time"])], zone_of(data)
        self._has_times = bool(len(times))
        self.is_dated = self._has_times and bool(FIRST_DATE < np.median(times) < LAST_DATE)
        self._first = times[0] if self._has_times else np.nan
        name = data.settings.time if self._has_times else "record"
        self.title = f"time ({self._zone})" if self.is_dated else name

    def __call__(self, facts: Array) -> Floats:
        if not self._has_times:
            return facts["number"].astype(float)
        times = np.where(np.isnan(facts["time"]), self._first, facts["time"])
        if not self.is_dated:
            return times
        return np.round(to_local(np.clip(times, -LAST_DATE / 4, LAST_DATE), self._zone) * 1e3, 3)


def _series(rows: Rows) -> list[dict[str, Any]]:
    """Values are exact. A band is rounded to a thousandth of its usual width."""
    found = []
    for name, cells in zip(rows.names, rows.cells.transpose(1, 2, 0), strict=True):
        if np.isnan(cells[0]).all():
            continue
        with np.errstate(all="ignore"):
            widths = (width := cells[3] - cells[2])[np.isfinite(width) & (width > 0)]
            if len(widths) and abs(digits := 3 - math.floor(np.log10(np.median(widths)))) < 20:
                cells[1:] = cells[1:].round(digits)
        parts = zip(PARTS, cells, strict=True)
        found.append(
            {"name": name} | {p: own.tolist() for p, own in parts if np.isfinite(own).any()}
        )
    return found


def _key(data: ReportData, key: int, rows: Rows, axis: _Axis, stretch: int) -> dict[str, Any]:
    facts, own = rows.facts, data.keys[key]
    order = np.argsort(facts["time"], kind="stable") if data.has_times else facts["age"]
    return vars(own) | {
        "name": own.name[:_LONGEST_NAME],
        "records": int(data.ages[key]),
        "stretch": stretch,
        "x": axis(facts).tolist(),
        "order": order.tolist() if (np.diff(order) < 0).any() else None,
        "steps": np.diff(facts["age"], prepend=0).tolist(),
        "score": facts["score"].tolist(),
        "anomalous": np.flatnonzero(facts["anomaly"]).tolist(),
        "labelled": np.flatnonzero(facts["is_labelled"]).tolist(),
        "series": _series(rows),
    }


def _finding(data: ReportData, each: Finding, choice: Choice, axis: _Axis) -> dict[str, Any]:
    start, end, at = axis(np.array([each.first, each.last, each.worst])).tolist()
    verdict = "right" if each.is_labelled else "false alarm" if each.worst["is_normal"] else ""
    return described(data, each) | {
        "place": int(choice.place[each.worst["key"]]),
        "start": start,
        "end": end,
        "at": at,
        "age": int(each.worst["age"]),
        "verdict": verdict if each.anomalies else "",
        "fields": [reason["field"] for reason in each.why],
        "record": each.record,
    }


def _content(data: ReportData, share: float) -> dict[str, Any]:
    choice, findings = plan(data, share)
    rows, kinds = chosen(data.blocks(), choice), data.kinds.ranked()
    axis, order = _Axis(data, rows.facts), np.argsort(choice.place)[-len(choice.stretch) :]
    keys = [
        _key(data, key, rows.take(rows.facts["key"] == key), axis, stretch)
        for key, stretch in zip(order.tolist(), choice.stretch.tolist(), strict=True)
    ]
    incidents = sum(each.anomalies > 0 for each in findings)
    shown_kinds = kinds[: math.ceil(_MOST_KINDS * share)]
    shares = {
        "incidents": (incidents, data.findings.count),
        "misses": (len(findings) - incidents, data.findings.miss_count),
        "keys": (len(keys), len(data.keys)),
        "features": (len(choice.names), len(data.names)),
        "templates": (len(shown_kinds), len(kinds)),
    }
    cuts = [
        f"{shown:,} of {whole:,} {noun}" for noun, (shown, whole) in shares.items() if shown < whole
    ]
    return {
        "axis": axis.title,
        "isDated": axis.is_dated,
        "near": NEAR,
        "remarks": remarks(data) + [f"The page has {', '.join(cuts)}."] * bool(cuts),
        "keys": keys,
        "findings": [_finding(data, each, choice, axis) for each in findings],
        "kinds": [(each.text, each.count, each.is_new) for each in shown_kinds],
        "curve": data.precision_recall(),
    }


def _packed(data: ReportData) -> bytes:
    share = 1.0
    while True:
        packed = gzip.compress(orjson.dumps(_content(data, share)), 3, mtime=0)
        if len(packed) <= _MOST_PACKED_BYTES or share * MOST_INCIDENTS < 1:
            return packed
        share *= 0.85 * _MOST_PACKED_BYTES / len(packed)


def write_page(path: str, data: ReportData, files: list[str] | None) -> None:
    from jinja2 import Environment, PackageLoader
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    environment = Environment(loader=PackageLoader("onad_cli.report", "assets"), autoescape=True)
    page = environment.get_template("page.html").render(
        title=listing((Path(name).name for name in files or ["Anomalies"]), 3),
        data=data,
        anomalies=sum(key.anomalies for key in data.keys),
        packed=base64.b64encode(_packed(data)).decode(),
        plotly=Markup(get_plotlyjs()),
        scripts=_SCRIPTS,
    )
    replace_file(Path(path), [page.encode(errors="replace")], new_mode=0o666, durable=False)
