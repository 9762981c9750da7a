import math
from typing import Annotated, Any, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.moments import (
    TOLERANCE,
    finite,
    floored,
    learn_moments,
    moment_arrays,
    moment_figures,
    offset,
    unbiased,
)
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer

Tolerance = Annotated[float, doc("The smallest spread that is divided by.", ge=1e-100, le=1e100)]


class MomentOptions(LearnerOptions, frozen=True, kw_only=True):
    with_mean: Annotated[bool, doc("Subtract the mean. Without it, zeros stay zeros.")] = True
    with_std: Annotated[bool, doc("Divide by the standard deviation.")] = True
    tolerance: Tolerance = TOLERANCE


class Model(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    with_mean: bool
    with_std: bool
    tolerance: float
    memory: float


@helper
def _scale(m: Model, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        value, mean, spread = rows.values[row, column], m.mean[slot, column], 1.0
        if m.with_std:
            is_weighted = m.memory < math.inf
            variance = m.variance[slot, column] if is_weighted else unbiased(m, slot, column)
            spread = floored(math.sqrt(variance), mean, m.tolerance)
        if m.with_mean:
            value = offset(value, mean)
        out.values[row, column] = finite(value / spread) if m.count[slot, column] > 1 else math.nan
        out.notes[row, column] = spread


@helper
def _learn(m: Model, slot: int, rows: Rows, row: int) -> None:
    learn_moments(m, slot, rows.bounded, row, m.memory)


class StandardScaler(Transformer):
    """Subtract the mean and divide by the standard deviation (with n - 1) of all values so far.

    It never forgets, so the detector after it does all the adapting.
    """

    Options = MomentOptions
    fenced = keeps_notes = invertible = True
    kernel = row_kernel(_scale, _learn)

    def prepare(self) -> None:
        self.declare(
            Model,
            **moment_arrays(self.width),
            with_mean=self.options.with_mean,
            with_std=self.options.with_std,
            tolerance=self.options.tolerance,
            memory=self.memory,
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        return self.by_column(**moment_figures(self.model, slot, self.memory == math.inf))
