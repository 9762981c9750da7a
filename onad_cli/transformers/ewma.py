import math
from typing import NamedTuple

from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import offset
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import AdderOptions, Out, Transformer
from onad_cli.transformers.ew_scaler import Alpha, HalfLife, smoothing_weight


class EwmaState(NamedTuple):
    level: Floats
    alpha: float


@kernel
def _smooth(m: EwmaState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot = rows.slot[row]
        for column in range(rows.values.shape[1]):
            value, bounded = rows.values[row, column], rows.bounded[row, column]
            level = m.level[slot, column]
            level = bounded if math.isnan(level) else level
            out.values[row, column] = level + m.alpha * offset(value, level)
            if not math.isnan(value):
                m.level[slot, column] = level + m.alpha * offset(bounded, level)


class Ewma(Transformer):
    """Add the exponentially weighted mean of the key's values, this one included: `NAME.ewma`.

    An absurd value shows in full in its own record, but does not linger in later ones. The
    default half-life is 3 records.
    """

    class Options(AdderOptions, frozen=True, kw_only=True):
        alpha: Alpha = None
        half_life: HalfLife = None

        def __post_init__(self) -> None:
            smoothing_weight(self, 1)

    fenced = always_fenced = invertible = True
    kernel = _smooth
    separable = True

    def prepare(self) -> None:
        self.learns = True
        self.produce(self.derived([".ewma"]), self.options.keep)
        level = floats(self.width, fill=math.nan, history=True)
        self.declare(EwmaState, level=level, alpha=smoothing_weight(self.options, 3))

    def undo(self, expected: Floats, before: Floats, after: Floats, notes: Floats) -> Floats:
        return expected
