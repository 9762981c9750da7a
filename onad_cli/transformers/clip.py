import math
from typing import Annotated, Any, NamedTuple

from onad_cli.config.settings import Finite
from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.ordered import SAMPLE_MEMORY, held, insert, ordered_arrays, quantile
from onad_cli.stages.stage import Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer

Share = Annotated[float, doc("", ge=0, le=1)]


class ClipState(NamedTuple):
    ordered: Floats
    ring: Floats
    seen: Ints
    draws: Ints
    low: Floats
    high: Floats
    quantiles: tuple[float, float]


@helper
def _clip(m: ClipState, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        value, low, high = rows.values[row, column], m.low[slot, column], m.high[slot, column]
        out.values[row, column] = low if value < low else high if value > high else value


@helper
def _learn(m: ClipState, slot: int, rows: Rows, row: int) -> None:
    memory = math.inf if rows.fitting else SAMPLE_MEMORY
    for column in range(rows.values.shape[1]):
        value = rows.bounded[row, column]
        if not math.isnan(value) and insert(m, slot, column, value, memory):
            m.low[slot, column] = quantile(held(m, slot, column), m.quantiles[0])
            m.high[slot, column] = quantile(held(m, slot, column), m.quantiles[1])


class Clip(Transformer):
    """Hold values within fixed bounds or, with neither bound given, within learned quantiles.

    The quantiles come from a sample of 1,024 values that spans about the last 100,000.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        min: Annotated[Finite | None, doc("A fixed lower bound.")] = None
        max: Annotated[Finite | None, doc("A fixed upper bound.")] = None
        quantiles: Annotated[tuple[Share, Share], doc("The bounds to learn.")] = (0.01, 0.99)

        def __post_init__(self) -> None:
            is_crossed = self.min is not None and self.max is not None and self.min > self.max
            if is_crossed or self.quantiles[0] > self.quantiles[1]:
                raise ValueError("the lower bound is above the upper one")

    fenced = True
    kernel = row_kernel(_clip, _learn)
    separable = True

    def prepare(self) -> None:
        low, high = self.options.min, self.options.max
        self.learns = low is None and high is None
        self.declare(
            ClipState,
            **ordered_arrays(self.width, None if self.learns else 0),
            low=floats(self.width, fill=-math.inf if low is None else low),
            high=floats(self.width, fill=math.inf if high is None else high),
            quantiles=self.options.quantiles,
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        return self.by_column(low=self.model.low[slot], high=self.model.high[slot])
