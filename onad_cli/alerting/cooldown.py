"""Which of a key's anomalies belong together, and on which record the calm after them is over."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.config.settings import Threshold
from onad_cli.core.batch import Batch
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import Keyed, counts, floats, named
from onad_cli.numerics.zones import DAY

# A time that leaps by this many of the last gap may be wrong.
_LEAP_GAPS = 4.0


class CooldownState(NamedTuple):
    streak: Ints
    quiet_records: Floats
    """Records since the incident's last anomaly; infinite when no incident is open."""
    last_time: Floats
    clock: Array
    """The last record's time, the one before, and whether the last belonged to the incident."""


class Rule(NamedTuple):
    cooldown: float
    by_time: bool
    consecutive: int


class Turns(NamedTuple):
    """For each row. An incident can end on the row that opens the next."""

    ends: Flags
    opens: Flags
    belongs: Flags


@helper
def _is_over(m: CooldownState, slot: int, time: float, cooldown: float, is_anomaly: bool) -> bool:
    """An anomaly's time counts as the median of it and its neighbours, so no wrong one sticks."""
    clock: Any = m.clock[slot]
    last, before = (clock.last, clock.before) if clock.is_started else (time, time)
    if clock.belongs:
        median = max(min(before, last), min(max(before, last), time))
        m.last_time[slot] = max(m.last_time[slot], median)
    if max(last, time) < m.last_time[slot] - max(cooldown, DAY):
        m.last_time[slot] = time
    is_leap = time - last > max(cooldown, _LEAP_GAPS * (last - before))
    clock.before, clock.last, clock.is_started, clock.belongs = last, time, 1.0, 0.0
    # An anomaly cannot wait to see its time confirmed.
    now = last if is_leap and not is_anomaly else time
    return bool(now - m.last_time[slot] >= cooldown)


@kernel
def _follow(
    m: CooldownState,
    slots: Ints,
    times: Floats,
    anomaly: Flags,
    retires: Flags,
    rule: Rule,
    out: Turns,
) -> None:
    for row, slot in enumerate(slots):
        m.streak[slot] = (m.streak[slot] + 1) * anomaly[row]
        m.quiet_records[slot] += not anomaly[row]
        is_over = m.quiet_records[slot] >= rule.cooldown
        if rule.by_time:
            is_over = not math.isnan(times[row])
            is_over = is_over and _is_over(m, slot, times[row], rule.cooldown, anomaly[row])
        is_open = m.quiet_records[slot] < math.inf
        out.ends[row] = is_open and is_over
        out.opens[row] = (is_over or not is_open) and m.streak[slot] >= rule.consecutive
        out.belongs[row] = out.opens[row] or (anomaly[row] and is_open and not is_over)
        if out.ends[row]:
            m.quiet_records[slot], m.last_time[slot] = math.inf, -math.inf
        if out.belongs[row]:
            m.quiet_records[slot], m.clock[slot].belongs = 0.0, 1.0
        if retires[row]:
            m.quiet_records[slot], m.last_time[slot] = math.inf, -math.inf


class Cooldown(Keyed):
    def __init__(self) -> None:
        super().__init__()
        self.declare(
            CooldownState,
            streak=counts(history=True),
            quiet_records=floats(fill=math.inf, history=True),
            last_time=floats(fill=-math.inf, history=True),
            clock=named(fields="last before is_started belongs", history=True),
        )

    def follow(self, batch: Batch, anomaly: Flags, retires: Flags, threshold: Threshold) -> Turns:
        seconds = threshold.cooldown.seconds
        cooldown = float(threshold.cooldown.amount if seconds is None else seconds)
        rule = Rule(cooldown, seconds is not None, threshold.min_consecutive)
        flags = np.empty((len(Turns._fields), len(batch)), np.bool_)
        turns = Turns(flags[0], flags[1], flags[2])
        _follow(self.model, batch.slot, batch.time, anomaly, retires, rule, turns)
        return turns
