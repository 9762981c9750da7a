import math

import numpy as np

from onad_cli.core.batch import Batch, Column
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.zones import DAY, WEEK, WEEK_START
from onad_cli.stages.options import TimeZone
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import NewColumns, Transformer, TransformerOptions

_SUFFIXES = ("hour_sin", "hour_cos", "weekday_sin", "weekday_cos")


@kernel
def _angles(local: Floats, out: Floats) -> None:
    for row in range(len(local)):
        hour = 2 * math.pi * (local[row] % DAY) / DAY
        weekday = 2 * math.pi * ((local[row] - WEEK_START) % WEEK // DAY) / 7
        out[row, 0], out[row, 1] = math.sin(hour), math.cos(hour)
        out[row, 2], out[row, 3] = math.sin(weekday), math.cos(weekday)


class Calendar(Transformer):
    """Add the time of day and the day of the week (Monday is 0) as sines and cosines.

    They are named after the time field: `TIME.hour_sin`, `TIME.hour_cos`, `TIME.weekday_sin` and
    `TIME.weekday_cos`. A detector finds each hour and weekday strange until it has seen one, so
    `fit` on a week or more; or use the `seasonal` detector, which needs no such columns.
    """

    class Options(TransformerOptions, frozen=True, kw_only=True):
        timezone: TimeZone = None

    def choose(self) -> list[Column]:
        return []

    def prepare(self) -> None:
        self.require_time()
        self.produce(Column(f"{self.context.time}.{name}", "number", ()) for name in _SUFFIXES)

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        values = np.empty((len(batch), len(_SUFFIXES)))
        _angles(self.local_times(batch, self.options.timezone), values)
        return NewColumns(values)
