"""What each field holds, counted over some records."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.errors import OnadError
from onad_cli.core.limits import COLUMNS, WARM_UP
from onad_cli.core.names import folded
from onad_cli.fields.notation import Notation, read_numbers
from onad_cli.fields.spelling import Spellings, respelt
from onad_cli.fields.values import Problem, time_problems
from onad_cli.formats.numbers import AMBIGUOUS, BOOLEAN, MISSING, UNREADABLE
from onad_cli.formats.records import Records
from onad_cli.formats.registry import JSONL
from onad_cli.formats.times import TIME, date_order_of, parse_times
from onad_cli.numerics.arrays import Bytes, Floats

_SAMPLED_TEXTS = 2000
# Independent values give 2, and 30 of them less than this about once in 10,000 tries.
_MOST_ORDERED_RATIO = 0.8
# A clock's steps all go one way, but for a few that are out of order.
_EARLIEST_EPOCH, _STEADY = 1e7, 0.6
Content = Literal["nothing", "number", "time", "category", "text"]


@dataclass
class Tally:
    numbers: int = 0
    booleans: int = 0
    """Among the numbers."""
    times: int = 0
    others: int = 0
    all_whole: bool = True
    counts_up: bool = True
    last: float | None = None
    sample: list[str] = field(default_factory=list)
    """The first cells that are not numbers."""
    first_numbers: list[float] = field(default_factory=list)
    time_problem: Problem | None = None
    first_record: int = 0
    date_order: str | None = None

    @property
    def content(self) -> Content:
        if self.times > max(self.numbers, self.others):
            return "time"
        if self.numbers >= self.others:
            return "number" if self.numbers else "nothing"
        is_prose = sum(cell.count(" ") >= 2 for cell in self.sample) * 2 > len(self.sample)
        return "text" if is_prose or self.is_unique else "category"

    @property
    def is_unique(self) -> bool:
        return len(self.sample) >= 10 and len(set(self.sample)) > 0.95 * len(self.sample)

    @property
    def is_counter(self) -> bool:
        return self.counts_up and len(self.first_numbers) >= WARM_UP

    @property
    def may_be_times(self) -> bool:
        """Whether its numbers are as large as seconds since 1970, or keep to one direction."""
        steps = np.sign(np.diff(self.first_numbers))
        is_large = min(self.first_numbers, default=math.inf) >= _EARLIEST_EPOCH
        return is_large or abs(steps.sum()) >= _STEADY * np.abs(steps).sum()

    @property
    def is_ordered(self) -> bool:
        """Whether each of the first numbers leans on the one before, by von Neumann's ratio."""
        if len(self.first_numbers) < WARM_UP:
            return False
        values = np.array(self.first_numbers) / (max(map(abs, self.first_numbers)) or 1.0)
        return bool(np.mean(np.diff(values) ** 2) < _MOST_ORDERED_RATIO * values.var())


class Census:
    def __init__(self, settings: Input) -> None:
        self._settings = settings
        roles = (settings.time, settings.label, *settings.group_by)
        self._written = {*roles, *settings.features, *settings.categories, *settings.text}
        self.fields: dict[str, Tally] = {}
        self.records = 0
        self.has_fixed_fields = False
        self.format, self.notation = JSONL, Notation()
        self.message: str | None = None
        """The field that templates were learned from."""

    def add(self, records: Records) -> None:
        self.has_fixed_fields |= records.has_fixed_fields
        self.format = records.format
        spellings = self._spellings(records)
        records, names = respelt(records, spellings), list(spellings)
        if len(self.fields.keys() | names) > COLUMNS:
            raise OnadError(f"{records.source}: more fields than the limit of {COLUMNS:,}")
        if new := [name for name in names if name not in self.fields]:
            self.notation.learn(records, new)
        values, status = read_numbers(records, names, self.notation.added_to(self._settings))
        for column, name in enumerate(names):
            first = self.records + int(np.append(status[:, column] != MISSING, True).argmax())
            tally = self.fields.setdefault(name, Tally(first_record=first))
            self._count(tally, records, name, values[:, column], status[:, column])
        self.records += len(records)

    def _spellings(self, records: Records) -> Spellings:
        """Names that differ only in letter case are one field, unless some record has both.

        It goes by the name that the config has for it, or else by its commonest.
        """
        alike: Spellings = {}
        for name in dict.fromkeys([*self.fields, *records.fields]):
            alike.setdefault(folded(name), []).append(name)
        spellings, present = Spellings(), set(records.fields)
        for names in alike.values():
            if len(names) > 1 and names[0] not in self.fields:
                counts = dict(
                    zip(names, (records.numbers(names)[1] != MISSING).sum(0), strict=True)
                )
                names.sort(key=lambda name: (name not in self._written, -counts[name]))
            for own in filter(present.__contains__, names):
                is_apart = (
                    own == names[0] or own in self.fields or _occur_together(records, names[0], own)
                )
                spellings.setdefault(own if is_apart else names[0], []).append(own)
        position = {name: at for at, name in enumerate(records.fields)}
        return dict(sorted(spellings.items(), key=lambda item: min(position[n] for n in item[1])))

    def _count(
        self, tally: Tally, records: Records, name: str, values: Floats, status: Bytes
    ) -> None:
        numbers = values[status < MISSING]
        tally.numbers += len(numbers) + int((status == AMBIGUOUS).sum())
        tally.booleans += int((status == BOOLEAN).sum())
        tally.first_numbers += numbers[: WARM_UP - len(tally.first_numbers)].tolist()
        if len(numbers) and tally.all_whole:
            tally.all_whole = bool((numbers == np.round(numbers)).all())
            run = numbers if tally.last is None else np.append(tally.last, numbers)
            tally.counts_up &= tally.all_whole and bool((run[1:] - 1 == run[:-1]).all())
            tally.last = float(numbers[-1])
        if not len(rows := np.flatnonzero(status == UNREADABLE)):
            return
        if len(tally.sample) >= _SAMPLED_TEXTS and tally.content != "number":
            tally.times += len(rows) * (tally.content == "time")
            tally.others += len(rows) * (tally.content != "time")
            return
        text = records.text(name).take(rows)
        settings = self._settings
        if not tally.sample:
            tally.date_order = settings.date_order or date_order_of(text)
        kinds = parse_times(text, settings.time_format, None, tally.date_order)[1]
        is_time = (kinds == TIME) | (kinds == AMBIGUOUS)
        tally.times += int(is_time.sum())
        tally.others += int((~is_time).sum())
        tally.sample += text.take(slice(0, _SAMPLED_TEXTS - len(tally.sample))).strings()
        by_row = np.full(len(records), TIME, np.uint8)
        by_row[rows] = kinds
        problems = time_problems(records, name, by_row)
        tally.time_problem = tally.time_problem or (problems[-1] if problems else None)


def _occur_together(records: Records, first: str, second: str) -> bool:
    if records.has_fixed_fields:
        return first in records.fields
    return bool((records.numbers([first, second])[1] != MISSING).all(axis=1).any())
