"""The truth about each record: from a label field, or from a file of time windows."""

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Config
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import find_field
from onad_cli.fields.census import Census
from onad_cli.fields.roles import (
    key_parts,
    labels_of,
    likely_time,
    missing_field,
    times_of,
    with_time_form,
)
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Floats
from onad_cli.run.windows import Windows, strict_times


class Truth:
    """Reads labels, times and keys from blocks of records."""

    def __init__(self, config: Config, windows: str | None) -> None:
        settings, self._length = config.input, config.buckets.seconds
        if not (settings.label or windows):
            raise UsageError("labels are needed: name their field with --label, or use --windows")
        self._settings = settings
        self._windows = Windows.read(windows, settings) if windows else None
        if self._windows and not self._windows.patterns:
            raise UsageError(f"{windows} holds no time windows")
        self._fields: dict[str, None] = {}

    def find_time(self, census: Census | None) -> None:
        if census:
            time = self._settings.time or likely_time(census)
            self._settings = with_time_form(replace(self._settings, time=time), census)

    def times(self, records: Records) -> Floats:
        if not self._windows:
            return times_of(records, self._settings)[0]
        if not self._settings.time:
            raise UsageError("--windows needs each record's time: name the field with --time")
        return strict_times(records, self._settings)

    def labels(self, records: Records) -> Floats:
        """1, 0, or NaN for a record with no label."""
        if self._windows:
            times = self.times(records)
            keys = key_parts(records, self._settings.group_by)
            inside = self._windows.contain(times, keys, self._length)
            labels = np.where(np.isnan(times), np.nan, inside)
        else:
            labels, problems = labels_of(records, self._settings)
            if problems:
                raise UsageError(str(problems[0]))
            if len(odd := np.flatnonzero((labels * (labels - 1) != 0) & ~np.isnan(labels))):
                where = records.where(odd[0])
                way = "name the value of anomalies with --positive"
                raise UsageError(f"{where}: the label {labels[odd[0]]:g} is not 1 or 0: {way}")
        if len(self._fields) < 100:
            self._fields |= dict.fromkeys(records.fields)
        return labels

    def check_classes(self, labels: Floats) -> None:
        """`labels` are those of the records that have a score."""
        anomalies, normals = int((labels == 1).sum()), int((labels == 0).sum())
        name = self._settings.label
        if name and not (
            self._windows or anomalies + normals or find_field(name, list(self._fields))
        ):
            raise missing_field(name, "label", list(self._fields))
        if not anomalies + normals:
            raise UsageError(f"no record has both a label and a score (warm-up takes {WARM_UP})")
        if not (anomalies and normals):
            kind = "anomalies" if anomalies else "normal"
            problem = f"only one class: all {anomalies + normals:,} labelled records are {kind}"
            raise UsageError(f"{problem}; check --positive, or use `onad threshold --rate`")
