"""Scored records, boiled down to what a picture can show. They wait on disk between two passes."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.config.values import Names
from onad_cli.core.errors import UsageError
from onad_cli.core.keys import key_fields
from onad_cli.core.names import matching
from onad_cli.core.spool import Spool
from onad_cli.evaluation.metrics import Ranking
from onad_cli.fields import field_names
from onad_cli.fields.census import Census
from onad_cli.fields.notation import read_numbers
from onad_cli.fields.roles import (
    key_parts,
    keys_of,
    labels_of,
    likely_key,
    likely_label,
    missing_field,
    require_label,
    times_of,
    with_roles,
)
from onad_cli.fields.spelling import in_any_case
from onad_cli.formats.records import Records
from onad_cli.formats.registry import INFLUX, PROMETHEUS, Format
from onad_cli.formats.writer import reasons_in, why_text
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.counting import count_up

MOST_INCIDENTS = 500
_MOST_KEYS = 100_000


@dataclass
class Key:
    name: str
    records: int = 0
    anomalies: int = 0
    alerts: int = 0
    open: "Incident | None" = None


@dataclass(order=True)
class Incident:
    strength: tuple[float, float]
    """Of its strongest anomaly: minus p, then the score."""
    key: int = field(compare=False)
    x: float = field(compare=False)
    why: str = field(compare=False)
    anomalies: int = field(default=1, compare=False)


class Trace(NamedTuple):
    """One key in buckets of records. Each keeps its extremes, so no spike is lost."""

    x: Floats
    low: Floats
    high: Floats
    """By bucket and series; the score is the first series."""
    mark_x: Floats
    mark: Floats
    """The strongest anomaly of each bucket that has one."""
    mark_field: Ints
    """The series that it blames, or -1."""


class _Block(NamedTuple):
    key: Ints
    x: Floats
    series: Floats
    anomaly: Flags
    blamed: Ints


def _are_samples(format: Format, fields: list[str]) -> bool:
    own = format.features or ("fields",)
    return all(matching(name, fields) for name in ("name", "line", "time", *own))


class ReportData:
    def __init__(self, settings: Input, prefix: str, census: Census) -> None:
        self._settings, self._prefix = settings, prefix
        self._spool = Spool()
        self._key_numbers: dict[int, int] = {}
        self.keys: list[Key] = []
        self.features: list[str] = []
        self.blame: Counter[int] = Counter()
        self.records = 0
        self._incidents: list[Incident] = []
        self._anomalous = [np.zeros(0)]
        self._normal = Spool()
        """The scores of labelled records, the normal ones in sorted runs."""
        self._choose_fields(census)

    def _choose_fields(self, census: Census) -> None:
        if self._prefix + "score" not in census.fields:
            raise UsageError(f"the records have no {self._prefix}score: pipe `onad run` into this")
        census.fields = {n: t for n, t in census.fields.items() if not n.startswith(self._prefix)}
        scored_samples = (f for f in (INFLUX, PROMETHEUS) if _are_samples(f, list(census.fields)))
        census.format = next(scored_samples, census.format)
        settings, names = with_roles(self._settings, census), list(census.fields)
        require_label(settings.label, census)
        group_by = settings.group_by or Names(filter(None, [likely_key(census)]))
        label = settings.label or likely_label(census)
        self._settings = replace(settings, group_by=group_by, label=label)
        self.time, self.group_by, self.label = settings.time, group_by, label
        for pattern in settings.features:
            if not matching(pattern, names):
                raise missing_field(pattern, "feature", names)
            self.features += matching(pattern, names)
        left_out = {self.time, self.label, *(n for p in self.group_by for n in matching(p, names))}
        left_out |= {name for pattern in settings.ignore for name in matching(pattern, names)}
        self.features = self.features or [
            name
            for name in names
            if census.fields[name].content == "number"
            and not (name in left_out or field_names.is_bookkeeping(name))
        ]

    def add(self, records: Records) -> None:
        ours = records.numbers([self._prefix + n for n in ("score", "p", "anomaly", "alert")])[0]
        x: Floats = self.records + np.arange(1.0, len(records) + 1)
        x = times_of(records, self._settings)[0] if self.time else x
        values = read_numbers(in_any_case(records, self.features), self.features, self._settings)[0]
        series = np.column_stack([ours[:, 0], values])
        block = _Block(self._keys(records), x, series, ours[:, 2] == 1, np.full(len(x), -1))
        self.records += len(records)
        rows = np.flatnonzero(block.anomaly)
        series_of = {name: at for at, name in enumerate(self.features, 1)}
        found = reasons_in(records, rows, self._prefix + "why")
        reasons = [(each[0]["field"] if each else "", why_text(each)) for each in found]
        for row, (blamed, why) in zip(rows.tolist(), reasons, strict=True):
            block.blamed[row] = series_of.get(blamed, -1)
            self.blame[int(block.blamed[row])] += 1
            score, p, _, alert = np.nan_to_num(ours[row]).tolist()
            self._note(Incident((-p, score), int(block.key[row]), float(x[row]), why), bool(alert))
        if self.label:
            labels, is_scored = labels_of(records, self._settings)[0], ~np.isnan(ours[:, 0])
            self._anomalous.append(ours[is_scored & (labels == 1), 0])
            self._normal.append(np.sort(ours[is_scored & (labels == 0), 0]))
        self._spool.append(block)

    def _keys(self, records: Records) -> Ints:
        found = np.unique(keys_of(records, self.group_by), True, True, True)
        texts, numbers = key_parts(records, self.group_by), []
        for key, first, count in zip(*(found[at].tolist() for at in (0, 1, 3)), strict=True):
            is_known = key in self._key_numbers or len(self.keys) < _MOST_KEYS
            number = self._key_numbers.setdefault(key if is_known else 0, len(self.keys))
            if number == len(self.keys):
                self.keys.append(
                    Key(self._name([t[first] for t in texts]) if is_known else "(others)")
                )
            self.keys[number].records += count
            numbers.append(number)
        return np.array(numbers)[found[2]]

    def _name(self, key: list[str]) -> str:
        return ", ".join(key_fields(self.group_by, key).values())

    def _note(self, anomaly: Incident, is_alert: bool) -> None:
        key = self.keys[anomaly.key]
        key.anomalies, key.alerts = key.anomalies + 1, key.alerts + is_alert
        if is_alert:
            key.open = anomaly
            self._incidents.append(anomaly)
        elif key.open:
            key.open.anomalies += 1
            key.open.strength = max(key.open.strength, anomaly.strength)
        if len(self._incidents) > 4 * MOST_INCIDENTS:
            self._incidents = self.incidents()

    def incidents(self) -> list[Incident]:
        return heapq.nlargest(MOST_INCIDENTS, self._incidents)

    def ranked_keys(self) -> list[int]:
        return sorted(
            range(len(self.keys)), key=lambda k: (-self.keys[k].anomalies, self.keys[k].name)
        )

    def chosen_series(self, most: int) -> list[int]:
        """The score, then the features most often blamed, in the order of the input."""
        ranked = sorted(range(1, len(self.features) + 1), key=lambda at: -self.blame[at])
        return [0, *sorted(ranked[:most])]

    def traces(self, keys: list[int], series: list[int], buckets: int) -> list[Trace]:
        place = np.full(len(self.keys), -1)
        place[keys] = np.arange(len(keys))
        totals, seen = np.array([key.records for key in self.keys]), np.zeros_like(place)
        size, shown = len(keys) * buckets, np.full(len(self.features) + 2, -1)
        shown[series] = np.arange(len(series))
        x, mark_x, mark_field = np.full(size, np.nan), np.full(size, np.nan), np.full(size, -1)
        low, high, mark = (np.full((size, len(series)), np.nan) for _ in range(3))
        for whole in self._spool:
            block = _Block._make(array[place[whole.key] >= 0] for array in whole)
            age = count_up(seen, block.key, np.ones(len(block.key), np.bool_))
            bucket = place[block.key] * buckets + age * buckets // totals[block.key]
            values = block.series[:, series]
            np.fmin.at(x, bucket, block.x)
            for column in range(len(series)):
                np.fmin.at(low[:, column], bucket, values[:, column])
                np.fmax.at(high[:, column], bucket, values[:, column])
            rows = np.flatnonzero(block.anomaly & ~(values[:, 0] <= mark[bucket, 0]))
            rows = rows[np.argsort(values[rows, 0])]
            mark[bucket[rows]], mark_x[bucket[rows]] = values[rows], block.x[rows]
            mark_field[bucket[rows]] = shown[block.blamed[rows]]
        result = []
        for own in np.arange(size).reshape(len(keys), buckets):
            filled, marked = own[~np.isnan(x[own])], own[~np.isnan(mark_x[own])]
            lines = (x[filled], low[filled], high[filled])
            result.append(Trace(*lines, mark_x[marked], mark[marked], mark_field[marked]))
        return result

    def precision_recall(self) -> dict[str, Any] | None:
        ranking = Ranking(np.sort(np.concatenate(self._anomalous)), self._normal)
        if not (len(ranking.anomalies) and any(map(len, ranking.normals))):
            return None
        counts = ranking.steps()[1]
        step = len(counts.caught) // 1000 + 1
        return {
            "recall": counts.recall[::-step].round(4).tolist(),
            "precision": counts.precision[::-step].round(4).tolist(),
            "average_precision": ranking.average_precision,
        }
