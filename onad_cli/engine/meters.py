"""What a sample's declared type changes: a counter is believed, and a sum becomes a mean."""

import math
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onad_cli.alerting.severity import deviation_of
from onad_cli.core.batch import COUNTER, GAUGE, SUM, Batch
from onad_cli.core.incident import Reason
from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, named
from onad_cli.stages.chain import Chain

MEAN = "mean"
"""What a reason calls the value of a sum."""
_SLIGHT = 0.01
_SCRAPE_TIMING = re.compile("scrape_(collector_)?duration")


class MetersState(NamedTuple):
    last: Array


@kernel
def _take_means(m: MetersState, slots: Ints, meters: Array, values: Floats) -> None:
    for row, slot in enumerate(slots):
        if meters[row].kind == SUM:
            last: Any = m.last[slot]
            total, count = values[row, 0], meters[row].observations
            is_new = last.is_known and count > last.observations
            values[row, 0] = (
                (total - last.total) / (count - last.observations) if is_new else math.nan
            )
            last.total, last.observations, last.is_known = total, count, 1.0


class Meters(Keyed):
    def __init__(self, chain: Chain) -> None:
        super().__init__()
        self._chain = chain
        self.declare(MetersState, last=named(fields="total observations is_known", history=True))

    def read(self, batch: Batch, learns: bool) -> Batch:
        if batch.meters is None or not batch.values.size:
            return batch
        kinds = batch.meters["kind"]
        if learns:
            self._chain.believe_counters(batch.slot[kinds == COUNTER])
        if (kinds == SUM).any():
            batch = replace(batch, values=batch.values.copy())
            _take_means(self.model, batch.slot, batch.meters, batch.values)  # type: ignore[arg-type]
        return batch


def name_means(meters: Array, reasons: list[list[Reason]]) -> None:
    for at in np.flatnonzero(meters["kind"] == SUM).tolist():
        reasons[at][0]["field"] = MEAN


def matters(name: str, kind: int, reasons: list[Reason]) -> bool:
    """An exporter's own timings do not, nor a gauge that has hardly moved, however still it was."""
    deviation = deviation_of(reasons[0])
    is_slight = deviation is not None and abs(deviation) < _SLIGHT * abs(reasons[0]["expected"])
    return not ((kind == GAUGE and is_slight) or _SCRAPE_TIMING.search(name))
