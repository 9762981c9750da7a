"""From records to the batch that a pipeline takes, by the fields that its config names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.batch import Batch, Column, numeric
from onad_cli.core.names import folded
from onad_cli.core.text import Text
from onad_cli.fields.field_names import is_bookkeeping
from onad_cli.formats.numbers import AMBIGUOUS, MISSING, UNREADABLE, parse_numbers
from onad_cli.formats.records import Records
from onad_cli.formats.times import TIME, from_epoch, parse_times
from onad_cli.numerics.arrays import Bytes, Floats

_LABEL_WORDS = dict.fromkeys(("yes", "y", "t"), 1.0) | dict.fromkeys(("no", "n", "f"), 0.0)
_NUMBER_PROBLEMS = {
    UNREADABLE: "is not a number",
    AMBIGUOUS: "could have a decimal comma or a thousands mark: say which with --decimal",
}
_TIME_PROBLEMS = {
    UNREADABLE: "is not a time in a known form: describe it with --time-format",
    AMBIGUOUS: "could be day first or month first: say which with --time-format",
}
_LABEL_PROBLEMS = {
    UNREADABLE: "is not true/false, 1/0 or yes/no: name the value of anomalies with --positive"
}


@dataclass(frozen=True)
class Problem:
    """Cells of one field that could not be read, and were taken as missing."""

    field: str
    where: str
    text: str
    cause: str
    count: int
    row: int
    is_ambiguous: bool

    def __str__(self) -> str:
        text = self.text if len(self.text) < 80 else self.text[:77] + "..."
        return f"{self.where}: '{text}' in field '{self.field}' {self.cause}"


@dataclass
class Decoded:
    batch: Batch
    problems: list[Problem] = field(default_factory=list)
    absent: tuple[str, ...] = ()
    """Features and keys that no record of the block has."""
    unused: tuple[str, ...] = ()


def problems_in(
    records: Records, name: str, status: Bytes, causes: dict[int, str]
) -> list[Problem]:
    found = []
    for kind, cause in causes.items():
        if len(rows := np.flatnonzero(status == kind)):
            row = int(rows[0])
            where = records.where(row)
            text = records.text(name)[row]
            found.append(Problem(name, where, text, cause, len(rows), row, kind == AMBIGUOUS))
    return found


def _one_field(records: Records, name: str) -> tuple[Floats, Bytes]:
    values, status = records.numbers([name])
    return values.reshape(-1), status.reshape(-1)


def read_times(records: Records, name: str, settings: Input) -> tuple[Floats, Bytes]:
    if settings.time_format:
        return parse_times(records.text(name), settings.time_format, settings.timezone)
    seconds, status = _one_field(records, name)
    seconds = from_epoch(seconds)
    if len(rows := np.flatnonzero(status > MISSING)):
        text = records.text(name).take(rows)
        seconds[rows], status[rows] = parse_times(text, None, settings.timezone)
    status[status < MISSING] = TIME
    return seconds, status


def read_labels(records: Records, name: str, positive: str | None) -> tuple[Floats, list[Problem]]:
    """1 for an anomaly, 0 for a normal record, NaN for no label; other numbers as they are."""
    labels, status = _one_field(records, name)
    words = np.flatnonzero(status > MISSING)
    distinct, inverse = records.text(name).take(words).distinct() if len(words) else ([], words)
    if positive is None:
        labels[words] = np.array([_LABEL_WORDS.get(folded(w), np.nan) for w in distinct])[inverse]
        status[words] = np.where(np.isnan(labels[words]), UNREADABLE, MISSING)
        return labels, problems_in(records, name, status, _LABEL_PROBLEMS)
    wanted = parse_numbers(Text.of([positive]))[0][0]
    labels = np.where(status == MISSING, np.nan, labels == wanted)
    labels[words] = np.array([folded(word) == folded(positive) for word in distinct])[inverse]
    return labels, []


class Decoder:
    """Safe to call from several threads."""

    def __init__(self, settings: Input, columns: Sequence[Column], times: bool, labels: bool):
        self._settings = settings
        self._numbers = [column.name for column in numeric(columns)]
        self._texts = [column.name for column in columns if column.kind != "number"]
        self._time = settings.time if times else None
        self._label = settings.label if labels else None
        self._features = [column.name for column in columns]
        self._last: tuple[tuple[str, ...], dict[str, str], tuple[str, ...], tuple[str, ...]]
        self._last = ((), {}, (), ())

    def _bind(self, records: Records) -> tuple[dict[str, str], tuple[str, ...], tuple[str, ...]]:
        """Each configured name's field in these records; names with none; fields with no name."""
        fields, last = records.fields, self._last
        if fields == last[0] and fields:
            return last[1:]
        settings = self._settings
        roles = [name for name in (settings.time, settings.label) if name]
        needed = [*self._features, *settings.group_by]
        by_name = {folded(name): name for name in reversed(fields)} | {n: n for n in fields}
        found = {name: by_name.get(name) or by_name.get(folded(name)) for name in needed + roles}
        if not any(found[name] for name in self._features):
            spare = [name for name in fields if name not in found.values()]
            found |= self._by_position(records, spare)
        bound = {name: found[name] or name for name in found}
        absent = tuple(name for name in needed if not found[name])
        used = set(bound.values())
        self._last = last = fields, bound, absent, tuple(n for n in fields if n not in used)
        return last[1:]

    def _by_position(self, records: Records, spare: list[str]) -> dict[str, str]:
        """Where the model or the input has no names, the features are the numbers, in order."""
        if not records.is_positional:
            if not all(name.isdigit() for name in self._features):
                return {}
            has_numbers = (records.numbers(spare)[1] != UNREADABLE).all(axis=0)
            spare = [n for n, ok in zip(spare, has_numbers, strict=True) if ok]
            spare = [name for name in spare if not is_bookkeeping(name)]
        fits = len(spare) == len(self._features)
        return dict(zip(self._features, spare, strict=True)) if fits else {}

    def decode(self, records: Records) -> Decoded:
        bound, absent, unused = self._bind(records)
        names = [bound[name] for name in self._numbers]
        values, status = records.numbers(names)
        batch, problems = Batch.of(values), []
        if status.size and status.max() > MISSING:
            for column in np.flatnonzero(status.max(axis=0) > MISSING).tolist():
                problems += problems_in(records, names[column], status[:, column], _NUMBER_PROBLEMS)
        batch.texts = {name: records.text(bound[name]) for name in self._texts}
        batch.keys = tuple(records.text(bound[name]) for name in self._settings.group_by)
        if self._time:
            batch.time, status = read_times(records, bound[self._time], self._settings)
            if len(status) and status.max() > MISSING:
                problems += time_problems(records, bound[self._time], status)
        if self._label:
            batch.label, more = read_labels(records, bound[self._label], self._settings.positive)
            problems += more
        return Decoded(batch, problems, absent, unused)


def time_problems(records: Records, name: str, status: Bytes) -> list[Problem]:
    return problems_in(records, name, status, _TIME_PROBLEMS)
