"""Each key's open incident, and its events: it opens, may get worse, and ends."""

import hashlib
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import orjson

from onad_cli.alerting.cooldown import Cooldown
from onad_cli.alerting.severity import CRITICAL, MAJOR, Alert, deviation_of, is_worse, severity_of
from onad_cli.alerting.storm import Sharing, Storm
from onad_cli.config.measures import COUNT
from onad_cli.config.settings import Threshold
from onad_cli.core.batch import Batch
from onad_cli.core.incident import SEVERITIES, Event, Mark, Reason, RowEvent
from onad_cli.core.results import Results
from onad_cli.core.wording import iso_time
from onad_cli.numerics.arrays import Array, Floats, Ints
from onad_cli.numerics.keyed import Keyed, counts, floats, strings

TimesOf = Callable[[Ints], Floats]
"""The times of some rows. Few are asked for, so a run need not read them all."""
# A letter comes before the digits, so that no reader takes an id for a number.
_ID_BYTES = 7


class IncidentsState(NamedTuple):
    id: Array
    """Empty while none is open."""
    start: Array
    why: Array
    """The last alert's, as JSON."""
    surprise: Floats
    deviation: Floats
    severity: Ints
    anomalies: Ints
    opened: Ints
    latest_start: Floats
    last_anomaly: Floats


class _Anomaly(NamedTuple):
    row: int
    slot: int
    time: float
    opens: bool
    is_silent: bool
    """An empty bucket: news only in an incident that was about something else."""


