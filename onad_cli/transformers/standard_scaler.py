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
)
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer

Tolerance = Annotated[float, doc("The smallest spread that is divided by.", ge=1e-100, le=1e100)]


class MomentOptions(LearnerOptions, frozen=True, kw_only=True):
    with_mean: Annotated[bool, doc("Subtract the mean. Without it, zeros stay zeros.")] = True
    with_std: Annotated[bool, doc("Divide by the standard deviation.")] = True
    tolerance: Tolerance = TOLERANCE


class StandardScalerState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    with_mean: bool
    with_std: bool
    tolerance: float
    memory: float


@helper
def _scale(m: StandardScalerState, slot: int, rows: Rows, row: int, out: Out) -> None:
    values = rows.values[row]
    counts = m.count[slot]
    means = m.mean[slot]
    variances = m.variance[slot]
    scaled, spreads, less = out.values[row], out.notes[row], 1.0 * (m.memory == math.inf)
    for column in range(len(values)):
        value, mean, count = values[column], means[column], counts[column]
        spread = floored(math.sqrt(variances[column] * count / (count - less)), mean, m.tolerance)
        spread = spreads[column] = spread if m.with_std else 1.0
        value = finite((offset(value, mean) if m.with_mean else value) / spread)
        scaled[column] = value if count > 1 else math.nan


@helper
def _learn(m: StandardScalerState, slot: int, rows: Rows, row: int) -> None:
    learn_moments(m, slot, rows.bounded, row, m.memory)


class StandardScaler(Transformer):
    """Subtract the mean and divide by the standard deviation (with n - 1) of all values so far.

    It never forgets, so the detector after it does all the adapting.
    """

    Options = MomentOptions
    fenced = keeps_notes = invertible = True
    kernel = row_kernel(_scale, _learn)
    separable = True

    def prepare(self) -> None:
        self.declare(
            StandardScalerState,
            **moment_arrays(self.width),
            with_mean=self.options.with_mean,
            with_std=self.options.with_std,
            tolerance=self.options.tolerance,
            memory=self.memory,
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        return self.by_column(**moment_figures(self.model, slot, self.memory == math.inf))
