import math
from typing import Annotated, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import finite, offset
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import Out, Transformer, TransformerOptions


class RateState(NamedTuple):
    last: Floats
    last_time: Floats


@kernel
def _rate(m: RateState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot, time = rows.slot[row], rows.time[row]
        for column in range(rows.values.shape[1]):
            value, elapsed = rows.values[row, column], time - m.last_time[slot, column]
            increase = offset(value, m.last[slot, column])
            increase = value if increase < 0 else increase
            out.values[row, column] = finite(increase / elapsed) if elapsed > 0 else math.nan
            if not (math.isnan(value) or math.isnan(time)):
                m.last[slot, column], m.last_time[slot, column] = value, time


class Rate(Transformer):
    """Replace a counter by its increase per second, `NAME.rate`.

    A counter that falls has been reset, and its new value is the increase. A time that is not
    after the one before gives a missing value.
    """

    class Options(TransformerOptions, frozen=True, kw_only=True):
        keep: Annotated[bool, doc("Keep the counter beside its rate.")] = False

    kernel = _rate
    separable = True

    def prepare(self) -> None:
        self.require_time()
        self.produce(self.derived([".rate"]), self.options.keep)
        nothing = floats(self.width, fill=math.nan, history=True)
        self.declare(RateState, last=nothing, last_time=nothing)
