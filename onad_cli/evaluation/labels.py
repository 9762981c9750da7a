"""The truth about each record: from a label field, or from a file of time windows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import find_field
from onad_cli.fields.census import Census
from onad_cli.fields.roles import keys_of, labels_of, likely_time, missing_field, times_of
from onad_cli.files.source import Source
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.run.reader import Opened, Reader


def _strict_times(records: Records, settings: Input) -> Floats:
    times, problems = times_of(records, settings)
    for problem in problems:
        if problem.is_ambiguous or problem.count == len(records):
            raise UsageError(str(problem))
    return times


@dataclass(frozen=True)
class Windows:
    """Times from `start` to `end`, both included. A row that names keys is for those alone."""

    start: Floats
    end: Floats
    keys: Ints
    group_by: tuple[str, ...]

    @classmethod
    def read(cls, path: str, settings: Input) -> "Windows":
        parts, group_by = [], tuple[str, ...]()
        for records in filter(len, _window_blocks(path, settings)):
            if records.rejects or len(records.fields) < 2:
                raise UsageError(f"{path}: each row must have a start and an end")
            named = [find_field(name, records.fields) for name in ("start", "end")]
            names = [name for name in named if name] if all(named) else records.fields[:2]
            start, end = (_strict_times(records, replace(settings, time=name)) for name in names)
            if not (start <= end).all():
                line = records.lines[np.argmin(start <= end)]
                raise UsageError(f"{path}, line {line}: expected a start, and an end after it")
            group_by = tuple(n for n in settings.group_by if find_field(n, records.fields))
            parts.append((start, end, keys_of(records, group_by)))
        if not parts:
            raise UsageError(f"{path} holds no time windows")
        start, end, keys = map(np.concatenate, zip(*parts, strict=True))
        return cls(start, end, keys, group_by)

    def contain(self, times: Floats, keys: Ints) -> Flags:
        inside = np.zeros(len(times), np.bool_)
        for key in np.intersect1d(self.keys, keys):
            own, rows = self.keys == key, keys == key
            opened = np.searchsorted(np.sort(self.start[own]), times[rows], "right")
            inside[rows] = opened > np.searchsorted(np.sort(self.end[own]), times[rows], "left")
        return inside


def _window_blocks(path: str, settings: Input) -> list[Records]:
    try:
        document = orjson.loads(Path(path).read_bytes())
    except orjson.JSONDecodeError:
        document = None
    if isinstance(document, list) and all(isinstance(each, list | dict) for each in document):
        return [object_records(document, path)]
    return list(Reader([Opened(Source(path))], Input(time_format=settings.time_format)).records())


class Truth:
    """Reads labels, times and keys from blocks of records."""

    def __init__(self, settings: Input, windows: str | None) -> None:
        if not (settings.label or windows):
            raise UsageError("labels are needed: name their field with --label, or use --windows")
        self._settings = settings
        self._windows = Windows.read(windows, settings) if windows else None
        self._fields: dict[str, None] = {}

    def find_time(self, census: Census | None) -> None:
        if census and not self._settings.time:
            self._settings = replace(self._settings, time=likely_time(census))

    def times(self, records: Records) -> Floats:
        if not self._windows:
            return times_of(records, self._settings)[0]
        if not self._settings.time:
            raise UsageError("--windows needs each record's time: name the field with --time")
        return _strict_times(records, self._settings)

    def labels(self, records: Records) -> Floats:
        """1, 0, or NaN for a record with no label."""
        if self._windows:
            times = self.times(records)
            inside = self._windows.contain(times, keys_of(records, self._windows.group_by))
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
