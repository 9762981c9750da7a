"""Transformers in a row, a detector, and the calibration of its scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from onad_cli.batch import Batch, Column
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.keyed import Keyed
from onad_cli.stages.calibration import Calibration
from onad_cli.stages.detector import Account, Detector, Verdict, learnable
from onad_cli.stages.registry import DetectorChoice, TransformerChoice
from onad_cli.stages.stage import Context, Lesson, Mode
from onad_cli.stages.transformer import Transformer


@dataclass(slots=True)
class Judged:
    verdict: Verdict
    p: Floats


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
        detector = detector.stage.resolve(detector, self.columns, context)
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

    def judge(self, batch: Batch, mode: Mode, surprise: bool = False) -> Judged:
        """With `surprise`, the result has -log p in place of p."""
        verdict = self.detector.judge(self.transform(batch, mode), mode)
        learn = learnable(verdict.batch, mode)
        if mode.settled is not None:
            learn = learn & mode.settled
        return Judged(
            verdict,
            self.calibration.probabilities(
                batch.slot, verdict.evidence, learn, verdict.least_surprise, surprise
            ),
        )

    def train(self, lesson: Lesson) -> None:
        """Fit each transformer on the final output of those before it."""
        for stage in self.transformers:
            lesson = stage.train(lesson)
        self._lesson = lesson
        self.detector.train(lesson)

    def finish(self, lesson: Lesson) -> None:
        self.detector.finish(self._lesson)
        del self._lesson
        self.calibration.settle(lesson.slots)

    def explain(self, judged: Judged, rows: Ints, oddness: Floats) -> Account:
        """The detector's account, with expected values taken back to this chain's input."""
        blame, expected = self.detector.explain(judged.verdict, rows, oddness)
        batch = judged.verdict.batch
        for stage in reversed(self.transformers):
            expected = stage.trace_back(expected, batch, rows)
            batch = cast(Batch, batch.parent)
        return Account(blame, expected)


def build_transformers(
    choices: Sequence[TransformerChoice], columns: Sequence[Column], context: Context
) -> list[Transformer]:
    stages = []
    for choice in choices:
        stages.append(cast(Transformer, choice.stage(choice.options, columns, context)))
        columns = stages[-1].outputs
    return stages
