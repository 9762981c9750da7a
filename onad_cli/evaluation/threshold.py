"""The scores that a threshold is chosen on, and the result of the search."""

import math
from typing import Any

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.errors import Notify, UsageError
from onad_cli.evaluation.labels import Truth
from onad_cli.evaluation.metrics import Confusion, Ranking
from onad_cli.evaluation.search import Objective, best_cut, cross_validated
from onad_cli.fields.decoder import Decoded
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Floats
from onad_cli.run.events import Block, Consumer, Event, Scored
from onad_cli.run.loop import Loop
from onad_cli.state.model import Model
from onad_cli.steps.buckets.samples import Samples


class LabelledScores(Consumer):
    """The records' own scores if the first has one; else those of the frozen model."""

    def __init__(self, model: Model, field: str, truth: Truth | None, notify: Notify) -> None:
        self._field, self._truth = field, truth
        self._loop = Loop(model, notify, [self], frozen=True) if model.pipeline else None
        self._is_scored: bool | None = None
        self._scores, self._labels = [np.zeros(0)], [np.zeros(0)]

    def prepare(self, records: Records) -> Decoded | Samples | None:
        if self._is_scored is None:
            return None
        if self._is_scored:
            return Decoded(Batch.of(records.numbers([self._field])[0]))
        return self._loop.prepare(records) if self._loop else None

    def feed(self, event: Event) -> None:
        if isinstance(event, Block) and len(event.records) and self._is_scored is None:
            self._is_scored = self._field in event.records.fields
            if not (self._is_scored or self._loop):
                way = "give a trained --state, or scored records"
                raise UsageError(f"the records have no {self._field}: {way}")
        if self._loop and not self._is_scored:
            self._loop.feed(event)
        elif isinstance(event, Block):
            decoded = event.decoded or self.prepare(event.records)
            if isinstance(decoded, Decoded):
                self._add(event.records, decoded.batch.values[:, 0])

    def take(self, scored: Scored) -> None:
        self._add(scored.records, scored.results.score)

    def _add(self, records: Records, scores: Floats) -> None:
        if len(records):
            self._scores.append(scores)
            self._labels.append(self._truth.labels(records) if self._truth else scores[:0])

    def drain(self) -> tuple[Floats, Floats]:
        """All scores, and all labels. With no truth, each label is 0."""
        scores, labels, self._scores, self._labels = self._scores, self._labels, [], []
        score = np.concatenate(scores)
        return score, np.concatenate(labels) if self._truth else np.zeros(len(score))


def search_result(blocks: list[Ranking], ranking: Ranking, objective: Objective) -> dict[str, Any]:
    cut = best_cut(ranking, objective)
    best, everything = ranking.above(cut), ranking.above(-math.inf)

    def figures(counts: Confusion) -> dict[str, Any]:
        return {"value": float(objective.value(counts))} | counts.figures()

    warning = None
    if not best.caught:
        warning = "No threshold helps: the best is to flag nothing."
    elif objective.merit(best) <= objective.merit(everything):
        warning = "The best threshold is no better than flagging everything."
    unseen = cross_validated(blocks, objective)
    if not warning and objective.merit(unseen) <= objective.merit(everything) > -math.inf:
        warning = "On records it was not chosen on, it is no better than flagging everything."
    return {
        "objective": objective.name,
        "threshold": cut,
        **figures(best),
        "cross_validated": figures(unseen),
        "flag_everything": figures(everything),
        "warning": warning,
    }
