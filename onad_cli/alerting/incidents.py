"""Grouping a key's anomalies into incidents, each with one alert, and one more each time that it
gets far worse."""

import math
from typing import NamedTuple

import numpy as np

from onad_cli.config.settings import Threshold
from onad_cli.core.batch import Batch
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, counts, floats

# Far worse is a -log p a tenth above the last alert's, and this much more: about five times the
# deviation, so that evidence which only piles up alerts again seldom.
_WORSE_FACTOR, _WORSE_STEP = 1.1, 20.0


class IncidentsState(NamedTuple):
    streak: Ints
    quiet_records: Floats
    """Records since the incident's last anomaly; infinite when no incident is open."""
    last_time: Floats
    surprise: Floats
    """-log p of the incident's last alert."""


@kernel
def _alert(
    m: IncidentsState,
    slots: Ints,
    times: Floats,
    anomaly: Flags,
    p: Floats,
    cooldown: float,
    by_time: bool,
    consecutive: int,
    alert: Flags,
) -> None:
    for row in range(len(slots)):
        slot = slots[row]
        if not anomaly[row]:
            m.streak[slot] = 0
            m.quiet_records[slot] += 1
            continue
        m.streak[slot] += 1
        if by_time:
            over = m.quiet_records[slot] == math.inf or times[row] - m.last_time[slot] >= cooldown
        else:
            over = m.quiet_records[slot] >= cooldown
        surprise = -math.log(p[row])
        is_worse = not over and surprise > _WORSE_FACTOR * m.surprise[slot] + _WORSE_STEP
        alert[row] = is_worse or (over and m.streak[slot] >= consecutive)
        if alert[row]:
            m.surprise[slot] = surprise
        if alert[row] or not over:
            m.quiet_records[slot] = 0
            # A late record, or one with no time, does not turn the clock back.
            if times[row] > m.last_time[slot]:
                m.last_time[slot] = times[row]


class Incidents(Keyed):
    def __init__(self) -> None:
        super().__init__()
        self.declare(
            IncidentsState,
            streak=counts(history=True),
            quiet_records=floats(fill=math.inf, history=True),
            last_time=floats(fill=-math.inf, history=True),
            surprise=floats(fill=math.inf, history=True),
        )

    def alerts(self, batch: Batch, anomaly: Flags, p: Floats, threshold: Threshold) -> Flags:
        seconds = threshold.cooldown.seconds
        cooldown = float(threshold.cooldown.amount if seconds is None else seconds)
        rule = (cooldown, seconds is not None, threshold.min_consecutive)
        alert = np.zeros(len(batch), np.bool_)
        _alert(self.model, batch.slot, batch.time, anomaly, p, *rule, alert)
        return alert
