"""The base of all transformers: column routing, and the schedule of those that learn."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch, Column, Kind, numeric
from onad_cli.core.limits import COLUMNS, WARM_UP
from onad_cli.core.text import Text, Words
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints, Selection
from onad_cli.numerics.counting import count_up
from onad_cli.numerics.keyed import Keyed, counts
from onad_cli.stages.stage import Mode, Rows, Stage, StageOptions, TrainingSet


class TransformerOptions(StageOptions, frozen=True, kw_only=True):
    remainder: Annotated[
        Literal["passthrough", "drop"], doc("What happens to the other columns.")
    ] = "passthrough"


class LearnerOptions(TransformerOptions, frozen=True, kw_only=True):
    freeze_after: Annotated[
        Annotated[int, doc("", ge=1)] | None, doc("Stop learning after this many records.")
    ] = None
    reset_every: Annotated[
        Annotated[int, doc("", ge=1)] | None, doc("Start afresh after every so many records.")
    ] = None
    order: Annotated[
        Literal["transform_first", "learn_first"],
        doc("With learn_first, a record is learned before it is transformed."),
    ] = "transform_first"


class AdderOptions(TransformerOptions, frozen=True, kw_only=True):
    keep: Annotated[bool, doc("Keep the source columns beside the new ones.")] = True


class Out(NamedTuple):
    """What a transformer's kernel fills: a cell for each row and column that it makes."""

    values: Floats
    notes: Floats
    """The same shape, if the stage sets `keeps_notes`."""


class NewColumns(NamedTuple):
    values: Floats
    notes: Floats | None = None
    names: Array | None = None
    texts: dict[str, Text] | None = None
    tokens: dict[str, Words] | None = None


