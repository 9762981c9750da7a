"""What is said of an incident."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

Reason = dict[str, Any]
SEVERITIES = ("minor", "major", "critical")


class Event(msgspec.Struct, forbid_unknown_fields=True):
    """As it is printed, but for the record. Times are ISO 8601 in UTC."""

    event: Literal["open", "worse", "end"]
    incident: str
    key: dict[str, str]
    start: str | None
    time: str | None
    severity: str
    anomalies: int
    why: list[Reason]
    """At the end, those of the last alert."""


@dataclass(slots=True)
class RowEvent:
    row: int
    """The one that caused it; -1 if that was a command."""
    event: Event
    is_own: bool = True
    """Whether the row is a record of the incident's key."""


class Mark(NamedTuple):
    """On an anomaly that belongs to an incident."""

    incident: str
    severity: str
