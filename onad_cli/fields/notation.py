"""How a field writes its numbers, by its own evidence, and reading them so."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields

import numpy as np
from msgspec.structs import replace

from onad_cli.config.settings import Input
from onad_cli.core.text import number_text
from onad_cli.fields.field_names import is_code
from onad_cli.formats import units
from onad_cli.formats.csv.reader import CsvRecords
from onad_cli.formats.dialect import DECIMALS
from onad_cli.formats.numbers import (
    AMBIGUOUS,
    COMMA,
    EITHER,
    MISSING,
    NEITHER,
    NUMBER,
    UNREADABLE,
    UNSETTLED,
    parse_numbers,
)
from onad_cli.formats.records import Records
from onad_cli.formats.rows import inspect
from onad_cli.numerics.arrays import Bytes, Floats

ALL_OTHERS = "*"
"""In `decimal_marks`. It does not hold for a file that is separated by semicolons."""
_SAMPLED = 200
_NUMERAL = re.compile(r"\d[\d.,]*")
_GROUP_OR_FRACTION = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Whole numbers above this are nearer, as a ratio, to 1,000 than to 1.
_NEARER_A_THOUSAND = 32
# Squares of values beyond these, and their sums, leave the range of a float.
_LEAST, _MOST = 1e-25, 1e25
_LONGEST_UNIT = 12


@dataclass
class Notation:
    decimal_marks: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)

    def learn(self, records: Records, names: list[str]) -> None:
        first = records.split(_SAMPLED)[0]
        (values, status), marks = first.numbers(names), dict[str, str | None]()
        has_commas = records.decimal == EITHER
        for at, name in enumerate(names):
            kinds = set(status[:, at].tolist())
            if UNREADABLE in kinds and (unit := _unit(first, name, status[:, at])) is not None:
                self.units[name] = unit
            sizes = np.sort(np.abs(values[:, at][np.abs(values[:, at]) > 0]))
            if len(sizes) and not _LEAST < (middle := sizes[len(sizes) // 2]) < _MOST:
                self.scales[name] = 10.0 ** max(math.floor(math.log10(middle)), -307)
            is_numeric = name in self.units or kinds & {NUMBER, AMBIGUOUS} or kinds == {MISSING}
            if is_numeric and records.decimal in (UNSETTLED, EITHER):
                marks[name] = _decimal_mark(first.text(name).strings(), has_commas)
        if records.decimal in (UNSETTLED, EITHER):
            self._settle(marks, has_commas)

    def _settle(self, marks: dict[str, str | None], has_commas: bool) -> None:
        """A field with no evidence goes by the others, if they agree."""
        seen = {mark for mark in marks.values() if mark in ("point", "comma")}
        usual = seen.pop() if len(seen) == 1 else None
        for name, mark in marks.items():
            if mark == "" and has_commas:
                continue
            mark = (
                mark
                or (usual if has_commas or usual == "comma" else "point" if mark == "" else None)
                or "unknown"
            )
            if has_commas or mark != "point":
                self.decimal_marks.setdefault(name, mark)
        if not has_commas:
            self.decimal_marks.setdefault(ALL_OTHERS, "point")

    def added_to(self, settings: Input) -> Input:
        """What the config says goes first."""
        return replace(
            settings, **{name: own | getattr(settings, name) for name, own in vars(self).items()}
        )


def _decimal_mark(cells: list[str], has_commas: bool) -> str | None:
    """Empty if there is nothing to settle so far; None if there is, and no evidence."""
    votes, whole, is_open = Counter[str](), [], False
    for numeral in (found[0] for cell in cells if (found := _NUMERAL.search(cell))):
        marks = re.sub(r"\d", "", numeral)
        if not marks:
            whole.append(float(numeral))
        elif _GROUP_OR_FRACTION.fullmatch(numeral) and (has_commas or marks == ","):
            is_open = True
        else:
            is_repeated = len(marks) > 1 and len(set(marks)) == 1
            votes["point" if (marks[-1] == ".") != is_repeated else "comma"] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if whole and np.median(whole) > _NEARER_A_THOUSAND:
        return "none" if has_commas else "point"
    return None if is_open or not (whole or has_commas) else ""


def _unit(records: Records, name: str, status: Bytes) -> str | None:
    """The commonest, if most cells are a number with a unit of one quantity."""
    text = records.text(name).take(np.flatnonzero(status != MISSING))
    numbers, found, codes = units.split_units(text)
    has_number = np.isin(parse_numbers(numbers, EITHER)[1], (NUMBER, AMBIGUOUS))
    counts = np.bincount(codes[has_number], minlength=len(found))
    unit = found[int(counts.argmax())]
    if not counts.any():
        unit = "s"
    elif units.is_multiple(unit) and (status == NUMBER).any():
        unit = ""
    elif not units.is_known(unit):
        # `5xx` and `web1` are names. A unit that is not known stands apart, or is a sign.
        example = text[int(np.flatnonzero(has_number & (codes == counts.argmax()))[0])]
        is_apart = bool(re.search(r"\d\s+\S+$", example)) or (
            not unit[0].isascii() and not unit[0].isalpha()
        )
        if not is_apart or len(unit) > _LONGEST_UNIT:
            return None
    elif not text[int(np.argmax(codes == counts.argmax()))].rstrip().endswith(unit):
        return None
    is_read = units.parse_in_unit(text, unit, EITHER)[1] == NUMBER
    has_unit = (is_read & (status[status != MISSING] == UNREADABLE)).any()
    return unit if has_unit and is_read.mean() >= 0.9 and not is_code(name) else None


def _decimal_of(name: str, records: Records, settings: Input) -> int:
    if records.decimal not in (UNSETTLED, EITHER):
        return records.decimal
    marks = settings.decimal_marks
    mark = marks.get(name) or (marks.get(ALL_OTHERS) if records.decimal == UNSETTLED else None)
    if mark == "comma" and records.decimal == UNSETTLED:
        # With commas between the cells too, a point is still a point.
        return EITHER
    return DECIMALS.get(mark, UNSETTLED) if mark else records.decimal


def read_numbers(
    records: Records, names: list[str], settings: Input, are_numeric: bool = False
) -> tuple[Floats, Bytes]:
    """As `Records.numbers`, in each field's own notation. If they `are_numeric`, so is `1.5 K`."""
    usual = _decimal_of("", records, settings)
    marks = settings.decimal_marks
    decimals = [_decimal_of(n, records, settings) if n in marks else usual for n in names]
    if len(kinds := set(decimals)) > 1:
        shape = len(records), len(names)
        values, status = np.empty(shape), np.empty(shape, np.uint8)
        for kind in kinds:
            own = [at for at, decimal in enumerate(decimals) if decimal == kind]
            values[:, own], status[:, own] = records.with_decimal(kind).numbers(
                [names[at] for at in own]
            )
    else:
        values, status = records.with_decimal(next(iter(kinds), UNSETTLED)).numbers(names)
    are_odd = are_numeric and np.count_nonzero(status) and status.max() >= UNREADABLE
    for at, name in enumerate(names) if settings.units or are_odd else ():
        if (unit := settings.units.get(name, "" if are_odd else None)) is not None:
            again = (UNREADABLE, NUMBER) if units.is_multiple(unit) else (UNREADABLE,)
            if len(rows := np.flatnonzero(np.isin(status[:, at], again))):
                found = units.parse_in_unit(records.text(name).take(rows), unit, decimals[at])
                values[rows, at], status[rows, at] = found
    return values, status


def with_decimal_points(records: Records, settings: Input) -> Records:
    """For another format, where `1.417` would no longer be the thousands that it is here."""
    if not isinstance(records, CsvRecords):
        return records
    records = replace_fields(records, restated={})
    for name in records.fields:
        if (decimal := _decimal_of(name, records, settings)) in (COMMA, NEITHER):
            values, status = parse_numbers(text := records.verbatim(name), decimal)
            has_mark = inspect(text, b".,")[1] & ~inspect(text, b"%$")[1]
            rows = np.flatnonzero((status == NUMBER) & has_mark)
            records.restated[name] = text.replaced(rows, number_text(values[rows]))
    return records
