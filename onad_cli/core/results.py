"""What a pipeline says of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.incident import Mark, RowEvent
from onad_cli.core.incident import Reason as Reason
from onad_cli.core.text import Text
from onad_cli.numerics.arrays import Flags, Floats, Ints, filled

MOST_REASONS = 3
BAND_PARTS = ("expected", "low", "high")


class LateBands(NamedTuple):
    """One for each late number, in the order of their rows."""

    rows: Ints
    fields: Text
    band: Floats


@dataclass(slots=True)
class Results:
    """An entry for each row. Score and p are NaN where a row was not scored."""

    score: Floats
    p: Floats
    anomaly: Flags
    alert: Flags
    drift: Flags
    why: dict[int, list[Reason]] = field(default_factory=dict)
    features: list[tuple[Ints, Batch]] = field(default_factory=list)
    """If asked for: rows, and their columns as the detector saw them."""
    marks: dict[int, Mark] = field(default_factory=dict)
    events: list[RowEvent] = field(default_factory=list)
    unknown_keys: int = 0
    muted: Flags | None = None
    band: Floats | None = None
    """If asked for: by row and numeric feature, the `BAND_PARTS`."""
    band_fields: tuple[str, ...] = ()
    late_bands: "LateBands | None" = None

    def rows(self, only: str | None) -> Ints:
        """All rows, or those of the `anomalies` or the `alerts`."""
        if only is None:
            return np.arange(len(self.score))
        return np.flatnonzero(self.alert if only == "alerts" else self.anomaly)

    def withdraw(self, rows: Ints) -> None:
        """Take back what was last said of these rows."""
        self.score[rows] = self.p[rows] = np.nan
        self.anomaly[rows] = self.alert[rows] = self.drift[rows] = False
        if self.band is not None:
            self.band[rows] = np.nan
        for row in self.why.keys() & set(rows.tolist()):
            del self.why[row]
        if self.features and len(rows):
            their_rows, features = self.features.pop()
            stay = ~np.isin(their_rows, rows)
            self.features.append((their_rows[stay], features.where(stay)))

    def band_of(self, fields: Sequence[str], rows: Ints) -> Floats:
        """NaN for a field that has none."""
        found = np.full((len(rows), len(fields), len(BAND_PARTS)), np.nan)
        place = {name: at for at, name in enumerate(self.band_fields)}
        if self.band is not None and (
            known := [at for at, name in enumerate(fields) if name in place]
        ):
            found[:, known] = self.band[rows][:, [place[fields[at]] for at in known]]
        return found

    @classmethod
    def unscored(cls, rows: int) -> "Results":
        flags = np.zeros((3, rows), np.bool_)
        return cls(filled(rows, np.nan), filled(rows, np.nan), flags[0], flags[1], flags[2])
