"""The worst incidents among scored records, and the labelled anomalies that were missed."""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

from onad_cli.alerting.severity import severity_of
from onad_cli.core.incident import SEVERITIES, Reason
from onad_cli.core.results import Results
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Array
from onad_cli.report.scored import with_numbers

MOST_INCIDENTS, MOST_MISSES = 200, 50
_LONGEST_RECORD = 20_000
# Without ids, an alert this soon after an anomaly is the same incident growing worse.
_USUAL_COOLDOWN = 25
_SMALLEST_P = 5e-324


@dataclass(eq=False)
class Finding:
    """`first`, `last` and `worst` are `FACTS`. The rest is about the worst record."""

    first: Array
    last: Array
    worst: Array
    id: str = ""
    anomalies: int = 0
    severity: int = 0
    p: float = math.inf
    is_labelled: bool = False
    why: list[Reason] = field(default_factory=list)
    record: list[tuple[str, str]] = field(default_factory=list)

    @property
    def strength(self) -> tuple[int, float, float]:
        return self.severity, -self.p, float(self.worst["score"])


class Findings:
    def __init__(self) -> None:
        self.count = self.miss_count = 0
        self._strongest: dict[Finding, None] = {}
        self._by_id: dict[str, Finding] = {}
        self._open: dict[int, Finding] = {}
        self._misses: list[Finding] = []
        self._labelled: dict[int, Finding] = {}
        """By key, its last run of labelled records."""

    def add(self, records: Records, results: Results, facts: Array) -> list[int]:
        """Returns the rows that opened an incident."""
        worst_rows, opened = dict[Finding, int](), []
        for row in np.flatnonzero(results.anomaly).tolist():
            count, fact = self.count, facts[row].copy()
            if incident := self._incident_of(results, row, fact):
                opened += [row] * (self.count > count)
                if self._take(incident, results, row, fact):
                    worst_rows[incident] = row
        if len(self._strongest) > 2 * MOST_INCIDENTS:
            self._strongest = dict.fromkeys(self.incidents())
            self._by_id = {each.id: each for each in self._strongest}
        worst_rows = {each: row for each, row in worst_rows.items() if each in self._strongest}
        _copy_records(records, worst_rows | self._follow_labels(facts))
        return opened

    def _incident_of(self, results: Results, row: int, fact: Array) -> Finding | None:
        key, id = int(fact["key"]), results.marks[row].incident if row in results.marks else ""
        last = self._open.get(key)
        if id:
            last = last if last and last.id == id else self._by_id.get(id)
        elif last and (last.id or fact["age"] - last.last["age"] > _USUAL_COOLDOWN):
            last = None
        if not last and (id or results.alert[row]):
            last, self.count = Finding(fact, fact, fact, id), self.count + 1
            self._by_id[id] = last
        if last:
            self._open[key] = last
        return last

    def _take(self, incident: Finding, results: Results, row: int, fact: Array) -> bool:
        """Returns whether the row is now the incident's worst."""
        p, why = float(np.nan_to_num(results.p[row])), results.why.get(row, [])
        incident.anomalies, incident.last = incident.anomalies + 1, fact
        incident.is_labelled |= bool(fact["is_labelled"])
        if row in results.marks and results.marks[row].severity in SEVERITIES:
            incident.severity = SEVERITIES.index(results.marks[row].severity)
        elif why:
            surprise = -math.log(max(p, _SMALLEST_P))
            severity = severity_of(surprise, incident.anomalies, with_numbers(why[0]))
            incident.severity = max(incident.severity, severity)
        is_worst = (p, -fact["score"]) < (incident.p, -incident.worst["score"])
        # One that was let go may have no record yet.
        if is_worst := is_worst or (incident not in self._strongest and not incident.record):
            incident.worst, incident.p, incident.why = fact, p, why
        self._strongest[incident] = None
        return is_worst

    def _follow_labels(self, facts: Array) -> dict[Finding, int]:
        first_rows = {}
        for row in np.flatnonzero(facts["is_labelled"] & ~np.isnan(facts["score"])).tolist():
            fact = facts[row].copy()
            run = self._labelled.get(key := int(fact["key"]))
            if not run or fact["age"] > run.last["age"] + 1:
                run = self._labelled[key] = Finding(fact, fact, fact, is_labelled=True)
                self.miss_count += 1
                if len(self._misses) < MOST_MISSES:
                    self._misses.append(run)
                    first_rows[run] = row
            if fact["anomaly"] and not run.anomalies:
                self.miss_count -= 1
                self._misses = [each for each in self._misses if each is not run]
                first_rows.pop(run, None)
            run.last, run.anomalies = fact, run.anomalies + int(fact["anomaly"])
        return first_rows

    def incidents(self, most: int = MOST_INCIDENTS) -> list[Finding]:
        return heapq.nlargest(most, self._strongest, key=lambda each: each.strength)

    def misses(self, most: int) -> list[Finding]:
        return self._misses[:most]


def _copy_records(records: Records, rows: dict[Finding, int]) -> None:
    places = np.array(list(rows.values()), np.int64)
    names = records.fields if rows else ()
    columns = [records.verbatim(name).take(places).strings() for name in names]
    for at, finding in enumerate(rows):
        finding.record, room = [], _LONGEST_RECORD
        for name, cell in ((n, own[at]) for n, own in zip(names, columns, strict=True) if own[at]):
            room -= len(name) + len(cell)
            if room < 0:
                finding.record.append((name, f"{cell[:room]}\u2026 [the rest is cut]"))
                break
            finding.record.append((name, cell))
