"""What the scanner has found, as columns; and those joined with what it left to orjson."""

from collections.abc import Iterator

import numpy as np

from onad_cli.core.text import Text, as_bytes, number_text
from onad_cli.formats.columnar import Columns
from onad_cli.formats.json_text import unescaped
from onad_cli.formats.jsonl.scan import (
    BOOLEAN,
    ESCAPED,
    LONG_INTEGER,
    NUMBER,
    SPAN_BITS,
    TEXT,
    UNSEEN,
    Scan,
)
from onad_cli.formats.jsonl.shapes import ROOT, Graph
from onad_cli.formats.numbers import POINT, parse_numbers
from onad_cli.formats.object_columns import ObjectColumns
from onad_cli.formats.records import Cells
from onad_cli.numerics.arrays import Bytes, Flags, Floats, Ints
from onad_cli.numerics.jit import kernel

_BOOLEANS = ("false", "true")


@kernel
def _gather(kinds: Bytes, values: Floats, fields: Ints, out: Floats) -> bool:
    """Returns whether all are plain numbers."""
    are_numbers = True
    for row in range(len(out)):
        for at in range(len(fields)):
            out[row, at] = values[row, np.uint64(fields[at])]
            are_numbers &= kinds[row, np.uint64(fields[at])] == NUMBER
    return are_numbers


class ScannedColumns:
    def __init__(self, data: bytes, found: Scan, count: int, graph: Graph, names: dict[str, int]):
        self._data, self.count = data, count
        self._kinds, self._values = found.kinds[:count], found.values[:count]
        first_at, parent = found.first_at.tolist(), graph.parent.tolist()

        def place(field: int) -> list[int]:
            return [] if field == ROOT else [*place(parent[field]), first_at[field]]

        # An object that has only ever been empty is no field.
        has_cells = self._kinds[0].tolist()
        self._fields = {
            name: field
            for name, field in names.items()
            if first_at[field] != UNSEEN and (has_cells[field] or self._kinds[:, field].any())
        }
        self.fields = tuple(sorted(self._fields, key=lambda name: place(self._fields[name])))

    def plain_numbers(self, names: list[str]) -> Floats | None:
        if not all(name in self._fields for name in names):
            return None
        fields = np.array([self._fields[name] for name in names], np.int64)
        matrix = np.empty((self.count, len(names)))
        return matrix if _gather(self._kinds, self._values, fields, matrix) else None

    def _column(self, name: str, rows: slice) -> tuple[Bytes, Floats]:
        field = self._fields.get(name, ROOT)
        return self._kinds[rows, field].copy(), self._values[rows, field].copy()

    def _spans(self, values: Floats) -> Text:
        spans = values.view(np.int64)
        return Text(as_bytes(self._data), spans >> SPAN_BITS, spans & (1 << SPAN_BITS) - 1)

    def _numbers(self, kinds: Bytes, values: Floats) -> Floats:
        numbers = np.where((kinds == NUMBER) | (kinds == BOOLEAN), values, np.nan)
        if len(long := (kinds >= LONG_INTEGER).nonzero()[0]):
            numbers[long] = parse_numbers(self._spans(values[long]), POINT)[0]
        return numbers

    def _strings(self, kinds: Bytes, values: Floats) -> Text:
        return unescaped(self._spans(values)) if (kinds == ESCAPED).any() else self._spans(values)

    def cells(self, name: str, rows: slice) -> Cells:
        kinds, values = self._column(name, rows)
        if (is_text := _is_text(kinds)).all():
            return Cells(None, self._strings(kinds, values))
        at = is_text.nonzero()[0]
        text = self._strings(kinds[at], values[at]) if len(at) else None
        return Cells(self._numbers(kinds, values), text, at)

    def text(self, name: str, rows: slice) -> Text:
        kinds, values = self._column(name, rows)
        if (is_spelt := _is_text(kinds) | (kinds == LONG_INTEGER)).all():
            return self._strings(kinds, values)
        text = number_text(self._numbers(kinds, values))
        if len(at := (kinds == BOOLEAN).nonzero()[0]):
            text = text.replaced(at, Text.of(_BOOLEANS).take(values[at].astype(np.int64)))
        at = is_spelt.nonzero()[0]
        return text.replaced(at, self._strings(kinds[at], values[at]).packed())


def _is_text(kinds: Bytes) -> Flags:
    return (kinds == TEXT) | (kinds == ESCAPED)  # type: ignore[no-any-return]


class JoinedColumns:
    def __init__(self, scanned: ScannedColumns, others: ObjectColumns, is_scanned: Flags) -> None:
        self._parts: list[Columns] = [scanned, others]
        self._rows = is_scanned.nonzero()[0], (~is_scanned).nonzero()[0]
        self.count = len(is_scanned)
        in_order = self._parts if is_scanned[0] else self._parts[::-1]
        self.fields = tuple(dict.fromkeys(name for part in in_order for name in part.fields))

    def plain_numbers(self, names: list[str]) -> None:
        return None

    def _within(self, rows: slice) -> Iterator[tuple[Columns, slice, Ints]]:
        """Each part, its own rows among these, and where they stand."""
        for part, own in zip(self._parts, self._rows, strict=True):
            inside = slice(*np.searchsorted(own, [rows.start, rows.stop]).tolist())
            yield part, inside, own[inside] - rows.start

    def cells(self, name: str, rows: slice) -> Cells:
        numbers = np.full(rows.stop - rows.start, np.nan)
        text, has_text = Text.empty(len(numbers)), np.zeros(len(numbers), np.bool_)
        for part, inside, places in self._within(rows):
            cells = part.cells(name, inside)
            numbers[places] = np.nan if cells.numbers is None else cells.numbers
            if cells.text:
                places = places if cells.text_rows is None else places[cells.text_rows]
                text, has_text[places] = text.replaced(places, cells.text.packed()), True
        at = has_text.nonzero()[0]
        return Cells(numbers, text.take(at) if len(at) else None, at)

    def text(self, name: str, rows: slice) -> Text:
        text = Text.empty(rows.stop - rows.start)
        for part, inside, places in self._within(rows):
            text = text.replaced(places, part.text(name, inside).packed())
        return text
