"""Scored records, boiled down to what a picture can show. They wait on disk between two passes."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError
from onad_cli.core.names import find_field, matching
from onad_cli.evaluation.labels import keys_of
from onad_cli.fields import field_names
from onad_cli.fields.census import Census
from onad_cli.fields.decoder import read_labels, read_times
from onad_cli.fields.resolve import likely_time, missing_field
from onad_cli.files.spool import Spool
from onad_cli.formats.records import Records
from onad_cli.formats.writer import reasons_in
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.counting import count_up

MOST_INCIDENTS = 500
_MOST_KEYS = 100_000
_SCORE_BITS = 20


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


class ReportData:
    def __init__(self, settings: Input, prefix: str) -> None:
        self._settings, self._prefix = settings, prefix
        self._spool = Spool()
        self._key_numbers: dict[int, int] = {}
        self.keys: list[Key] = []
        self.features: list[str] = []
        self.blame: Counter[int] = Counter()
        self.records = 0
        self._incidents: list[Incident] = []
        self._by_score = np.zeros((2, 1 << _SCORE_BITS), np.int64)

    def _choose_fields(self, records: Records) -> None:
        settings, census = self._settings, Census(self._settings)
        if self._prefix + "score" not in records.fields:
            raise UsageError(f"the records have no {self._prefix}score: pipe `onad run` into this")
        census.add(records)
        names = [name for name in census.fields if not name.startswith(self._prefix)]

        def named(name: str, role: str) -> str:
            if found := find_field(name, names):
                return found
            raise missing_field(name, role, names)

        self.time = named(settings.time, "time field") if settings.time else likely_time(census)
        guessed = [n for n in names if field_names.is_key(n) and census.fields[n].all_whole][:1]
        self.group_by = [named(name, "group_by field") for name in settings.group_by] or guessed
        labels = (name for name in names if field_names.is_label(name))
        self.label = named(settings.label, "label") if settings.label else next(labels, None)
        for pattern in settings.features:
            self.features += matching(pattern, names) or [named(pattern, "feature")]
        left_out = {self.time, self.label, *self.group_by}
        left_out |= {name for pattern in settings.ignore for name in matching(pattern, names)}
        self.features = self.features or [
            name
            for name in names
            if census.fields[name].content == "number"
            and not (name in left_out or field_names.is_bookkeeping(name))
        ]

    def add(self, records: Records) -> None:
        if not self.records:
            self._choose_fields(records)
        ours = records.numbers([self._prefix + n for n in ("score", "p", "anomaly", "alert")])[0]
        x: Floats = self.records + np.arange(1.0, len(records) + 1)
        x = read_times(records, self.time, self._settings)[0] if self.time else x
        series = np.column_stack([ours[:, 0], records.numbers(self.features)[0]])
        block = _Block(self._keys(records), x, series, ours[:, 2] == 1, np.full(len(x), -1))
        self.records += len(records)
        rows = np.flatnonzero(block.anomaly)
        series_of = {name: at for at, name in enumerate(self.features, 1)}
        reasons = reasons_in(records, rows, self._prefix)
        for row, (blamed, why) in zip(rows.tolist(), reasons, strict=True):
            block.blamed[row] = series_of.get(blamed, -1)
            self.blame[int(block.blamed[row])] += 1
            score, p, _, alert = np.nan_to_num(ours[row]).tolist()
            self._note(Incident((-p, score), int(block.key[row]), float(x[row]), why), bool(alert))
        if self.label:
            labels = read_labels(records, self.label, self._settings.positive)[0]
            usable = ((labels == 0) | (labels == 1)) & ~np.isnan(ours[:, 0])
            np.add.at(self._by_score, (labels[usable].astype(int), _bins(ours[usable, 0])), 1)
        self._spool.append(block)

    def _keys(self, records: Records) -> Ints:
        found = np.unique(keys_of(records, self.group_by), True, True, True)
        texts, numbers = [records.text(name) for name in self.group_by], []
        for key, first, count in zip(*(found[at].tolist() for at in (0, 1, 3)), strict=True):
            is_known = key in self._key_numbers or len(self.keys) < _MOST_KEYS
            number = self._key_numbers.setdefault(key if is_known else 0, len(self.keys))
            if number == len(self.keys):
                self.keys.append(
                    Key(", ".join(t[first] for t in texts) if is_known else "(others)")
                )
            self.keys[number].records += count
            numbers.append(number)
        return np.array(numbers)[found[2]]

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
        """From scores rounded to about two digits and a half."""
        normal, anomalous = self._by_score[:, ::-1]
        if not (normal.any() and anomalous.any()):
            return None
        steps = np.flatnonzero(anomalous)
        caught, flagged = anomalous.cumsum()[steps], (normal + anomalous).cumsum()[steps]
        precision, step = caught / flagged, len(steps) // 1000 + 1
        return {
            "recall": (caught / caught[-1])[::step].round(4).tolist(),
            "precision": precision[::step].round(4).tolist(),
            "average_precision": float((anomalous[steps] * precision).sum() / caught[-1]),
        }


def _bins(scores: Floats) -> Ints:
    """The leading bits of each float, as integers in the same order."""
    leading = scores.view(np.int64) >> (64 - _SCORE_BITS)
    half = 1 << (_SCORE_BITS - 1)
    return np.where(leading < 0, -1 - leading, leading + half)
