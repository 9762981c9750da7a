"""What a report knows of scored records. They wait on disk until it is drawn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.keys import key_fields
from onad_cli.core.limits import WARM_UP
from onad_cli.core.results import Results
from onad_cli.core.spool import Spool
from onad_cli.evaluation.metrics import Ranking
from onad_cli.fields.notation import read_numbers
from onad_cli.fields.roles import key_parts, keys_of, labels_of, times_of
from onad_cli.fields.spelling import in_any_case
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.counting import count_up
from onad_cli.report.findings import Finding, Findings
from onad_cli.report.kinds import Kinds
from onad_cli.report.rows import FACTS, PARTS, Choice, Rows, chosen, joined, position

_MOST_KEYS, _MOST_LATE = 100_000, 64
_ROWS_A_BLOCK, _PARTS_A_BLOCK = 2000, 200


@dataclass
class Key:
    name: str
    anomalies: int = 0
    incidents: int = 0


class ReportData:
    """The features of `settings` are the numbers to draw."""

    def __init__(self, settings: Input) -> None:
        self.settings, self.findings, self.kinds = settings, Findings(), Kinds()
        self.keys: list[Key] = []
        self.ages = np.zeros(_MOST_KEYS + 1, np.int64)
        self.records = self.scored = self.timeless = self.muted = self.kept = 0
        self.names = dict.fromkeys(settings.features)
        self.notes: list[str] = []
        self._key_numbers: dict[int, int] = {}
        self._blame: Counter[str] = Counter()
        self._spool, self._recent = Spool(), list[Rows]()
        self._last_time = np.nan
        self._anomalous, self._normal = [np.zeros(0)], Spool()
        """The scores of labelled records, the normal ones in sorted runs."""
        self._flagged = np.zeros(2, np.int64)
        """How many normal ones, and how many of the others."""

    def add(self, records: Records, results: Results) -> None:
        if (muted := results.muted) is not None:
            why = {row: own for row, own in results.why.items() if not muted[row]}
            results = replace(results, anomaly=results.anomaly & ~muted, why=why)
            self.muted += int(muted.sum())
        facts, is_scored = np.zeros(len(records), FACTS), ~np.isnan(results.score)
        facts["key"] = keys = self._keys(records)
        facts["age"] = count_up(self.ages, keys, np.ones(len(keys), np.bool_))
        facts["number"] = self.records + 1 + np.arange(len(keys))
        facts["time"] = self._times(records)
        facts["score"], facts["anomaly"] = results.score, results.anomaly
        self.records, self.scored = self.records + len(keys), self.scored + int(is_scored.sum())
        if self.settings.label:
            labels = labels_of(records, self.settings)[0]
            facts["is_labelled"], facts["is_normal"] = labels == 1, labels == 0
            self._anomalous.append(results.score[is_scored & (labels == 1)])
            self._normal.append(np.sort(results.score[is_scored & (labels == 0)]))
            self._flagged += [(results.anomaly & (labels == each)).sum() for each in (0, 1)]
        for row, reasons in results.why.items():
            self.keys[keys[row]].anomalies += 1
            self._blame.update(each["field"] for each in reasons[:1])
        for row in self.findings.add(records, results, facts):
            self.keys[keys[row]].incidents += 1
        self.kinds.add(records, results)
        self._keep(Rows(facts, *self._cells(records, results)))

    def _keys(self, records: Records) -> Ints:
        group_by = self.settings.group_by
        hashes, firsts, codes = np.unique(keys_of(records, group_by), True, True)
        texts, numbers = key_parts(records, group_by), []
        for key, first in zip(hashes.tolist(), firsts.tolist(), strict=True):
            is_known = key in self._key_numbers or len(self.keys) < _MOST_KEYS
            numbers.append(self._key_numbers.setdefault(key if is_known else 0, len(self.keys)))
            if numbers[-1] == len(self.keys):
                name = ", ".join(key_fields(group_by, [text[first] for text in texts]).values())
                self.keys.append(Key(name if is_known else "(others)"))
        return np.array(numbers)[codes]

    def _times(self, records: Records) -> Floats:
        """A record with none has that of the one before."""
        times = np.append(self._last_time, times_of(records, self.settings)[0])
        self.timeless += int(np.isnan(times[1:]).sum())
        times = times[np.maximum.accumulate(np.arange(len(times)) * ~np.isnan(times))]
        self._last_time = times[-1]
        return times[1:]

    def _cells(self, records: Records, results: Results) -> tuple[tuple[str, ...], Floats]:
        late = results.late_bands
        late_names, codes = late.fields.distinct() if late else ([], np.zeros(0, np.int64))
        present, features = set(records.fields), self.settings.features
        blamed = (why[0]["field"] for why in results.why.values() if why)
        others = dict.fromkeys([*blamed, *results.band_fields, *late_names])
        extra = (name for name in others if name in present and name not in features)
        names = (*features, *islice(extra, _MOST_LATE))
        self.names |= dict.fromkeys(names)
        cells = np.empty((len(records), len(names), len(PARTS)))
        records = in_any_case(records, names)
        cells[..., 0] = read_numbers(records, list(names), self.settings, are_numeric=True)[0]
        cells[..., 1:] = results.band_of(names, np.arange(len(records)))
        if late:
            columns = np.array([names.index(n) if n in names else -1 for n in late_names])[codes]
            cells[late.rows[columns >= 0], columns[columns >= 0], 1:] = late.band[columns >= 0]
        return names, cells

    def _keep(self, rows: Rows) -> None:
        """A live pipe's single records go to disk together."""
        self._recent.append(rows)
        self.kept += len(rows.facts)
        if len(rows.facts) >= _ROWS_A_BLOCK or len(self._recent) >= _PARTS_A_BLOCK:
            self._spool.append(joined(self._recent) if len(self._recent) > 1 else rows)
            self._recent = []

    def blocks(self) -> Iterator[Rows]:
        yield from self._spool
        yield from self._recent

    def summarise(self, choice: Choice, recent: int) -> None:
        """Keep only what is chosen of all but the `recent` records."""
        first, spool = self.records - recent, Spool()
        old = (each.take(each.facts["number"] <= first) for each in self.blocks())
        spool.append(summary := chosen(old, choice))
        for block in self.blocks():
            if block.facts["number"].max(initial=0) > first:
                spool.append(block.take(block.facts["number"] > first))
        self._spool.close()
        self._spool, self._recent, self.kept = spool, [], len(summary.facts) + recent

    @property
    def has_times(self) -> bool:
        return self.timeless < self.records

    @property
    def seems_grouped(self) -> bool:
        """Whether more records went unscored than these keys' warm-ups explain."""
        return self.records - self.scored >= 2 * WARM_UP * max(len(self.keys), 1)

    def ranked_keys(self) -> list[int]:
        keys = self.keys
        return sorted(range(len(keys)), key=lambda at: (-keys[at].anomalies, keys[at].name))

    def choice(
        self, keys: Sequence[int], findings: Sequence[Finding], series: int, cells: int
    ) -> Choice:
        """For these keys, the fields most often blamed and their own findings', in few `cells`."""
        place = np.full(len(self.keys), -1)
        place[list(keys)] = np.arange(len(keys))
        blamed = [(place[each.worst["key"]], each.why[0]["field"]) for each in findings if each.why]
        common = set(sorted(self.names, key=lambda name: -self._blame[name])[:series])
        wanted = common | {name for _, name in blamed}
        names = tuple(name for name in self.names if name in wanted)
        is_drawn = np.tile(np.array([name in common for name in names], np.bool_), (len(keys), 1))
        for at, name in blamed:
            is_drawn[at] |= np.array([each == name for each in names], np.bool_)
        widths, counts = is_drawn.sum(axis=1), self.ages[list(keys)]
        room = cells / max(len(keys), 1) / (len(PARTS) * (widths + 1))
        stretches = np.maximum(room // (2 * widths + 2), 1)
        stretch = np.where(counts <= room, 1, np.ceil(counts / stretches)).astype(np.int64)
        notable = np.array(
            [f for each in findings for f in (each.first, each.worst, each.last)], FACTS
        )
        return Choice(
            names, place, is_drawn, stretch, np.sort(position(notable["key"], notable["age"]))
        )

    def precision_recall(self) -> dict[str, Any] | None:
        ranking = Ranking(np.sort(np.concatenate(self._anomalous)), self._normal)
        if not (len(ranking.anomalies) and any(map(len, ranking.normals))):
            return None
        counts, (false, caught) = ranking.steps()[1], self._flagged.tolist()
        step = len(counts.caught) // 1000 + 1
        return {
            "recall": counts.recall[::-step].round(4).tolist(),
            "precision": counts.precision[::-step].round(4).tolist(),
            "average_precision": ranking.average_precision,
            "threshold": [caught / len(ranking.anomalies), caught / max(caught + false, 1)],
        }
