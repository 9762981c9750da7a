"""Parsed JSON values as flat columns: `{"a": {"b": [7]}}` has the field `a.b.0`."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from operator import itemgetter
from typing import Any

import numpy as np
import orjson

from onad_cli.core.errors import UsageError
from onad_cli.core.limits import COLUMNS, NESTING, PATH_CHARACTERS
from onad_cli.core.text import Text
from onad_cli.formats.records import Cells
from onad_cli.numerics.arrays import Floats, Ints

EXACT_INTEGERS = 2**53
_NOTHING = type(None)
# The journal writes it as an array of bytes if any is not printable.
JOURNAL_TEXT, _COLOUR = "MESSAGE", re.compile(rb"\x1b\[[\d;]*m")
_NUMBERS = frozenset((float, int))
_SCALARS = frozenset((float, int, bool, str, _NOTHING))


_NO_COLUMN: tuple[Any, ...] = (), (), {_NOTHING}
TOO_DEEP = f"nested deeper than the limit of {NESTING} levels"


class OversizedError(Exception):
    def __init__(self, causes: dict[int, str]) -> None:
        self.causes = causes
        """By row."""


def _why_oversized(record: Any) -> str | None:
    fields, open_parts = 0, [(record, 0, 1)]
    while open_parts:
        part, path, depth = open_parts.pop()
        fields += len(part) - (depth > 1 and len(part) > 0)
        if depth > NESTING:
            return TOO_DEEP
        if fields > COLUMNS:
            return f"more fields than the limit of {COLUMNS:,}"
        if path > PATH_CHARACTERS:
            return f"an object's path is longer than the limit of {PATH_CHARACTERS:,} characters"
        open_parts += (
            (member, path + (depth > 1) + len(str(key)), depth + 1)
            for key, member in (part.items() if type(part) is dict else enumerate(part))
            if type(member) in (dict, list)
        )
    return None


@functools.lru_cache(COLUMNS, typed=True)
def field_name(parent: str | None, key: Any, is_index: bool) -> str:
    """A bare array's columns count from 1, like those of CSV without a header."""
    name = f"{parent}.{key}" if parent is not None else str(key + 1 if is_index else key)
    return name if name.isascii() else name.encode(errors="replace").decode()


