"""`--peers`: verdicts from a comparison with the other keys, which needs no past."""

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.results import Results
from onad_cli.engine.judge import Judge, Verdicts
from onad_cli.numerics.arrays import Ints
from onad_cli.stages.calibration import SMALLEST_P
from onad_cli.stages.detector import shares
from onad_cli.stages.stage import Mode


class PeerJudge(Judge):
    def examine(self, mode: Mode, results: Results, batch: Batch, rows: Ints) -> Verdicts:
        assert batch.peers
        expected, distance, surprise = batch.peers
        score, tests = np.fmax.reduce(distance, axis=1), (~np.isnan(surprise)).sum(axis=1)
        p = np.clip(np.exp(-np.fmax.reduce(surprise, axis=1)) * tests, SMALLEST_P, 1.0)
        flagged = np.flatnonzero(anomaly := self.is_over_threshold(score, p))
        if results.band is not None:
            results.band[rows, :, 0] = expected
        blame = shares(np.clip(np.nan_to_num(surprise[flagged]), 0.0, 1e100) ** 2 + 1e-9)
        reasons = self._explainer.worded(batch.take(flagged), blame, expected[flagged], {})
        for reason in (each for own in reasons for each in own):
            reason["detail"] = "as its peers have"
        return Verdicts(score, p, anomaly, reasons)
