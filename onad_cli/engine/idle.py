"""The detector of a pipeline that only transforms."""

import numpy as np

from onad_cli.config.registry import DetectorChoice
from onad_cli.core.batch import Batch, Column
from onad_cli.stages.detector import Detection, Detector, DetectorOptions
from onad_cli.stages.stage import Mode


class Idle(Detector):
    name = "idle"
    fenced, explains = False, True
    knows_rare_values = True

    def choose(self) -> list[Column]:
        return []

    def detect(self, batch: Batch, mode: Mode) -> Detection:
        nothing = np.full(len(batch), np.nan)
        return Detection(batch, nothing, nothing, None)


IDLE = DetectorChoice(Idle, DetectorOptions())
