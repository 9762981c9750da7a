import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.moments import TOLERANCE, finite, floored, learn_moments, offset
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer
from onad_cli.state.keyed import amounts, floats

Tolerance = Annotated[float, doc("The smallest spread that is divided by.", gt=0, le=1e100)]


class Model(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    with_mean: bool
    with_std: bool
    tolerance: float


@helper
def _scale(m: Model, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        value, mean, count = rows.values[row, column], m.mean[slot, column], m.count[slot, column]
        spread = 1.0
        if m.with_std:
            unbiased = m.variance[slot, column] * count / (count - 1.0)
            spread = floored(math.sqrt(unbiased), mean, m.tolerance)
        if m.with_mean:
            value = offset(value, mean)
        out.values[row, column] = finite(value / spread) if count > 1 else math.nan
        out.notes[row, column] = spread


@helper
def _learn(m: Model, slot: int, rows: Rows, row: int) -> None:
    learn_moments(m, slot, rows.bounded, row, math.inf)


class StandardScaler(Transformer):
    """Subtract the mean and divide by the standard deviation (with n - 1) of all values so far.

    It never forgets, so the detector after it does all the adapting.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        with_mean: Annotated[bool, doc("Subtract the mean. Without it, zeros stay zeros.")] = True
        with_std: Annotated[bool, doc("Divide by the standard deviation.")] = True
        tolerance: Tolerance = TOLERANCE

    fenced = keeps_notes = invertible = True
    kernel = row_kernel(_scale, _learn)

    def prepare(self) -> None:
        self.declare(
            Model,
            count=amounts(self.width),
            mean=floats(self.width),
            variance=amounts(self.width),
            with_mean=self.options.with_mean,
            with_std=self.options.with_std,
            tolerance=self.options.tolerance,
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        count = self.model.count[slot]
        variance = self.model.variance[slot] * count / np.maximum(count - 1, 1)
        return self.by_column(
            count=count, mean=self.model.mean[slot], variance=variance, spread=np.sqrt(variance)
        )
