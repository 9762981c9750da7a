import math
from typing import Annotated, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import counts, floats
from onad_cli.numerics.moments import finite, offset
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import AdderOptions, Out, Transformer

_NAMES = (".velocity", ".acceleration", ".jerk")


class DerivativesState(NamedTuple):
    times: Floats
    """Of the last three samples, newest first."""
    differences: Floats
    """Newton's divided differences at the newest sample, from the value itself upwards."""
    samples: Ints
    order: int


@kernel
def _differentiate(m: DerivativesState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        slot, time = rows.slot[row], rows.time[row]
        for column in range(rows.values.shape[1]):
            value, times = rows.values[row, column], m.times[slot, column]
            velocity = acceleration = jerk = math.nan
            if not (math.isnan(value) or math.isnan(time)):
                known = m.samples[slot, column] if time > times[0] else 0
                old, near, middle = m.differences[slot, column], time - times[0], time - times[1]
                first = finite(offset(value, old[0]) / near) if known > 0 else 0.0
                second = finite((first - old[1]) / middle) if known > 1 and m.order > 1 else 0.0
                third = finite((second - old[2]) / (time - times[2])) if known > 2 else 0.0
                if known == m.order:
                    velocity = finite(first + finite(near * (second + finite(middle * third))))
                    acceleration = finite(2 * second + finite(2 * third * (near + middle)))
                    jerk = finite(6 * third)
                old[0], old[1], old[2] = value, first, second
                times[0], times[1], times[2] = time, times[0], times[1]
                m.samples[slot, column] = min(known + 1, m.order)
            results = (velocity, acceleration, jerk)
            for index in range(m.order):
                out.values[row, column * m.order + index] = results[index]


class Derivatives(Transformer):
    """Add `NAME.velocity`, `NAME.acceleration` and `NAME.jerk`, per second, up to `order`.

    They are those of the polynomial through the last `order` + 1 samples, at any spacing. A time
    that is not after the one before starts the samples afresh, with missing values meanwhile.
    """

    class Options(AdderOptions, frozen=True, kw_only=True):
        order: Annotated[int, doc("1: velocity; 2: and acceleration; 3: and jerk.", ge=1, le=3)] = 2

    kernel = _differentiate
    separable = True

    def prepare(self) -> None:
        self.require_time()
        order, recent = self.options.order, floats(self.width, 3, history=True)
        self.produce(self.derived(_NAMES[:order]), self.options.keep)
        samples = counts(self.width, most=order, history=True)
        self.declare(
            DerivativesState, times=recent, differences=recent, samples=samples, order=order
        )
