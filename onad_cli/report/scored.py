"""Scored records, read back: the roles of their fields, and the results that they carry."""

import contextlib
import re

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.config.values import Names
from onad_cli.core.errors import UsageError
from onad_cli.core.incident import Mark, Reason
from onad_cli.core.names import matching
from onad_cli.core.results import BAND_PARTS, Results
from onad_cli.core.templates import TEMPLATE, TEMPLATE_ID
from onad_cli.fields import field_names
from onad_cli.fields.census import Census
from onad_cli.fields.resolve import is_feature
from onad_cli.fields.roles import likely_key, likely_label, missing_field, require_label, with_roles
from onad_cli.formats.records import Records
from onad_cli.formats.registry import INFLUX, PROMETHEUS, Format
from onad_cli.formats.writer import reasons_in


def _are_samples(format: Format, fields: list[str]) -> bool:
    own = format.features or ("fields",)
    return all(matching(name, fields) for name in ("name", "line", "time", *own))


def guessed_settings(settings: Input, prefix: str, census: Census) -> Input:
    """With the time, the key, the label and the numeric features."""
    if prefix + "score" not in census.fields:
        raise UsageError(f"the records have no {prefix}score: pipe `onad run` into this")
    census.fields = {n: t for n, t in census.fields.items() if not n.startswith(prefix)}
    names = list(census.fields)
    census.format = next((f for f in (INFLUX, PROMETHEUS) if _are_samples(f, names)), census.format)
    settings = with_roles(settings, census)
    require_label(settings.label, census)
    group_by = settings.group_by or Names(filter(None, [likely_key(census)]))
    label = settings.label or likely_label(census)
    for pattern in settings.features:
        if not matching(pattern, names):
            raise missing_field(pattern, "feature", names)
    patterns = (*group_by, *settings.ignore)
    left_out = {settings.time, label, *(n for each in patterns for n in matching(each, names))}
    features = [n for pattern in settings.features for n in matching(pattern, names)] or [
        name
        for name, tally in census.fields.items()
        if tally.content == "number" and name not in left_out and is_feature(name, tally, census)
    ]
    return replace(settings, group_by=group_by, label=label, features=Names(features))


def unread_time(settings: Input, census: Census) -> str | None:
    """A field that is named like the time, where none could be read."""
    names = (n for n, t in census.fields.items() if field_names.is_time(n) and t.others)
    return None if settings.time else next(names, None)


def results_in(records: Records, prefix: str) -> Results:
    """It also gives the records the templates that they name."""
    names = [prefix + name for name in ("score", "p", "anomaly", "alert")]
    score, p, anomaly, alert = records.numbers(names)[0].T
    results = Results(score, p, anomaly == 1, alert == 1, np.zeros(len(p), np.bool_))
    rows = np.flatnonzero(results.anomaly)
    reasons = reasons_in(records, rows, prefix + "why")
    results.why = dict(zip(rows.tolist(), reasons, strict=True))
    marks = (records.text(prefix + name).take(rows).strings() for name in Mark._fields)
    found = zip(rows.tolist(), *marks, strict=True)
    results.marks = {row: Mark(incident, severity) for row, incident, severity in found if incident}
    _add_band(records, prefix, results)
    if prefix + "template_id" in records.fields:
        own_names = {TEMPLATE_ID: prefix + "template_id", TEMPLATE: prefix + "template"}
        records.derived = {name: records.text(own) for name, own in own_names.items()}
    return results


def _add_band(records: Records, prefix: str, results: Results) -> None:
    lead = re.escape(prefix)
    nested, flat = (
        [found[1] for name in records.fields if (found := re.fullmatch(form, name))]
        for form in (rf"{lead}band\.(.+)\.expected", rf"{lead}expected\.(.+)")
    )
    columns = [f"{prefix}band.{name}.{part}" for name in nested for part in BAND_PARTS]
    columns += [f"{prefix}{part}.{name}" for name in flat for part in BAND_PARTS]
    if columns:
        results.band = records.numbers(columns)[0].reshape(len(records), -1, len(BAND_PARTS))
        results.band_fields = (*nested, *flat)


def with_numbers(reason: Reason) -> Reason:
    """One that was read back has text in their place."""
    with contextlib.suppress(TypeError, ValueError):
        return reason | {name: float(reason[name]) for name in ("value", "expected")}
    return reason
