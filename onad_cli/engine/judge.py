"""Scoring the rows of keys that are past their warm-up: score, p, verdict and reasons."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onad_cli.alerting.bucket_news import with_news
from onad_cli.alerting.explanation import Explainer
from onad_cli.alerting.relevance import Acceptance, Relevance
from onad_cli.alerting.rising_shares import Rise, RisingShares
from onad_cli.config.settings import Config
from onad_cli.core.batch import Batch
from onad_cli.core.incident import Reason
from onad_cli.core.results import Results
from onad_cli.engine.keys import Keys
from onad_cli.engine.meters import matters, name_means
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.counting import count_up
from onad_cli.stages.chain import Chain
from onad_cli.stages.detector import learnable
from onad_cli.stages.stage import Mode, TrainingSet

if TYPE_CHECKING:
    from onad_cli.alerting.drift import DriftWatch


class Verdicts(NamedTuple):
    score: Floats
    p: Floats
    anomaly: Flags
    reasons: list[list[Reason]]
    """For each anomaly."""


class Judge:
    def __init__(
        self,
        chain: Chain,
        explainer: Explainer,
        keys: Keys,
        drift: "DriftWatch | None",
        shares: RisingShares | None,
    ) -> None:
        self._chain, self._explainer, self._keys, self._drift = chain, explainer, keys, drift
        self._shares = shares

    def configure(self, config: Config, accepted: Sequence[Acceptance]) -> None:
        self._config, self._threshold = config, config.threshold
        self._relevance = Relevance(config.threshold, config.input.features, accepted)

    def train(self, training: TrainingSet, unsettled: Ints) -> None:
        """The detector scores each row before it learns it, and those scores calibrate it."""
        self._chain.train(training)
        self._chain.rewind(training.slots)
        seen = np.zeros_like(unsettled)
        for batch in training.batches():
            settled = count_up(seen, batch.slot, batch.learn) >= unsettled[batch.slot]
            mode = replace(training.mode, settled=settled)
            calibrated = self._chain.detect(batch, mode)
            self._rises(batch, mode)
            nothing = np.zeros(len(batch), np.bool_)
            recent = self._explainer.compare(batch, learn := learnable(batch, mode), mode)
            self._explainer.reasons(batch, calibrated.detection, recent, nothing, learn)
        self._chain.finish(training)

    def score(self, mode: Mode, results: Results, batch: Batch, rows: Ints) -> None:
        score, p, anomaly, reasons = self.examine(mode, results, batch, rows)
        if batch.buckets is not None and self._config.buckets.every:
            reasons = with_news(batch, self._config, self._rises(batch, mode), p, anomaly, reasons)
            score = np.where(anomaly & np.isnan(score), -np.log(p), score)
        if reasons:
            flagged = np.flatnonzero(anomaly)
            anomaly[flagged] = relevant = self._relevant(batch.take(flagged), p[flagged], reasons)
            results.why.update(
                compress(zip(rows[flagged].tolist(), reasons, strict=True), relevant)
            )
        places = slice(None) if len(rows) == len(results.score) else rows
        results.score[places], results.p[places], results.anomaly[places] = score, p, anomaly
        if self._drift:
            results.drift[rows] = self._drift.changes(batch, p)

    def _rises(self, batch: Batch, mode: Mode) -> list[Rise]:
        if not self._shares or batch.buckets is None:
            return []
        return self._shares.follow(batch, learnable(batch, mode), self._threshold.rate)

    def is_over_threshold(self, score: Floats, p: Floats) -> Flags:
        cut = self._threshold.cut
        return p < self._threshold.rate if cut is None else score > cut

    def examine(self, mode: Mode, results: Results, batch: Batch, rows: Ints) -> Verdicts:
        """It adds any band and features to the results."""
        calibrated = self._chain.detect(batch, mode)
        detection, p = calibrated.detection, calibrated.p
        anomaly = self.is_over_threshold(detection.score, p)
        if detection.is_news is not None:
            anomaly |= detection.is_news
        recent = self._explainer.compare(batch, learn := learnable(batch, mode), mode)
        reasons = self._explainer.reasons(batch, detection, recent, anomaly, learn)
        if results.band is not None:
            results.band[rows] = self._explainer.band(
                batch, detection, recent, ~anomaly, self._threshold.rate
            )
        if mode.naming:
            results.features.append((rows, detection.batch))
        return Verdicts(detection.score, p, anomaly, reasons)

    def _relevant(self, flagged: Batch, p: Floats, reasons: list[list[Reason]]) -> list[bool]:
        if not self._relevance.is_active and flagged.meters is None:
            return [True] * len(reasons)
        keys = list(map(tuple, self._keys.names[flagged.slot].tolist()))
        relevant = list(map(self._relevance.counts, keys, (-np.log(p)).tolist(), reasons))
        if flagged.meters is None:
            return relevant
        name_means(flagged.meters, reasons)
        found = map(matters, map("".join, keys), flagged.meters["kind"].tolist(), reasons)
        return list(map(operator.and_, relevant, found))
