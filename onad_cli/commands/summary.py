"""The closing summary of a run."""

import heapq

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.core.errors import Notify, listing
from onad_cli.core.keys import key_fields
from onad_cli.core.names import matching
from onad_cli.fields.roles import key_parts
from onad_cli.fields.values import JOINER
from onad_cli.formats.writer import why_shown
from onad_cli.report.tables import console, table
from onad_cli.run.events import Consumer, Scored
from onad_cli.state.counters import Counters
from onad_cli.state.model import Model

_MOST_INCIDENTS = 5


def _fields_in_words(model: Model) -> str:
    settings, buckets = model.config.input, model.config.buckets
    roles = {"time": [settings.time] if settings.time else [], "key": settings.group_by}
    used = (
        *(settings.time or "").split(JOINER),
        *settings.group_by,
        *(m.field for m in buckets.measure),
    )
    roles["left out"] = [n for n in model.other_fields if not any(matching(p, [n]) for p in used)]
    parts = (f"; {role}: {listing(names, 8)}" for role, names in roles.items() if names)
    return f"watching {listing(settings.features, 8)}{''.join(parts)}"


class Summary(Consumer):
    def __init__(self, model: Model, is_shown: bool, notify: Notify) -> None:
        self._notify, self._is_new = notify, is_shown and not model.pipeline
        self._model, self._before, self._is_shown = model, replace(model.counters), is_shown
        self._incidents: list[tuple[float, float, str, str]] = []
        self.has_scores = False

    @property
    def counts(self) -> Counters:
        """Those of this run."""
        return self._model.counters - self._before

    def take(self, scored: Scored) -> None:
        if self._is_new and self._model.pipeline:
            self._is_new = False
            self._notify(_fields_in_words(self._model))
        self.has_scores = self.has_scores or not np.isnan(scored.results.score).all()
        if self._is_shown and scored.results.why:
            self._note(scored, self._model.config.input)

    def _note(self, scored: Scored, settings: Input) -> None:
        records, results = scored
        alerts = np.flatnonzero(results.alert)
        for row in alerts[np.argsort(results.p[alerts])[:_MOST_INCIDENTS]].tolist():
            names = [name for name in (settings.time, *settings.group_by) if name]
            parts = [part[row] for part in key_parts(records, names)]
            place = " ".join(key_fields(names, parts).values()).strip()
            rank = -float(np.nan_to_num(results.p[row])), float(results.score[row])
            where = place or f"line {records.lines[row]}"
            self._incidents.append((*rank, where, why_shown(results.why[row])))
        self._incidents = heapq.nlargest(_MOST_INCIDENTS, self._incidents)

    def print(self, seconds: float) -> None:
        counts = self.counts.by_name()
        names = [
            "records",
            "anomalies",
            "alerts",
            *(n for n in ("bad_records", "drifts") if counts[n]),
        ]
        totals = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in names)
        screen = console(stderr=True)
        speed = f"{seconds:.1f} s ({counts['records'] / seconds:,.0f} records/s)"
        screen.print(f"{totals} in {speed}", style="bold")
        if self._incidents:
            rows = [(where, -p, why) for p, _, where, why in self._incidents]
            screen.print(table(("top incidents", "p", "why"), rows))
