"""What a model keeps of its templates, and how they are saved."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Self

import msgspec
import numpy as np

from onad_cli.config.values import Options
from onad_cli.core.limits import TEMPLATES
from onad_cli.steps.templates.masking import MOST_WORDS, TEXT_BYTES
from onad_cli.steps.templates.table import ID_BYTES, Table

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 60)]


class Template(msgspec.Struct, array_like=True):
    id: Annotated[str, msgspec.Meta(pattern=r"^t[0-9a-f]{10}\Z")]
    text: str
    count: Count
    first_seen: str
    last_seen: str
    """The record's time as it was written, or else its number."""
    seen_at: Count
    words: Annotated[bytes, msgspec.Meta(max_length=4 * MOST_WORDS)]


class SavedTemplates(Options, frozen=True, kw_only=True):
    field: str
    records: Count
    entries: Annotated[tuple[str, ...], msgspec.Meta(max_length=TEMPLATES)]
    """Each a `Template` as JSON, which is far quicker to write than YAML."""


class KnownTemplates:
    def __init__(self, field: str, records: int = 0, templates: Sequence[Template] = ()) -> None:
        self.field, self.table = field, Table.empty()
        self.first_seen, self.last_seen = np.full((2, TEMPLATES), "", object)
        self.table.registers[0] = len(templates), records
        for slot, each in enumerate(templates):
            text, words = each.text.encode()[:TEXT_BYTES], np.frombuffer(each.words, "<i4")
            entry = int(each.id[1:], 16), len(words), len(text), each.count, each.seen_at
            self.table.entries[slot], self.table.words[slot, : len(words)] = entry, words
            self.table.texts[slot, : len(text)] = np.frombuffer(text, np.uint8)
            self.first_seen[slot], self.last_seen[slot] = each.first_seen, each.last_seen

    @property
    def size(self) -> int:
        return int(self.table.registers["used"][0])

    @property
    def records(self) -> int:
        return int(self.table.registers["clock"][0])

    def all(self) -> list[Template]:
        table = self.table
        return [
            Template(
                f"t{own_id:0{ID_BYTES - 1}x}",
                table.texts[slot, :size].tobytes().decode(errors="replace"),
                count,
                self.first_seen[slot],
                self.last_seen[slot],
                seen_at,
                table.words[slot, :words].astype("<i4").tobytes(),
            )
            for slot, (own_id, words, size, count, seen_at) in enumerate(
                table.entries[: self.size].tolist()
            )
        ]

    def saved(self) -> SavedTemplates:
        entries = tuple(msgspec.json.encode(each).decode() for each in self.all())
        return SavedTemplates(field=self.field, records=self.records, entries=entries)

    @classmethod
    def restored(cls, saved: SavedTemplates) -> Self:
        templates = [msgspec.json.decode(each, type=Template) for each in saved.entries]
        return cls(saved.field, saved.records, templates)

    def joined(self, copies: Iterable[Self]) -> Self:
        """With all that copies of it have learned, each from other records."""
        before, records = {each.id: each.count for each in self.all()}, self.records
        merged = {each.id: each for each in self.all()}
        for copy in copies:
            records += copy.records - self.records
            for each in copy.all():
                if (known := merged.setdefault(each.id, each)) is not each:
                    known.count += max(each.count - before.get(each.id, 0), 0)
                    known.first_seen = min(known.first_seen, each.first_seen)
                    known.last_seen = max(known.last_seen, each.last_seen)
        commonest = sorted(merged.values(), key=lambda each: -each.count)[:TEMPLATES]
        kept = {each.id for each in commonest}
        return type(self)(self.field, records, [t for t in merged.values() if t.id in kept])
