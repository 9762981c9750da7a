"""Stretches of time, for all keys or some: labels, or windows in which records are muted."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError, nearest
from onad_cli.core.names import find_field, fits
from onad_cli.core.text import Text
from onad_cli.fields.roles import key_parts, times_of
from onad_cli.files.source import Source
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Flags, Floats
from onad_cli.numerics.zones import DAY, from_local, to_local
from onad_cli.run.reader import Opened, Reader

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class _Rows(NamedTuple):
    start: Floats
    end: Floats
    patterns: list[tuple[str, ...]]


@dataclass(frozen=True)
class Windows:
    """Times from `start` to `end`, both included."""

    start: Floats
    end: Floats
    patterns: list[tuple[str, ...]]
    """For each window and each field of the key: a value, a glob, or nothing for any."""

    @classmethod
    def read(cls, path: str, settings: Input, whole_days: bool = False) -> "Windows":
        """With `whole_days`, a window that ends on a bare date includes that day."""
        blocks = (each for each in _blocks(path, settings) if len(each) or each.rejects)
        parts = [_rows(path, records, settings, whole_days) for records in blocks]
        start, end = (np.concatenate([[], *(part[at] for part in parts)]) for at in range(2))
        return cls(start, end, [pattern for part in parts for pattern in part.patterns])

    def contain(self, times: Floats, keys: tuple[Text, ...]) -> Flags:
        inside, by_pattern = np.zeros(len(times), np.bool_), dict[tuple[str, ...], list[int]]()
        first, last = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
        for at in np.flatnonzero((self.start <= last) & (self.end >= first)).tolist():
            by_pattern.setdefault(self.patterns[at], []).append(at)
        distinct = [key.distinct() for key in keys] if any(map(any, by_pattern)) else []
        for patterns, own in by_pattern.items():
            opened = np.searchsorted(np.sort(self.start[own]), times, "right")
            within = opened > np.searchsorted(np.sort(self.end[own]), times, "left")
            for pattern, (values, inverse) in zip(patterns, distinct, strict=False):
                if pattern:
                    within &= np.array([fits(pattern, value) for value in values])[inverse]
            inside |= within
        return inside


def strict_times(records: Records, settings: Input) -> Floats:
    times, problems = times_of(records, settings)
    for problem in problems:
        if problem.is_ambiguous or problem.count == len(records):
            raise UsageError(str(problem))
    return times


def _blocks(path: str, settings: Input) -> list[Records]:
    try:
        document = orjson.loads(Path(path).read_bytes())
    except orjson.JSONDecodeError:
        document = None
    if isinstance(document, list) and all(isinstance(each, list | dict) for each in document):
        return [object_records(document, path)]
    return list(Reader([Opened(Source(path))], Input(time_format=settings.time_format)).records())


def _rows(path: str, records: Records, settings: Input, whole_days: bool) -> _Rows:
    if records.rejects or len(records.fields) < 2:
        line = records.rejects[0].line if records.rejects else records.lines[0]
        raise UsageError(f"{path}, line {line}: each row must have a start and an end")
    named = [find_field(name, records.fields) for name in ("start", "end")]
    names = [name for name in named if name] if all(named) else records.fields[:2]
    start, end = (strict_times(records, replace(settings, time=name)) for name in names)
    if whole_days:
        zone = settings.timezone or "UTC"
        is_date = [bool(_DATE.fullmatch(cell)) for cell in records.text(names[1]).strings()]
        midnight = from_local(to_local(end[is_date], zone) + DAY, zone)
        end[is_date] = np.nextafter(midnight, -np.inf)
    if not (start <= end).all():
        line = records.lines[np.argmin(start <= end)]
        raise UsageError(f"{path}, line {line}: expected a start, and an end after it")
    # A misspelt key would widen a window to all keys.
    absent = [name for name in settings.group_by if not find_field(name, records.fields)]
    for field in set(records.fields) - {*names, *settings.group_by}:
        if meant := nearest(field, absent):
            raise UsageError(f"{path}: the key has no field '{field}': did you mean '{meant}'?")
    parts = [part.strings() for part in key_parts(records, settings.group_by)]
    return _Rows(start, end, list(zip(*parts, strict=True)) or [()] * len(records))
