"""Stretches of time, for all keys or some: labels, or windows in which records are muted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError, nearest, suggest
from onad_cli.core.keys import key_field, key_fields
from onad_cli.core.names import find_field, fits
from onad_cli.core.text import Text, key_hashes
from onad_cli.fields.field_names import is_key
from onad_cli.fields.roles import times_of
from onad_cli.files.source import Source
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Flags, Floats, Ints
from onad_cli.numerics.zones import DAY, from_local, to_local
from onad_cli.run.reader import Opened, Reader

Patterns = tuple[tuple[str, str], ...]
"""Fields of the key, each with a value or a glob."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class _Rows(NamedTuple):
    start: Floats
    end: Floats
    patterns: list[Patterns]


@dataclass(frozen=True)
class Windows:
    """Times from `start` to `end`, both included."""

    start: Floats
    end: Floats
    patterns: list[Patterns]
    group_by: Sequence[str]

    @classmethod
    def read(cls, path: str, settings: Input, mutes: bool = False) -> "Windows":
        """One that `mutes` includes the day of a bare date at its end, and is read strictly."""
        blocks = (each for each in _blocks(path, settings) if each.fields or each.rejects)
        parts = [_rows(path, records, settings, mutes) for records in blocks]
        start, end = (np.concatenate([[], *(part[at] for part in parts)]) for at in range(2))
        patterns = [pattern for part in parts for pattern in part.patterns]
        return cls(start, end, patterns, settings.group_by)

    def contain(self, times: Floats, keys: tuple[Text, ...], length: float = 0.0) -> Flags:
        """With a `length`, whether they overlap the stretches that start at these times."""
        ends = np.nextafter(times + length, -np.inf) if length else times
        inside, by_patterns = np.zeros(len(times), np.bool_), dict[Patterns, list[int]]()
        first, last = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(ends, initial=-np.inf)
        for at in np.flatnonzero((self.start <= last) & (self.end >= first)).tolist():
            by_patterns.setdefault(self.patterns[at], []).append(at)
        distinct, inverse = self._distinct(keys) if any(by_patterns) else ([{}], 0)
        for patterns, own in by_patterns.items():
            opened = np.searchsorted(np.sort(self.start[own]), ends, "right")
            within = opened > np.searchsorted(np.sort(self.end[own]), times, "left")
            fit = [all(fits(p, key.get(name, "")) for name, p in patterns) for key in distinct]
            inside |= within & np.array(fit)[inverse]
        return inside

    def _distinct(self, keys: tuple[Text, ...]) -> tuple[list[dict[str, str]], Ints]:
        _, first, inverse = np.unique(key_hashes(keys), return_index=True, return_inverse=True)
        parts = zip(*(part.take(first).strings() for part in keys), strict=True)
        return [key_fields(self.group_by, key) for key in parts], inverse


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


def _rows(path: str, records: Records, settings: Input, mutes: bool) -> _Rows:
    if records.rejects or len(records.fields) < 2:
        line = records.rejects[0].line if records.rejects else int(records.lines[:1].sum()) or 1
        raise UsageError(f"{path}, line {line}: each row must have a start and an end")
    if not len(records):
        return _Rows(np.empty(0), np.empty(0), [])
    named = [find_field(name, records.fields) for name in ("start", "end")]
    names = [name for name in named if name] if all(named) else records.fields[:2]
    start, end = (strict_times(records, replace(settings, time=name)) for name in names)
    if mutes:
        zone = settings.timezone or "UTC"
        is_date = [bool(_DATE.fullmatch(cell)) for cell in records.text(names[1]).strings()]
        midnight = from_local(to_local(end[is_date], zone) + DAY, zone)
        end[is_date] = np.nextafter(midnight, -np.inf)
    if not (start <= end).all():
        line = records.lines[np.argmin(start <= end)]
        raise UsageError(f"{path}, line {line}: expected a start, and an end after it")
    columns = {}
    for field in (each for each in records.fields if each not in names):
        if own := key_field(field, settings.group_by):
            columns[own] = records.text(field).strings()
        elif mutes and _is_meant_as_key(field, settings.group_by):
            hint = suggest(field, settings.group_by, "key fields")
            raise UsageError(f"{path}: the column '{field}' is no field of the key {hint}")
    cells = zip(*columns.values(), strict=True) if columns else [()] * len(records)
    patterns = [tuple((n, p) for n, p in zip(columns, row, strict=True) if p) for row in cells]
    return _Rows(start, end, patterns)


def _is_meant_as_key(field: str, group_by: Sequence[str]) -> bool:
    """To pass over such a column would widen its windows to all keys."""
    return field.isdigit() or field == "key" or is_key(field) or bool(nearest(field, group_by))
