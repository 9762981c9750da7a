import math
from typing import Annotated, Any, NamedTuple

from onad_cli.config.settings import Finite
from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import TOLERANCE, finite, floored, offset
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer


class MinmaxScalerState(NamedTuple):
    min: Floats
    max: Floats
    bottom: float
    top: float
    clip: bool


@helper
def _scale(m: MinmaxScalerState, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        low = m.min[slot, column]
        width = floored(m.max[slot, column] - low, low, TOLERANCE)
        share = offset(rows.values[row, column], low) / width
        if m.clip:
            share = 0.0 if share < 0 else 1.0 if share > 1 else share
        out.values[row, column] = finite(m.bottom + share * (m.top - m.bottom))
        out.notes[row, column] = width / (m.top - m.bottom)


@helper
def _learn(m: MinmaxScalerState, slot: int, rows: Rows, row: int) -> None:
    for column in range(rows.values.shape[1]):
        value, low, high = rows.bounded[row, column], m.min[slot, column], m.max[slot, column]
        m.min[slot, column] = value if value < low or math.isnan(low) else low
        m.max[slot, column] = value if value > high or math.isnan(high) else high


class MinmaxScaler(Transformer):
    """Map the range seen so far onto `feature_range`. Values beyond it land outside."""

    class Options(LearnerOptions, frozen=True, kw_only=True):
        feature_range: Annotated[tuple[Finite, Finite], doc("The range to map onto.")] = (0.0, 1.0)
        clip: Annotated[bool, doc("Hold the output within it, which hides outliers.")] = False

        def __post_init__(self) -> None:
            if not 0 < self.feature_range[1] - self.feature_range[0] < 1e100:
                raise ValueError("feature_range must be [low, high], with low below high")

    fenced = keeps_notes = True
    kernel = row_kernel(_scale, _learn)
    separable = True

    def prepare(self) -> None:
        self.invertible = not self.options.clip
        edge, (bottom, top) = floats(self.width, fill=math.nan), self.options.feature_range
        self.declare(
            MinmaxScalerState, min=edge, max=edge, bottom=bottom, top=top, clip=self.options.clip
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        low, high = self.model.min[slot], self.model.max[slot]
        return self.by_column(min=low, max=high, centre=(low + high) / 2, spread=high - low)
