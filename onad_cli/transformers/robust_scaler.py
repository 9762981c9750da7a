import math
from typing import Annotated, Any, Literal, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import TOLERANCE, finite, floored, offset
from onad_cli.numerics.ordered import (
    SAMPLE_MEMORY,
    held,
    insert,
    median_deviation,
    ordered_arrays,
    quantile,
)
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer
from onad_cli.transformers.standard_scaler import Tolerance


class RobustScalerState(NamedTuple):
    ordered: Floats
    ring: Floats
    seen: Ints
    draws: Ints
    centre: Floats
    spread: Floats
    by_quartiles: bool
    scale: float
    tolerance: float


@helper
def _scale(m: RobustScalerState, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        centre = m.centre[slot, column]
        spread = floored(m.spread[slot, column], centre, m.tolerance)
        out.values[row, column] = finite(offset(rows.values[row, column], centre) / spread)
        out.notes[row, column] = spread


@helper
def _learn(m: RobustScalerState, slot: int, rows: Rows, row: int) -> None:
    memory = math.inf if rows.fitting else SAMPLE_MEMORY
    for column in range(rows.values.shape[1]):
        value = finite(rows.values[row, column])
        if not math.isnan(value) and insert(m, slot, column, value, memory):
            values = held(m, slot, column)
            centre = m.centre[slot, column] = quantile(values, 0.5)
            if m.by_quartiles:
                m.spread[slot, column] = quantile(values, 0.75) - quantile(values, 0.25)
            else:
                m.spread[slot, column] = m.scale * median_deviation(values, centre)


class RobustScaler(Transformer):
    """Subtract the median and divide by the median absolute deviation (MAD) or the quartile range.

    With a `window`, these are exact over its values, at a cost that grows with it. Without, they
    come from a sample of 1,024 values that spans about the last 100,000. A column with one value
    in most records has no such spread, and its other values come out very large.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        window: Annotated[
            Annotated[int, doc("", ge=2, le=1_000_000)] | None, doc("How many values to go by.")
        ] = None
        spread: Annotated[Literal["mad", "iqr"], doc("The measure of spread.")] = "mad"
        scale: Annotated[float, doc("The MAD is multiplied by this.", gt=0, le=1e6)] = 1.4826
        tolerance: Tolerance = TOLERANCE

    keeps_notes = invertible = True
    kernel = row_kernel(_scale, _learn)
    separable = True

    def prepare(self) -> None:
        self.memory = self.options.window or SAMPLE_MEMORY
        self.declare(
            RobustScalerState,
            **ordered_arrays(self.width, self.options.window),
            centre=floats(self.width, fill=math.nan),
            spread=floats(self.width),
            by_quartiles=self.options.spread == "iqr",
            scale=self.options.scale,
            tolerance=self.options.tolerance,
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        m = self.model
        return self.by_column(count=m.seen[slot], centre=m.centre[slot], spread=m.spread[slot])
