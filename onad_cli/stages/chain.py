"""Transformers in a row, a detector, and the calibration of its scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from onad_cli.config.registry import DetectorChoice, TransformerChoice
from onad_cli.core.batch import Batch, Column
from onad_cli.numerics.arrays import Floats, Ints, Selection
from onad_cli.numerics.keyed import Keyed
from onad_cli.stages.calibration import Calibration, Scores
from onad_cli.stages.detector import Attribution, Band, Detection, Detector, learnable
from onad_cli.stages.repeats import Repeats
from onad_cli.stages.stage import Context, Mode, TrainingSet
from onad_cli.stages.transformer import Transformer


@dataclass(slots=True)
class Calibrated:
    detection: Detection
    p: Floats


@dataclass(slots=True)
class Surprised:
    detection: Detection
    surprise: Floats
    """-log p, which does not underflow."""


class Chain(Keyed):
    """A whole pipeline's stages, or one member of an ensemble."""

    def __init__(
        self,
        transformers: Sequence[TransformerChoice],
        detector: DetectorChoice,
        columns: Sequence[Column],
        context: Context,
    ) -> None:
        super().__init__()
        self.transformers = build_transformers(transformers, columns, context)
        for position, stage in enumerate(self.transformers, 1):
            self.adopt(f"{position}.{stage.name}", stage)
        self.columns = self.transformers[-1].outputs if transformers else list(columns)
        self.detector_choice = detector = detector.stage.resolve(detector, self.columns, context)
        self.detector = cast(Detector, detector.stage(detector.options, self.columns, context))
        self.adopt(detector.name, self.detector)
        self.calibration = self.adopt("calibration", Calibration(self.detector.calibrated_share))
        width = 0 if self.detector.knows_rare_values else self.detector.width
        self._repeats = self.adopt("repeats", Repeats(width))

    @property
    def is_traceable(self) -> bool:
        """Whether `explain` always has an expected value for a field that it blames."""
        return self.detector.is_traceable and all(
            stage.invertible or not stage.made for stage in self.transformers
        )

    def advice(self) -> list[str]:
        """A transformer that forgets as fast as the detector hides from it what it should find."""
        return [
            f"{stage.name} forgets after about {stage.memory:,.0f} records, no later than "
            f"{self.detector.name} ({self.detector.memory:,.0f}), and may hide slow anomalies"
            for stage in self.transformers
            if stage.memory <= self.detector.memory < math.inf
        ]

    def transform(self, batch: Batch, mode: Mode) -> Batch:
        for stage in self.transformers:
            batch = stage.transform(batch, mode)
        return batch

    def detect(self, batch: Batch, mode: Mode) -> Calibrated:
        detection, scores = self._detect(batch, mode)
        return Calibrated(detection, self.calibration.probabilities(scores))

    def surprise(self, batch: Batch, mode: Mode) -> Surprised:
        detection, scores = self._detect(batch, mode)
        return Surprised(detection, self.calibration.surprises(scores))

    def _detect(self, batch: Batch, mode: Mode) -> tuple[Detection, Scores]:
        detector = self.detector
        detection = detector.detect(self.transform(batch, mode), mode)
        learn, nothing = learnable(detection.batch, mode), np.empty(0)
        if detector.knows_rare_values:
            is_plain = np.zeros(0, np.bool_)
        else:
            values, blame = detector.numbers(detection.batch), detection.detail.blame
            is_plain = self._repeats.blips(batch.slot, values, blame, learn)
        least, most = (
            nothing if bound is None else bound
            for bound in (detection.least_surprise, detection.most_surprise)
        )
        learn = learn if mode.settled is None else learn & mode.settled
        return detection, Scores(batch.slot, detection.evidence, learn, is_plain, least, most)

    def train(self, training: TrainingSet) -> None:
        """Fit each transformer on the final output of those before it."""
        for stage in self.transformers:
            training = stage.train(training)
        self._training = training
        self.detector.train(training)

    def finish(self, training: TrainingSet) -> None:
        self.detector.finish(self._training)
        del self._training
        self.calibration.settle(training.slots)

    def believe_counters(self, slots: Ints) -> None:
        if not self.transformers:
            self.detector.believe_counters(slots)

    def inherit_calibration(self, old: "Chain", keys: int, scores_are_same: bool) -> None:
        self.calibration.copy_from(old.calibration)
        if scores_are_same:
            self._repeats.copy_from(old._repeats)
        else:
            self.calibration.loosen(keys)

    def explain(self, detection: Detection, rows: Ints, oddness: Floats) -> Attribution:
        """The detector's attribution, with expected values taken back to this chain's input."""
        blame, expected = self.detector.explain(detection, rows, oddness)
        return Attribution(blame, self._traced(expected, detection.batch, rows))

    def band(self, detection: Detection) -> Band:
        """The detector's, taken back to this chain's input."""
        own = self.detector.band(detection)
        expected, one, other = (self._traced(each, detection.batch, slice(None)) for each in own)
        return Band(expected, np.minimum(one, other), np.maximum(one, other))

    def _traced(self, values: Floats, batch: Batch, rows: Selection) -> Floats:
        for stage in reversed(self.transformers):
            values = stage.trace_back(values, batch, rows)
            batch = cast(Batch, batch.parent)
        return values


def build_transformers(
    choices: Sequence[TransformerChoice], columns: Sequence[Column], context: Context
) -> list[Transformer]:
    stages = []
    for choice in choices:
        stages.append(cast(Transformer, choice.stage(choice.options, columns, context)))
        columns = stages[-1].outputs
    return stages
