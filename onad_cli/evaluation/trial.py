"""One config's run over labelled records, and its figures."""

import time
from typing import Any

import numpy as np

from onad_cli.core.errors import Notify
from onad_cli.evaluation.labels import Truth
from onad_cli.evaluation.metrics import Confusion, Ranking, incident_figures
from onad_cli.fields.roles import keys_of
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.jit import Kernel
from onad_cli.run.events import Collector, Event
from onad_cli.run.loop import Loop
from onad_cli.state.model import Model


class Trial:
    def __init__(self, name: str, model: Model, windows: str | None, frozen: bool, notify: Notify):
        self._name, self._model = name, model
        self.truth = Truth(model.config, windows)
        self._scored = Collector()
        self._loop = Loop(model, notify, [self._scored], frozen=frozen)
        self._parts: list[tuple[Array, ...]] = []
        self._seconds = 0.0

    def feed(self, event: Event) -> None:
        started = time.perf_counter() - Kernel.first_call_seconds
        self._loop.feed(event)
        self._seconds += time.perf_counter() - Kernel.first_call_seconds - started
        for records, results in self._scored.drain():
            if len(records):
                times = self.truth.times(records)
                keys = keys_of(records, self._model.config.input.group_by)
                decisions = (results.score, results.anomaly, results.alert)
                self._parts.append((self.truth.labels(records), *decisions, keys, times))

    def figures(self) -> dict[str, Any] | None:
        """Over the labelled records that were scored; None if there were no records at all."""
        if not self._parts:
            return None
        columns = [np.concatenate(column) for column in zip(*self._parts, strict=True)]
        usable = ~(np.isnan(columns[0]) | np.isnan(columns[1]))
        label, score, anomaly, alert, keys, times = (column[usable] for column in columns)
        self.truth.check_classes(label)
        truth = label == 1
        ranking = Ranking.of(score, truth)
        return {
            "config": self._name,
            "roc_auc": ranking.roc_auc,
            "average_precision": ranking.average_precision,
            **Confusion.of(truth, anomaly).figures(),
            **incident_figures(truth, anomaly, alert, keys, times),
            "records": len(usable),
            "skipped": len(usable) - len(label),
            "records_per_second": round(len(usable) / max(self._seconds, 1e-6)),
        }
