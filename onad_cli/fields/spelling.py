"""A field goes by its name in any letter case, record by record; a value, in any Unicode form."""

import functools
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from onad_cli.core.names import folded, is_glob
from onad_cli.core.text import Text
from onad_cli.formats.numbers import MISSING
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import kernel

# No combining character starts with a lower byte in UTF-8.
_FIRST_MARK = 0xCC
Spellings = dict[str, list[str]]
"""For a name, the fields that stand for it. In each record, the first that has a value counts."""


@functools.lru_cache(maxsize=16)
def spellings_of(
    names: tuple[str, ...], fields: tuple[str, ...], distinct: frozenset[str] = frozenset()
) -> Spellings:
    """`distinct` are fields known to be no other spelling of anything."""
    taken, present = {*names, *distinct}, set(fields)
    others: Spellings = {}
    for field in sorted(present - taken):
        others.setdefault(folded(field), []).append(field)
    return {name: [name] * (name in present) + others.get(folded(name), []) for name in names}


@dataclass(kw_only=True)
class _Respelt(Records):
    inner: Records
    spellings: Spellings

    @property
    def fields(self) -> tuple[str, ...]:
        return self.inner.fields

    def text(self, name: str) -> Text:
        text, *others = map(self.inner.text, self.spellings.get(name) or [name])
        for other in others:
            rows = np.flatnonzero((text.start == text.end) & (other.start < other.end))
            text = text.replaced(rows, other.take(rows).packed())
        return text

    def known_times(self) -> Floats | None:
        return self.inner.known_times()

    def key_part(self, entry: str, below: str = "") -> Text:
        is_whole = is_glob(entry) or entry in self.inner.derived
        return self.inner.key_part(entry, below) if is_whole else self.text(below + entry)

    def numbers(self, names: list[str]) -> tuple[Floats, Bytes]:
        choices = [self.spellings.get(name) or [name] for name in names]
        inner = self.inner.with_decimal(self.decimal)
        values, status = inner.numbers([first for first, *_ in choices])
        for column, (_, *others) in enumerate(choices):
            for other in others:
                rows = status[:, column] == MISSING
                found = inner.numbers([other])
                values[rows, column], status[rows, column] = found[0][rows, 0], found[1][rows, 0]
        return values, status


def respelt(records: Records, spellings: Spellings) -> Records:
    """The same records, in which each name finds its fields."""
    if all(fields in ([], [name]) for name, fields in spellings.items()):
        return records
    return _Respelt(
        source=records.source,
        lines=records.lines,
        decimal=records.decimal,
        inner=records,
        spellings=spellings,
    )


def in_any_case(records: Records, names: Sequence[str], distinct: Collection[str] = ()) -> Records:
    return respelt(records, spellings_of(tuple(names), records.fields, frozenset(distinct)))


def composed(text: Text) -> Text:
    """In Unicode's form NFC, so that an accent is the same however it was saved."""
    if text.data.max(initial=0) < _FIRST_MARK or not len(rows := _with_marks(text)):
        return text
    names, codes = text.take(rows).distinct()
    return text.replaced(rows, Text.of(unicodedata.normalize("NFC", n) for n in names).take(codes))


@kernel
def _find_marks(data: Bytes, start: Ints, end: Ints, rows: Ints) -> int:
    count = 0
    for row in range(len(start)):
        highest = 0
        for byte in data[start[row] : end[row]]:
            highest = max(highest, byte)
        rows[count] = row
        count += highest >= _FIRST_MARK
    return count


def _with_marks(text: Text) -> Ints:
    rows = np.empty(len(text), np.int64)
    return rows[: _find_marks(*text.spans, rows)]
