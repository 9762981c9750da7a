from typing import Annotated, Any

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch, Column, by_name
from onad_cli.numerics.moments import moment_figures
from onad_cli.stages.baseline import compare, declare_normals
from onad_cli.stages.detector import Detection, Detector, DetectorOptions
from onad_cli.stages.stage import Mode, Rows

Memory = Annotated[
    int, doc("Past this many records, each new one takes over 1/memory of the weight.", ge=2)
]


class Gaussian(Detector):
    """An independent normal for each column; the score is the negative log of their joint density.

    The variance is divided by n. It works when each column has one level and anomalies leave
    it. It misses a broken relation between columns, and anything that hides in a trend or a
    daily cycle. Time and memory are linear in the columns.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        memory: Memory = 10_000

    explains = True
    separable = True

    def choose(self) -> list[Column]:
        """Its arrays are for people to read and edit, so they follow the order of the features."""
        return self.select(self.options.columns)

    def prepare(self) -> None:
        order = sorted(range(self.width), key=lambda at: by_name(self.taken[at]))
        self.memory = self.options.memory
        declare_normals(self, np.array(order), self.memory)

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        out, log_scale = compare(self.model, rows)
        return Detection(batch, out.score + log_scale, out.score, out)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        return self.by_column(**moment_figures(self.model, slot))
