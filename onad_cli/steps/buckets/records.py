"""Closed buckets as records."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from onad_cli.core.names import is_glob
from onad_cli.core.templates import KIND
from onad_cli.core.text import Text, as_bytes, number_text
from onad_cli.formats.json_text import escaped
from onad_cli.formats.records import Cells, Records
from onad_cli.formats.registry import Format
from onad_cli.formats.rows import join_cells, json_cells, json_rows, nulled
from onad_cli.numerics.arrays import Array, Flags, Floats

TIME = "time"


@dataclass(kw_only=True)
class BucketRecords(Records):
    origin: Format
    starts: Floats
    keys: dict[str, Text]
    measures: dict[str, Floats]
    label: str | None
    """One of the `measures`: the highest of the records' labels."""
    kinds: dict[str, Floats]
    """The counts of templates. JSON leaves out those that are 0."""
    facts: Array
    is_partial: Flags
    """The input began or ended within its interval."""

    @property
    def format(self) -> Format:  # type: ignore[override]
        return self.origin

    @property
    def has_fixed_fields(self) -> bool:  # type: ignore[override]
        return KIND not in self.derived and not any(map(is_glob, self.derived))

    @property
    def fields(self) -> tuple[str, ...]:
        return (TIME, *self.keys, *self.measures, *self.kinds)

    def where(self, row: int) -> str:
        return f"the bucket of {self.row(row).text(TIME)[0]}"

    def known_times(self) -> Floats:
        return self.starts

    def known_labels(self) -> Floats | None:
        return self.measures.get(self.label or "")

    def cells(self, name: str) -> Cells:
        numbers = self.measures.get(name, self.kinds.get(name))
        return Cells(text=self.text(name)) if numbers is None else Cells(numbers)

    def text(self, name: str) -> Text:
        if name == TIME:
            starts, codes = np.unique(self.starts, return_inverse=True)
            unit = "ms" if (starts % 1).any() else "s"
            moments = np.round(starts * 1000).astype("datetime64[ms]")
            texts = np.datetime_as_string(moments, unit, "UTC").astype(bytes)  # type: ignore[call-overload]
            first = texts.itemsize * codes
            return Text(as_bytes(texts), first, first + np.char.str_len(texts)[codes])
        numbers = self.measures.get(name, self.kinds.get(name))
        return (
            self.keys.get(name, Text.empty(len(self))) if numbers is None else number_text(numbers)
        )

    def as_json(self) -> Text:
        bare, names = np.zeros(len(self), np.bool_), (TIME, *self.keys, *self.measures)
        cells = [(self.text(TIME), ~bare)]
        cells += [json_cells(text, text.start == text.end, True) for text in self.keys.values()]
        cells += [(nulled(number_text(v), ~np.isfinite(v)), bare) for v in self.measures.values()]
        whole = json_rows(names, cells, len(self))
        if not self.kinds:
            return whole
        rows, columns = np.nonzero((counts := np.column_stack(list(self.kinds.values()))) > 0)
        name = b",", escaped(Text.of(self.kinds)).take(columns), np.ones(len(rows), np.bool_)
        each = join_cells([name, (b":", number_text(counts[rows, columns]), ~name[2])], len(rows))
        parts = [(b"", Text(whole.data, whole.start, whole.end - 1), bare)]
        parts += [
            (b"", each.grouped(rows, np.arange(len(self))), bare),
            (b"}", Text.empty(len(self)), bare),
        ]
        return join_cells(parts, len(self))

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.starts = self.starts[rows]
        part.facts = self.facts[rows]
        part.is_partial = self.is_partial[rows]
        part.keys = {name: text.take(rows) for name, text in self.keys.items()}
        part.measures, part.kinds = (
            {n: v[rows] for n, v in d.items()} for d in (self.measures, self.kinds)
        )
        return part
