"""The detector of a pipeline that only transforms."""

import numpy as np

from onad_cli.batch import Batch, Column
from onad_cli.stages.detector import Detector, DetectorOptions, Verdict
from onad_cli.stages.registry import DetectorChoice
from onad_cli.stages.stage import Mode


class Idle(Detector):
    name = "idle"
    fenced, explains = False, True

    def choose(self) -> list[Column]:
        return []

    def judge(self, batch: Batch, mode: Mode) -> Verdict:
        nothing = np.full(len(batch), np.nan)
        return Verdict(batch, nothing, nothing, None)


IDLE = DetectorChoice(Idle, DetectorOptions())
