"""The templates that a report lists."""

from dataclasses import dataclass

import numpy as np

from onad_cli.core.results import Results
from onad_cli.core.templates import GRAVE, TEMPLATE, TEMPLATE_ID
from onad_cli.formats.records import Records
from onad_cli.steps.buckets.records import BucketRecords

_MOST_KEPT = 10_000


@dataclass
class Kind:
    text: str = ""
    count: int = 0
    is_new: bool = False
    """Whether its first sight was an anomaly."""


class Kinds:
    def __init__(self) -> None:
        self.by_id: dict[str, Kind] = {}

    def add(self, records: Records, results: Results) -> None:
        news = {
            row: str(reason["value"])
            for row, why in results.why.items()
            for reason in why
            if (reason.get("detail") or "").startswith("a new kind")
        }
        if isinstance(records, BucketRecords):
            for column, counts in records.kinds.items():
                text = column.partition("=")[2]
                self._note(text, text, int(np.nansum(counts)), text in news.values())
        elif ids := records.derived.get(TEMPLATE_ID):
            names, codes = ids.distinct()
            last, new = np.zeros(len(names), np.int64), {ids[row] for row in news}
            last[codes] = np.arange(len(codes))
            texts = records.derived[TEMPLATE].take(last).strings()
            for id, text, count in zip(names, texts, np.bincount(codes).tolist(), strict=True):
                self._note(id, text, count, id in new)

    def _note(self, id: str, text: str, count: int, is_new: bool) -> None:
        if id and (id in self.by_id or len(self.by_id) < _MOST_KEPT):
            kind = self.by_id.setdefault(id, Kind())
            kind.text, kind.count = text.removeprefix(GRAVE), kind.count + count
            kind.is_new |= is_new

    def ranked(self) -> list[Kind]:
        return sorted(self.by_id.values(), key=lambda each: (not each.is_new, -each.count))
