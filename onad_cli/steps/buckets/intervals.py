"""Intervals, by number. Whole days follow the time zone, and weeks start on Monday."""

from typing import NamedTuple

from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.zones import DAY, WEEK, WEEK_START, from_local, to_local


class Intervals(NamedTuple):
    seconds: float
    zone: str

    @classmethod
    def of(cls, seconds: float, zone: str | None) -> "Intervals":
        return cls(seconds, zone if zone and seconds % DAY == 0 else "UTC")

    @property
    def _origin(self) -> float:
        return WEEK_START * (self.seconds == WEEK)

    def on_scale(self, times: Floats) -> Floats:
        """Seconds from the start of interval 0, on a clock by which all are equally long."""
        return to_local(times, self.zone) - self._origin

    def starts(self, numbers: Ints) -> Floats:
        local = numbers * self.seconds + self._origin
        return local if self.zone == "UTC" else from_local(local, self.zone)
