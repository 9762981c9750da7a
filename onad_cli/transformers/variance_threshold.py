import math
from typing import Annotated, Any, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.moments import learn_moments, moment_arrays, moment_figures, unbiased
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer


class VarianceThresholdState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    threshold: float


@helper
def _mask(m: VarianceThresholdState, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        is_kept = unbiased(m, slot, column) > m.threshold
        out.values[row, column] = rows.values[row, column] if is_kept else math.nan
        out.notes[row, column] = is_kept


@helper
def _learn(m: VarianceThresholdState, slot: int, rows: Rows, row: int) -> None:
    learn_moments(m, slot, rows.bounded, row, math.inf)


class VarianceThreshold(Transformer):
    """Drop the columns whose variance (with n - 1) is at or below `threshold`.

    On a stream this is decided anew for each record, from all values before it. A dropped
    column is missing to later stages, so it has no effect on the score.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        threshold: Annotated[float, doc("The variance to exceed.", ge=0)] = 0.0

    fenced = keeps_notes = invertible = varying_names = True
    kernel = row_kernel(_mask, _learn)

    def prepare(self) -> None:
        self.declare(
            VarianceThresholdState, **moment_arrays(self.width), threshold=self.options.threshold
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        figures = moment_figures(self.model, slot, with_n_minus_1=True)
        return self.by_column(**figures, kept=figures["variance"] > self.options.threshold)
