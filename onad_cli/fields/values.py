"""A field as numbers, times or labels, and the cells that could not be read so."""

import re
from dataclasses import dataclass, replace

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.batch import COUNTER, GAUGE, METER, SUM, UNWATCHED
from onad_cli.core.names import folded
from onad_cli.core.text import Text
from onad_cli.formats.numbers import AMBIGUOUS, MISSING, UNREADABLE, parse_numbers
from onad_cli.formats.records import Records
from onad_cli.formats.rows import join_cells
from onad_cli.formats.times import TIME, from_numbers, parse_times
from onad_cli.numerics.arrays import Array, Bytes, Floats

_LABEL_WORDS = dict.fromkeys(("yes", "y", "t"), 1.0) | dict.fromkeys(("no", "n", "f"), 0.0)
_KINDS = {"gauge": GAUGE, "counter": COUNTER, "sum": SUM, "bucket": UNWATCHED, "created": UNWATCHED}
JOINER = "+"
NUMBER_PROBLEMS = {
    UNREADABLE: "is not a number",
    AMBIGUOUS: "could have a decimal comma or a thousands mark: say which with --decimal",
}
_TIME_PROBLEMS = {
    UNREADABLE: "is no possible time in a known form: describe it with --time-format",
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


def problems_in(
    records: Records, name: str, status: Bytes, causes: dict[int, str]
) -> list[Problem]:
    found = []
    for kind, cause in causes.items():
        if len(rows := np.flatnonzero(status == kind)):
            row = int(rows[0])
            where = records.where(row)
            text = time_text(records, name)[row]
            if (
                kind == AMBIGUOUS
                and causes is _TIME_PROBLEMS
                and not re.search(r"\d{4}", text.split()[0])
            ):
                cause = "has no year of four digits, so its order is open: give --time-format"
            found.append(Problem(name, where, text, cause, len(rows), row, kind == AMBIGUOUS))
    return found


def _one_field(records: Records, name: str) -> tuple[Floats, Bytes]:
    values, status = records.numbers([name])
    return values.reshape(-1), status.reshape(-1)


def read_times(records: Records, name: str, settings: Input) -> tuple[Floats, Bytes]:
    if (known := records.known_times()) is not None:
        return known, np.full(len(known), TIME, np.uint8)
    how = settings.time_format, settings.timezone, settings.date_order
    if settings.time_format or (JOINER in name and name not in records.fields):
        return parse_times(time_text(records, name), *how)
    cells = records.cells(name)
    if cells.text and len(cells.text) == len(records) and ":" in cells.text[0]:
        # Where the first is no number, few others are.
        seconds, status = parse_times(cells.text, *how)
        if len(rows := (status > MISSING).nonzero()[0]):
            numbers, found = parse_numbers(cells.text.take(rows), records.decimal)
            numbers, is_read = from_numbers(numbers, found, settings.timezone), found <= MISSING
            seconds[rows[is_read]], status[rows[is_read]] = numbers[is_read], found[is_read]
        return seconds, status
    seconds, status = _one_field(records, name)
    seconds = from_numbers(seconds, status, settings.timezone)
    if len(rows := (status > MISSING).nonzero()[0]):
        seconds[rows], status[rows] = parse_times(records.text(name).take(rows), *how)
    return seconds, status


def time_text(records: Records, name: str) -> Text:
    """That of one field, or of a date and a time of day, as in `date+time`."""
    if JOINER not in name or name in records.fields:
        return records.text(name)
    date, clock = map(records.text, name.split(JOINER, 1))
    bare = np.zeros(len(records), np.bool_)
    both = join_cells([(b"", date, bare), (b" ", clock, bare)], len(records))
    return replace(both, end=np.where(date.end > date.start, both.end, both.start))


def read_labels(records: Records, name: str, positive: str | None) -> tuple[Floats, list[Problem]]:
    """1 for an anomaly, 0 for a normal record, NaN for no label; other numbers as they are."""
    if (known := records.known_labels()) is not None:
        return known, []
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


def time_problems(records: Records, name: str, status: Bytes) -> list[Problem]:
    is_fine = not len(status) or status.max() <= MISSING
    return [] if is_fine else problems_in(records, name, status, _TIME_PROBLEMS)


def read_meters(records: Records, name: str) -> Array:
    """Each sample's kind and, for the sum of a histogram, the count that goes with it."""
    meters, hashes = np.zeros(len(records), METER), records.text(name).hashes()
    for kind, own in zip(_KINDS.values(), Text.of(_KINDS).hashes().tolist(), strict=True):
        meters["kind"][hashes == own] = kind
    if (meters["kind"] == SUM).any():
        meters["observations"] = _one_field(records, "count")[0]
    return meters