class Transformer(Stage):
    """By default it changes number columns in place; `produce` makes it add or replace some."""

    Options: ClassVar[type[StageOptions]] = TransformerOptions
    keeps_notes: ClassVar[bool] = False
    invertible = False
    """Whether `undo` can take an expected value back to the input's units."""
    varying_names = False
    """Whether `name_cells` has something to say."""
    names_grow = False
    """Whether new names can turn up as it learns."""
    placeholders: tuple[str, ...] = ()
    """The columns that it makes for such names."""

    def setup(self) -> None:
        self.made, self.in_place, self._keeps_taken = self.taken, True, False
        self.learns = isinstance(self.options, LearnerOptions)
        self.lookahead = 0
        self.prepare()
        self._route()
        self._schedule: Keyed | None = None
        has_options = self.learns and isinstance(self.options, LearnerOptions)
        if has_options and (self.options.freeze_after or self.options.reset_every):
            self._schedule = self.adopt("schedule", Keyed())
            self._schedule.keep(records=counts())
            self.memory = min(self.memory, self.options.reset_every or self.memory)

    def prepare(self) -> None:
        """Declare the arrays, and call `produce` unless the stage works in place."""

    def produce(self, made: Iterable[Column], keep: bool = False) -> None:
        self.made, self.in_place, self._keeps_taken = list(made), False, keep

    def derived(self, suffixes: Iterable[str], kind: Kind = "number") -> list[Column]:
        """For each column taken, a new one for each suffix."""
        suffixes = list(suffixes)
        self._check_width(len(suffixes) * len(self.taken))
        return [Column(c.name + end, kind, c.sources) for c in self.taken for end in suffixes]

    def mixed(self, names: Iterable[str]) -> list[Column]:
        """New columns that each depend on all those taken."""
        sources = tuple(dict.fromkeys(name for c in self.taken for name in c.sources))
        return [Column(name, "number", sources) for name in names]

    def _check_width(self, width: int) -> None:
        if width > COLUMNS:
            raise self.error(f"would make {width:,} columns; the limit is {COLUMNS:,}")

    def _route(self) -> None:
        taken = {column.name for column in self.taken}
        others_stay = self.options.remainder == "passthrough"
        stay = self.in_place or self._keeps_taken
        self.outputs = [c for c in self.inputs if (stay if c.name in taken else others_stay)]
        kept = [c for c in self.outputs if not (self.in_place and c.name in taken)]
        if not self.in_place:
            self.outputs += self.made
        self._check_width(len(self.outputs))
        if len({column.name for column in self.outputs}) < len(self.outputs):
            clash = next(c.name for c in self.made if c.name in {k.name for k in kept})
            raise self.error(f"would make a second column named '{clash}'")

        def positions(chosen: list[Column], among: list[Column]) -> Ints:
            position = {column.name: at for at, column in enumerate(numeric(among))}
            return np.array([position[column.name] for column in numeric(chosen)], np.int64)

        self._kept_from = positions(kept, self.inputs)
        self._kept_at = positions(kept, self.outputs)
        self._made_at = positions(self.made, self.outputs)
        self._kept_names = {column.name for column in kept}
        self._output_width = len(numeric(self.outputs))
        self._makes_all = self._made_at.tolist() == list(range(self._output_width))

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        """The columns that it makes. Stages without a kernel override this."""
        shape = (len(batch), len(self._made_at))
        out = Out(np.empty(shape), np.empty(shape if self.keeps_notes else (0, 0)))
        for each in [rows] if self.width else self.word_rows(batch, rows):
            self.kernel(self.model, each, out)
        return NewColumns(out.values, out.notes if self.keeps_notes else None)

    def name_cells(self, batch: Batch, made: NewColumns, usual: Array) -> Array:
        """With `varying_names`: the name of each cell made, or None to hide it.

        This serves a selector, which notes 1 for a cell that it keeps.
        """
        return np.where(made.notes == 1, usual, None)  # type: ignore[no-any-return, call-overload]

    def undo(self, expected: Floats, before: Floats, after: Floats, notes: Floats) -> Floats:
        """With `invertible`: the input that would have given `expected`.

        This serves any stage that notes the input units in one unit of its output.
        """
        return before + (expected - after) * notes

    def is_learning(self, mode: Mode) -> bool:
        return self.learns and mode.transformers_learn

    def transform(self, batch: Batch, mode: Mode) -> Batch:
        learn = batch.teaches if self.is_learning(mode) else np.zeros(len(batch), np.bool_)
        if self._schedule and self.is_learning(mode) and len(batch):
            made = self._compute_on_schedule(batch, learn, mode, self._schedule)
        else:
            made = self._compute(batch, learn, mode)
        names = None
        if mode.naming and (made.names is not None or batch.names is not None):
            made_names = self._usual_names(batch) if made.names is None else made.names
            names = self._merge(_cell_names(batch, self.inputs), made_names)
        result = batch.copy()
        result.values, result.names = self._merge(batch.values, made.values), names
        result.texts = self._kept(batch.texts) | (made.texts or {})
        result.tokens = self._kept(batch.tokens) | (made.tokens or {})
        result.notes, result.parent = made.notes, batch
        return result

    def _kept(self, columns: dict[str, Any]) -> dict[str, Any]:
        return columns and {name: own for name, own in columns.items() if name in self._kept_names}

    def _usual_names(self, batch: Batch) -> Array:
        if self.in_place:
            return _cell_names(batch, self.inputs)[:, self.taken_at]
        return _cell_names(replace(batch, names=None), self.made)

    def _compute(
        self, batch: Batch, learn: Flags, mode: Mode, rows: Rows | None = None
    ) -> NewColumns:
        made = self.compute(batch, rows or self._rows(batch, learn, mode))
        if mode.naming and self.varying_names:
            return made._replace(names=self.name_cells(batch, made, self._usual_names(batch)))
        return made

    def _rows(self, batch: Batch, learn: Flags, mode: Mode) -> Rows:
        return self.rows(batch, learn, mode, getattr(self.options, "order", "") == "learn_first")

    def _compute_on_schedule(
        self, batch: Batch, learn: Flags, mode: Mode, schedule: Keyed
    ) -> NewColumns:
        age = count_up(schedule.arrays["records"], batch.slot, learn)
        period, most = self.options.reset_every, self.options.freeze_after
        since = age % period if period else age
        learning = learn & (since < most) if most else learn
        if not period:
            return self._compute(batch, learning, mode)
        rows = self._rows(batch, learning, mode)
        restarts = learn & (age > 0) & (since == 0)
        stretch = count_up(np.zeros(batch.slot.max() + 1, np.int64), batch.slot, restarts)
        stretch += restarts
        order = np.argsort(stretch, kind="stable")
        pieces = []
        for chosen in np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1):
            self.clear(batch.slot[chosen[restarts[chosen]]])
            part = Rows._make(f[chosen] if isinstance(f, np.ndarray) else f for f in rows)
            pieces.append(self._compute(batch.take(chosen), part.learn, mode, part)[:3])
        back = np.argsort(order)
        values, notes, names = (
            None if parts[0] is None else np.concatenate(parts)[back]
            for parts in zip(*pieces, strict=True)
        )
        assert values is not None
        # Estimates from a handful of records are noise, after a reset as at the start.
        values[(age >= period) & (since < min(WARM_UP, period // 4))] = np.nan
        return NewColumns(values, notes, names)

    def _merge(self, inputs: Array, made: Array) -> Array:
        if self._makes_all:
            return made
        merged = np.empty((len(made), self._output_width), made.dtype)
        merged[:, self._kept_at] = inputs[:, self._kept_from]
        merged[:, self._made_at] = made
        return merged

    def trace_back(self, expected: Floats, output: Batch, rows: Selection) -> Floats:
        """Expected values of the output columns as those of the input; NaN where unknown."""
        assert output.parent is not None
        before = output.parent.values[rows]
        traced = np.full(before.shape, np.nan)
        if self.invertible:
            after = output.values[rows][:, self._made_at]
            notes = after if output.notes is None else output.notes[rows]
            traced[:, self.taken_at] = self.undo(
                expected[:, self._made_at], before[:, self.taken_at], after, notes
            )
        traced[:, self._kept_from] = expected[:, self._kept_at]
        return traced

    def train(self, training: TrainingSet) -> TrainingSet:
        """Learn the training set, and return it as the next stage will see it."""
        if self.learns:
            self.rewind(training.slots)
            for batch in training.batches():
                self.transform(batch, replace(training.mode, transformers_learn=True))
            self.finish(training)

        def transformed() -> Iterator[Batch]:
            self.rewind(training.slots)
            return (self.transform(batch, training.mode) for batch in training.batches())

        return replace(training, batches=transformed)


def _cell_names(batch: Batch, columns: list[Column]) -> Array:
    if batch.names is not None:
        return batch.names
    names = np.array([column.name for column in numeric(columns)], object)
    return np.broadcast_to(names, (len(batch), len(names)))
