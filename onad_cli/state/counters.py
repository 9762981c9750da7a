"""What a model has met, over the life of its state."""

import operator
from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec.structs import asdict, astuple

from onad_cli.config.values import doc


def _count(meaning: str) -> msgspec.Meta:
    return doc(meaning, ge=0)


class Counters(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    records: Annotated[int, _count("Records read.")] = 0
    anomalies: Annotated[int, _count("Records over the threshold.")] = 0
    alerts: Annotated[int, _count("Incidents opened, or found to be worse.")] = 0
    bad_records: Annotated[int, _count("Records that could not be read.")] = 0
    missing_values: Annotated[int, _count("Feature values that were missing.")] = 0
    dropped_keys: Annotated[int, _count("Idle keys dropped at the limit on keys or memory.")] = 0
    unreadable_values: Annotated[
        int, _count("Values taken as missing because they could not be read.")
    ] = 0
    drifts: Annotated[int, _count("Changes found by the drift test.")] = 0
    muted_records: Annotated[int, _count("Records within a window of --mute.")] = 0
    unscored_records: Annotated[int, _count("Records whose key found no room.")] = 0
    bucketed_records: Annotated[int, _count("Records that were read into buckets.")] = 0
    late_records: Annotated[int, _count("Records that came after their interval had closed.")] = 0
    ambiguous_values: Annotated[int, _count("Unreadable values that an option would settle.")] = 0

    @property
    def progress(self) -> tuple[int, int]:
        return self.records + self.bucketed_records, self.bad_records

    def count_unread(self, count: int, are_ambiguous: bool) -> None:
        self.unreadable_values += count
        self.ambiguous_values += count * are_ambiguous

    def _combined(self, other: "Counters", how: Callable[[int, int], int]) -> "Counters":
        return Counters(*map(how, astuple(self), astuple(other)))

    def __add__(self, other: "Counters") -> "Counters":
        return self._combined(other, operator.add)

    def __sub__(self, other: "Counters") -> "Counters":
        return self._combined(other, operator.sub)

    def by_name(self) -> dict[str, int]:
        return asdict(self)