def scalar_text(value: Any) -> str:
    """A value as text, such that `1`, `1.0` and `"1"` are one key."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return orjson.dumps(value + 0.0).decode().removesuffix(".0").removesuffix("null")
    return str(value)


class ObjectColumns:
    """The columns of a list of objects or arrays. Work is linear, however uneven they are.

    Raises OversizedError if some are past a limit, before they have cost much.
    """

    def __init__(self, objects: Sequence[Any]) -> None:
        self.count = len(objects)
        self._columns: dict[str, tuple[Ints, Sequence[Any], set[type]]] = {}
        self._unchecked: Sequence[Any] = objects
        self._parts = 0
        self._gather(np.arange(self.count), objects, None, 0)
        self.fields = tuple(self._columns)

    def _gather(self, rows: Ints, values: Sequence[Any], name: str | None, depth: int) -> None:
        types = set(map(type, values))
        if list in types and name == JOURNAL_TEXT:
            values = list(map(_as_text, values))
            types = set(map(type, values))
        if types <= _SCALARS:
            if name is not None:
                self._store(name, rows, values, types)
            return
        for kind in filter(types.__contains__, (dict, list)):
            chosen = [type(value) is kind for value in values] if len(types) > 1 else []
            these = (rows[chosen], list(compress(values, chosen))) if chosen else (rows, values)
            self._descend(*these, name, depth + 1)
        if types - {dict, list, _NOTHING}:
            chosen = [type(value) not in (dict, list) for value in values]
            scalars = [v if type(v) in _SCALARS else _plain(v) for v in compress(values, chosen)]
            self._gather(rows[chosen], scalars, name, depth)

    def _descend(self, rows: Ints, values: Sequence[Any], name: str | None, depth: int) -> None:
        lengths, is_list = set(map(len, values)), isinstance(values[0], list)
        self._count_parts(max(lengths), depth > NESTING or len(name or "") > PATH_CHARACTERS)
        for key, its_rows, its_values in _members(rows, values, len(lengths) == 1):
            own = field_name(name, key, is_list)
            if len(its_values) == 1 and (kind := type(its_values[0])) in _SCALARS:
                self._store(own, its_rows, its_values, {kind})
            else:
                self._gather(its_rows, its_values, own, depth)

    def _count_parts(self, more: int, is_suspect: bool) -> None:
        """No record has more fields than the widest parts add up to, so few blocks need a check."""
        self._parts += more
        if is_suspect or self._parts > COLUMNS:
            objects, self._unchecked = self._unchecked, ()
            causes = enumerate(map(_why_oversized, objects))
            if found := {row: cause for row, cause in causes if cause}:
                raise OversizedError(found)

    def _store(self, name: str, rows: Ints, values: Sequence[Any], types: set[type]) -> None:
        if name in self._columns:
            # A dotted key and a nested path of the same name: each record keeps the one it has.
            old_rows, old_values, old_types = self._columns[name]
            pairs = [*zip(old_rows, old_values, strict=True), *zip(rows, values, strict=True)]
            present = dict(sorted(((r, v) for r, v in pairs if v is not None), key=_row_then_text))
            rows, values = np.array(list(present), np.int64), list(present.values())
            types = types | old_types
        self._columns[name] = rows, values, types

    def values(self, name: str) -> Sequence[Any]:
        if name not in self._columns:
            return [None] * self.count
        rows, values, _ = self._columns[name]
        if len(rows) == self.count:
            return values
        spread: list[Any] = [None] * self.count
        for row, value in zip(rows.tolist(), values, strict=True):
            spread[row] = value
        return spread

    def plain_numbers(self, names: list[str]) -> Floats | None:
        columns = []
        for name in names:
            rows, values, types = self._columns.get(name, _NO_COLUMN)
            if len(rows) != self.count or not types <= _NUMBERS:
                return None
            columns.append(values)
        try:
            matrix = np.array(columns, float).reshape(len(names), self.count)
        except OverflowError:
            return None
        is_finite = np.count_nonzero(np.isfinite(matrix)) == matrix.size
        return np.add(matrix.T, 0.0, order="C") if is_finite else None

    def cells(self, name: str, wanted: slice) -> Cells:
        if name not in self._columns:
            return Cells()
        rows, values, types = self._columns[name]
        if (count := wanted.stop - wanted.start) < self.count:
            inside = slice(*np.searchsorted(rows, [wanted.start, wanted.stop]).tolist())
            rows, values = rows[inside] - wanted.start, values[inside]
        if types == {str}:
            return Cells(None, Text.of(values), rows)
        text, text_rows = None, None
        if str in types:
            at = _positions(list(map(type, values)), str)
            text, text_rows, values = Text.of(values[p] for p in at), rows[at], list(values)
            for position in at:
                values[position] = None
        numbers = np.full(count, np.nan)
        try:
            numbers[rows] = np.array(values, np.float64)
        except OverflowError:
            raise UsageError(f"field '{name}' holds a number too large for a float") from None
        return Cells(numbers, text, text_rows)

    def text(self, name: str, rows: slice) -> Text:
        values = self.values(name)[rows]
        is_text = name in self._columns and self._columns[name][2] == {str}
        is_full = is_text and len(self._columns[name][0]) == self.count
        return Text.of(values if is_full else map(scalar_text, values))

    def rows_with_huge_floats(self) -> set[int]:
        """orjson makes one of an integer past 64 bits."""
        return {
            int(row)
            for rows, values, types in self._columns.values()
            if float in types and (types != {float} or not max(map(abs, values)) < 2**63)
            for row, value in zip(rows, values, strict=True)
            if type(value) is float and abs(value) >= 2**63
        }


def _as_text(value: Any) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        if type(value) is list:
            return _COLOUR.sub(b"", bytes(value)).decode(errors="replace")
    return value


def _positions(items: list[Any], wanted: Any) -> list[int]:
    found = [-1]
    with contextlib.suppress(ValueError):
        while True:
            found.append(items.index(wanted, found[-1] + 1))
    return found[1:]


def _row_then_text(pair: tuple[int, Any]) -> tuple[int, str]:
    return pair[0], str(pair[1])


def _plain(value: Any) -> Any:
    """A value that did not come from JSON, such as a numpy number or a datetime."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    return None if str(value) in ("NaT", "<NA>") else str(value)


def _members(
    rows: Ints, values: Sequence[Any], is_even: bool
) -> Iterator[tuple[Any, Ints, Sequence[Any]]]:
    """For each key or index of these objects or arrays: the rows that have it, and its values."""
    is_list = isinstance(values[0], list)
    keys = list(range(len(values[0])) if is_list else values[0])
    if len(values) == 1:
        return ((key, rows, (values[0][key],)) for key in keys)
    if is_even:
        try:
            columns = [list(map(itemgetter(key), values)) for key in keys]
        except KeyError:
            pass
        else:
            return zip(keys, repeat(rows), columns)
    places: defaultdict[Any, list[int]] = defaultdict(list)
    found: defaultdict[Any, list[Any]] = defaultdict(list)
    for place, value in enumerate(values):
        for key, member in enumerate(value) if is_list else value.items():
            places[key].append(place)
            found[key].append(member)
    return ((key, rows[places[key]], found[key]) for key in found)
