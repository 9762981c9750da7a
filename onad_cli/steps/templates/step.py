"""The step that gives each record its template."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from onad_cli.config.settings import Input
from onad_cli.core.errors import Notify
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import find_field
from onad_cli.core.templates import GRAVE, KIND, TEMPLATE, TEMPLATE_ID
from onad_cli.core.text import Text, as_bytes
from onad_cli.fields.field_names import is_time, message_rank
from onad_cli.fields.spelling import in_any_case
from onad_cli.formats.numbers import UNREADABLE
from onad_cli.formats.records import Records
from onad_cli.formats.times import TIME, parse_times
from onad_cli.numerics.arrays import Array, Ints
from onad_cli.steps.step import Step
from onad_cli.steps.templates.known import KnownTemplates
from onad_cli.steps.templates.levels import are_errors
from onad_cli.steps.templates.masking import Words
from onad_cli.steps.templates.table import ID_BYTES, ROOM_A_ROW, Found, assign

# No log has so many kinds in so few lines.
_FEWEST_LINES_TO_DOUBT = 500


class Owner(Protocol):
    templates: KnownTemplates | None


class Templates(Step):
    def __init__(self, owner: Owner, asked: Input, frozen: bool, notify: Notify) -> None:
        self._owner, self._asked, self._frozen, self._notify = owner, asked, frozen, notify
        self._known, self._words = owner.templates, Words.scratch()
        self._lines = self._new = 0

    def feed(self, records: Records, prepared: object = None) -> Iterable[Records]:
        if (known := self._known_for(records) if len(records) else None) is None:
            return [records]
        messages, rows = in_any_case(records, [known.field]).text(known.field), len(records)
        slot, end = np.empty((2, rows), np.int64)
        is_new, has_words, has_exception = np.zeros((3, rows), np.bool_)
        ids, texts = (np.empty(rows * size, np.uint8) for size in (ID_BYTES, ROOM_A_ROW))
        found = Found(slot, is_new, has_words, has_exception, ids, texts, end)
        before = known.records
        assign(known.table, messages.spans, self._words, not self._frozen, found)
        if not self._frozen:
            self._note_sights(known, records, found, before)
        start = np.append(0, end[:-1])
        data = as_bytes(texts[: end[-1]])
        first = ID_BYTES * np.arange(rows)
        plain = np.minimum(start + len(GRAVE), end)
        graded = np.where(has_exception | are_errors(records, messages), start, plain)
        records.derived = {
            TEMPLATE_ID: Text(as_bytes(ids), first, first + ID_BYTES * (slot >= 0)),
            TEMPLATE: Text(data, plain, end),
            KIND: Text(data, np.where(has_words, graded, end), end),
        }
        self._doubt(known.field, rows, int(is_new.sum()))
        return [records]

    def _known_for(self, records: Records) -> KnownTemplates | None:
        if self._known is None and (field := self._message_field(records)):
            self._known = KnownTemplates(field)
            self._owner.templates = None if self._frozen else self._known
        return self._known

    def _message_field(self, records: Records) -> str | None:
        """In the first record that has any: text of a telling name, or else prose."""
        if self._asked.message:
            return find_field(self._asked.message, records.fields) or self._asked.message
        first, found = records.split(WARM_UP)[0], []
        names = [name for name in first.fields if name not in first.format.unwatched]
        is_text = first.numbers(names)[1] == UNREADABLE
        for at in np.flatnonzero(is_text.any(axis=0)).tolist():
            rank, text, rows = message_rank(names[at]), first.text(names[at]), is_text[:, at]
            if rank is None:
                rows &= parse_times(text, None, None)[1] != TIME
                rows &= np.array([cell.count(" ") >= 2 for cell in text.strings()])
            if rows.any():
                found.append((int(rows.argmax()), rank is None, rank or 0, names[at]))
        return min(found)[-1] if found else None

    def _note_sights(
        self, known: KnownTemplates, records: Records, found: Found, before: int
    ) -> None:
        seen_at = known.table.entries["seen_at"][: known.size]
        slots, new = np.flatnonzero(seen_at > before), np.flatnonzero(found.is_new)
        name = self._asked.time or next(filter(is_time, records.fields), "")
        times = in_any_case(records, [name]).text(name)

        def sights(rows: Ints) -> Array:
            pairs = zip(times.take(rows).strings(), rows.tolist(), strict=True)
            return np.array([t[:40] or f"record {before + row + 1:,}" for t, row in pairs], object)

        known.last_seen[slots] = sights(seen_at[slots] - before - 1)
        if len(new):
            known.first_seen[found.slot[new]] = sights(new)

    def _doubt(self, field: str, lines: int, new: int) -> None:
        was_doubtful = 2 * self._new > self._lines >= _FEWEST_LINES_TO_DOUBT
        if not was_doubtful:
            self._lines, self._new = self._lines + lines, self._new + new
            if (
                2 * self._new > self._lines >= _FEWEST_LINES_TO_DOUBT
                and message_rank(field) is not None
            ):
                problem = f"most values of '{field}' are each of a kind of their own"
                self._notify(f"{problem}, so a new kind is no news: is this a log?")
