"""Transformers in a row, a detector, and the calibration of its scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from onad_cli.config.registry import DetectorChoice, TransformerChoice
from onad_cli.core.batch import Batch, Column
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.keyed import Keyed
from onad_cli.stages.calibration import Calibration
from onad_cli.stages.detector import Attribution, Detection, Detector, learnable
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
        detection, learn = self._detect(batch, mode)
        scores = (batch.slot, detection.evidence, learn, detection.least_surprise)
        return Calibrated(detection, self.calibration.probabilities(*scores))

    def surprise(self, batch: Batch, mode: Mode) -> Surprised:
        detection, learn = self._detect(batch, mode)
        scores = (batch.slot, detection.evidence, learn, detection.least_surprise)
        return Surprised(detection, self.calibration.surprises(*scores))

    def _detect(self, batch: Batch, mode: Mode) -> tuple[Detection, Flags]:
        """And the rows whose scores the calibration is to learn."""
        detection = self.detector.detect(self.transform(batch, mode), mode)
        learn = learnable(detection.batch, mode)
        return detection, learn if mode.settled is None else learn & mode.settled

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

    def explain(self, detection: Detection, rows: Ints, oddness: Floats) -> Attribution:
        """The detector's attribution, with expected values taken back to this chain's input."""
        blame, expected = self.detector.explain(detection, rows, oddness)
        batch = detection.batch
        for stage in reversed(self.transformers):
            expected = stage.trace_back(expected, batch, rows)
            batch = cast(Batch, batch.parent)
        return Attribution(blame, expected)


def build_transformers(
    choices: Sequence[TransformerChoice], columns: Sequence[Column], context: Context
) -> list[Transformer]:
    stages = []
    for choice in choices:
        stages.append(cast(Transformer, choice.stage(choice.options, columns, context)))
        columns = stages[-1].outputs
    return stages
