"""Which cells of a block are late fields, and which keys have only such fields."""

import functools
from collections.abc import Callable

import numpy as np

from onad_cli.alerting.incidents import TimesOf
from onad_cli.core.batch import Batch, Kind, LateCells
from onad_cli.core.limits import LATE_FIELDS
from onad_cli.core.names import matching
from onad_cli.core.results import Results
from onad_cli.core.text import Text, key_hashes
from onad_cli.engine.late import KINDS, cells_of, late_pipeline, score_cells
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.decoder import Decoded
from onad_cli.fields.field_names import is_bookkeeping, is_code
from onad_cli.fields.notation import read_numbers
from onad_cli.fields.values import NUMBER_PROBLEMS, problems_in
from onad_cli.formats.json_text import pairs_of
from onad_cli.formats.numbers import BOOLEAN, MISSING, NUMBER, UNREADABLE, parse_numbers
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Flags
from onad_cli.state.model import Model

Chosen = dict[str, Flags | None]
"""Fields, each with the rows in which it is late; None for all."""


class LateFields:
    """For a model whose features the user has not named."""

    def __init__(
        self, model: Model, main: Pipeline, frozen: bool, say_once: Callable[[str, str], None]
    ) -> None:
        self._model, self._main, self._frozen, self._say_once = model, main, frozen, say_once
        self._asked, self._others = model.request.merged(), set(model.other_fields)
        self._is_wanted = functools.lru_cache(LATE_FIELDS)(self._may_be_late)
        self._settings = model.config.input
        self._spare: dict[Kind, Pipeline | None] = {}
        declared = (*self._asked.input.categories, *self._asked.input.text)
        self._guessed = [
            column.name
            for column in main.columns
            if column.kind != "number" and main.keys.grouped and not is_code(column.name)
            if not any(matching(pattern, [column.name]) for pattern in declared)
        ]

    @classmethod
    def of(
        cls, model: Model, frozen: bool, say_once: Callable[[str, str], None]
    ) -> "LateFields | None":
        is_open = not (model.request.merged().input.features or model.config.input.metric_type)
        is_open = bool(model.config.buckets.templates) if model.config.buckets.every else is_open
        return cls(model, model.pipeline, frozen, say_once) if model.pipeline and is_open else None

    def _pipeline(self, kind: Kind) -> Pipeline | None:
        if kind not in self._model.late and kind not in self._spare:
            self._spare[kind] = late_pipeline(self._model.config, self._asked, kind)
        return self._model.late.get(kind) or self._spare[kind]

    def _may_be_late(self, name: str) -> bool:
        settings = self._model.config.input
        is_ignored = any(matching(pattern, [name]) for pattern in settings.ignore)
        return not (name in self._others or name.isdigit() or is_bookkeeping(name) or is_ignored)

    def separate(self, records: Records, decoded: Decoded) -> None:
        """Give the batch its late cells. What is taken here is no longer `unused`, or a problem."""
        batch, names = decoded.batch, list(filter(self._is_wanted, decoded.unused))
        if not (names or self._main.keys.grouped):
            return
        numeric = {n: parse_numbers(batch.texts[n])[1] == NUMBER for n in self._guessed}
        chosen: Chosen = dict.fromkeys(names) | {n: r for n, r in numeric.items() if r.any()}
        is_guest = self._guests(batch, numeric)
        if not ((chosen or is_guest.any()) and self._pipeline("number")):
            return
        for name in numeric.keys() & chosen.keys():
            text = batch.texts[name]
            batch.texts[name] = Text(
                text.data, text.start, np.where(numeric[name], text.start, text.end)
            )
        if is_guest.any():
            own = self._model.config.input.features
            chosen |= {name: is_guest | numeric.get(name, False) for name in own}
            self._excuse(records, decoded, is_guest)
        batch.late = self._cells(records, chosen, is_guest)
        decoded.unused = tuple(name for name in decoded.unused if name not in chosen)

    def _guests(self, batch: Batch, numeric: dict[str, Flags]) -> Flags:
        """A key gets the model's columns from its first record that has most of them."""
        if not self._main.keys.grouped or batch.buckets is not None:
            return np.zeros(len(batch), np.bool_)
        has = (~np.isnan(batch.values)).sum(axis=1)
        for name, text in batch.texts.items():
            has += (text.start < text.end) & ~numeric.get(name, np.False_)
        is_guest: Flags = 2 * has <= len(self._main.columns)
        if not is_guest.any():
            return is_guest
        hashes, rows = key_hashes(batch.keys), np.flatnonzero(is_guest)
        joined, first = np.unique(hashes[~is_guest], return_index=True)
        if len(joined) and not self._frozen:
            at = np.minimum(np.searchsorted(joined, hashes[rows]), len(joined) - 1)
            has_joined = np.flatnonzero(~is_guest)[first[at]] < rows
            is_guest[rows[has_joined & (joined[at] == hashes[rows])]] = False
        return is_guest & ~self._main.keys.knows(hashes)

    def _excuse(self, records: Records, decoded: Decoded, is_guest: Flags) -> None:
        """A guest's text is no fault in a field where other keys have numbers."""
        for name in {each.field for each in decoded.problems} & set(self._main.numbers):
            status = read_numbers(records, [name], self._settings)[1][:, 0]
            status[is_guest] = MISSING
            others = [each for each in decoded.problems if each.field != name]
            decoded.problems = others + problems_in(records, name, status, NUMBER_PROBLEMS)

    def _cells(self, records: Records, chosen: Chosen, is_guest: Flags) -> LateCells:
        names = sorted(chosen)
        numbers, status = read_numbers(records, names, self._settings)
        is_text = (status == UNREADABLE) | (status == BOOLEAN)
        is_text |= (status == NUMBER) & np.array(list(map(is_code, names)))
        is_cell = (status == NUMBER) | is_text
        if is_text.any() and not self._pipeline("category"):
            is_cell, is_text = status < MISSING, np.zeros_like(is_text)
        for at, name in enumerate(names):
            is_cell[:, at] &= True if chosen[name] is None else chosen[name]
        is_cell[:, ~self._admitted(names, is_cell)] = False
        rows, columns = np.nonzero(is_cell)
        texts, has_text = Text.empty(len(rows)), np.flatnonzero((is_text & is_cell).any(axis=0))
        if len(has_text):
            own = {f"{at:06}": records.text(names[at]) for at in has_text.tolist()}
            place = np.minimum(np.searchsorted(has_text, columns), len(has_text) - 1)
            texts = pairs_of(own, len(records)).values.take(rows * len(has_text) + place)
        stop = is_cell.sum(axis=1).cumsum()
        values = np.where(is_text[rows, columns], np.nan, numbers[rows, columns])
        is_feature = np.array([chosen[name] is not None for name in names], np.bool_)
        stands_in = (is_cell & (is_feature | is_guest[:, None])).any(axis=1)
        spans = (np.append(0, stop)[:-1], stop, is_guest, stands_in)
        return LateCells(*spans, Text.of(names).take(columns), values, texts)

    def _admitted(self, names: list[str], is_cell: Flags) -> Flags:
        known, first_rows = self._model.late_fields, is_cell.argmax(axis=0).tolist()
        is_new = is_cell.any(axis=0) & np.array([name not in known for name in names])
        for _, name in sorted((first_rows[at], names[at]) for at in np.flatnonzero(is_new)):
            if len(known) == LATE_FIELDS:
                limit = f"more than {LATE_FIELDS:,} fields have come late"
                self._say_once(
                    "late fields", f"{limit}: '{name}' and other new ones are not scored"
                )
                break
            if not self._frozen:
                known[name] = None
        return np.array([name in known for name in names], np.bool_)

    def score(self, batch: Batch, times_of: TimesOf, results: Results) -> None:
        model = self._model
        for kind in KINDS if batch.late else ():
            rows, cells = cells_of(batch, kind)
            if len(rows) and (pipeline := self._pipeline(kind)):
                if kind not in model.late and not self._frozen:
                    model.late[kind] = pipeline
                    model.configure()
                model.share_budget()
                score_cells(pipeline, rows, cells, self._frozen, times_of, results)