class Incidents(Keyed):
    def __init__(self, key_of: Callable[[int], dict[str, str]], sharing: list[Sharing]) -> None:
        super().__init__()
        self._key_of, self._sharing = key_of, sharing
        self._cooldown = self.adopt("cooldown", Cooldown())
        self.declare(
            IncidentsState,
            **{name: strings(history=True) for name in ("id", "start", "why")},
            surprise=floats(history=True),
            deviation=floats(history=True),
            severity=counts(most=len(SEVERITIES) - 1, history=True),
            anomalies=counts(history=True),
            opened=counts(history=True),
            latest_start=floats(fill=-math.inf, history=True),
            last_anomaly=floats(fill=math.nan, history=True),
        )

    def follow(
        self, batch: Batch, rows: Ints, threshold: Threshold, results: Results, times_of: TimesOf
    ) -> None:
        """Add the alerts, marks and events of these rows. One that is muted counts as calm."""
        is_silent = retires = np.zeros(len(batch), np.bool_)
        if batch.buckets is not None:
            is_silent, retires = batch.buckets["silent"] > 0, batch.buckets["retires"].copy()
        turns = self._cooldown.follow(
            batch, results.anomaly[rows] & batch.learn, retires, threshold
        )
        if not len(places := (turns.ends | turns.belongs | retires).nonzero()[0]):
            return
        m, storm = self.model, None
        if self._sharing and turns.belongs.any():
            slots = [at for at in np.flatnonzero(m.anomalies).tolist() if m.id[at]]
            storm = Storm(m, self._key_of, self._sharing, slots)
        columns = (rows, batch.slot, is_silent, retires, *turns)
        notable = zip(*(column[places].tolist() for column in columns), strict=True)
        for (row, slot, silent, goes, ends, opens, belongs), time in zip(
            notable, times_of(rows[places]).tolist(), strict=True
        ):
            if ends and m.id[slot]:
                results.events.append(RowEvent(row, self._end(slot, time)))
            if belongs:
                self._join(_Anomaly(row, slot, time, opens, silent), storm, results)
            if goes and m.id[slot]:
                results.events.append(RowEvent(row, self._end(slot, time)))

    def _join(self, anomaly: _Anomaly, storm: Storm | None, results: Results) -> None:
        m, (row, slot, time, opens, is_silent) = self.model, anomaly
        # An incident that a format 1 state left open has had its alert, and has no id yet.
        is_new, why = not m.id[slot], results.why[row]
        surprise, m.last_anomaly[slot] = -math.log(results.p.item(row)), time
        leader = storm.leader(slot, severity_of(surprise, 1, why[0])) if storm and is_new else None
        if leader is not None:
            results.marks[row] = Mark(m.id[leader], SEVERITIES[m.severity[leader]])
            return
        if is_new:
            self._open(slot, time)
        if self._take(slot, surprise, why, is_new, is_silent):
            results.alert[row] = opens or not is_new or bool(storm)
            results.events.append(
                RowEvent(row, self._event("open" if is_new else "worse", slot, time, why))
            )
        results.marks[row] = Mark(m.id[slot], SEVERITIES[m.severity.item(slot)])

    def _open(self, slot: int, time: float) -> None:
        """The id comes from the key and the time, and from a count where times do not rise."""
        m = self.model
        m.opened[slot] += 1
        is_latest = time > m.latest_start[slot]
        seed = orjson.dumps([self._key_of(slot), time, 0 if is_latest else int(m.opened[slot])])
        m.latest_start[slot] = time if is_latest else m.latest_start[slot]
        m.id[slot] = "i" + hashlib.blake2b(seed, digest_size=_ID_BYTES).hexdigest()
        m.start[slot], m.severity[slot], m.anomalies[slot] = iso_time(time) or "", 0, 0

    def _take(
        self, slot: int, surprise: float, why: list[Reason], is_new: bool, is_silent: bool
    ) -> bool:
        """Count an anomaly in. Returns whether it is news."""
        m = self.model
        m.anomalies[slot] = anomalies = m.anomalies.item(slot) + 1
        deviation = abs(deviation_of(why[0]) or 0.0)
        last = Alert(m.surprise.item(slot), m.deviation.item(slot), m.severity.item(slot))
        now = Alert(surprise, deviation, severity_of(surprise, anomalies, why[0]))
        if is_silent and not is_new:
            fields = [each["field"] for each in _reasons(m.why[slot])[:1]]
            is_news = why[0]["field"] == COUNT and COUNT not in fields
        else:
            is_news = is_new or is_worse(now, anomalies, last)
        # Nothing turns critical in silence.
        m.severity[slot] = max(last.severity, min(now.severity, CRITICAL if is_news else MAJOR))
        if not is_news:
            return False
        m.why[slot] = orjson.dumps(why).decode()
        m.surprise[slot] = surprise if is_new else max(surprise, last.surprise)
        m.deviation[slot] = deviation if is_new else max(deviation, last.deviation)
        return True

    def _event(
        self,
        kind: Literal["open", "worse", "end"],
        slot: int,
        time: float,
        why: list[Reason] | None = None,
    ) -> Event:
        m = self.model
        figures = (SEVERITIES[m.severity[slot]], int(m.anomalies[slot]))
        times = (m.start[slot] or None, iso_time(time))
        why = why or _reasons(m.why[slot])
        return Event(kind, m.id[slot], self._key_of(slot), *times, *figures, why)

    def _end(self, slot: int, time: float) -> Event:
        event, m = self._event("end", slot, time), self.model
        m.id[slot] = m.start[slot] = m.why[slot] = ""
        m.anomalies[slot] = 0
        return event

    def which_open(self, slots: Ints) -> Ints:
        """The places among `slots` of the keys that have an incident."""
        return np.flatnonzero(self.model.id[slots].astype(np.bool_))

    def end(self, slots: Ints, times: Floats) -> list[Event]:
        """End the open incidents of keys that are about to go."""
        return list(map(self._end, slots.tolist(), times.tolist()))

    def standing(self, slot: int) -> Event:
        """The key's open incident."""
        return self._event("open", slot, math.nan)

    def count_open(self, keys: int) -> dict[str, int]:
        severities = self.model.severity[self.which_open(np.arange(keys))]
        totals = np.bincount(severities, minlength=len(SEVERITIES)).tolist()
        return dict(zip(SEVERITIES, totals, strict=True))


class _Reason(msgspec.Struct):
    field: str
    value: Any
    expected: Any
    share: float
    detail: str | msgspec.UnsetType = msgspec.UNSET


_REASONS = msgspec.json.Decoder(list[_Reason])


def _reasons(text: str) -> list[Reason]:
    """A state may have been edited."""
    try:
        return list(msgspec.to_builtins(_REASONS.decode(text)))
    except msgspec.DecodeError:
        return []
