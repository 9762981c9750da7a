import math
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from onad_cli.config.settings import Finite
from onad_cli.config.values import Names, doc
from onad_cli.core.batch import Batch
from onad_cli.core.errors import suggest
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import floats
from onad_cli.numerics.moments import learn_moments, moment_arrays
from onad_cli.numerics.ordered import SAMPLE_MEMORY, held, insert, ordered_arrays, quantile
from onad_cli.stages.stage import Mode, Rows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, NewColumns, Transformer

STRATEGIES = ("forward", "constant", "mean", "median", "backward", "linear", "skip")
_FORWARD, _CONSTANT, _MEAN, _MEDIAN, _BACKWARD, _LINEAR = range(6)


class Strategies(Names):
    @classmethod
    def parse(cls, raw: Any) -> Self:
        names = super().parse(raw)
        for name in set(names) - set(STRATEGIES):
            raise ValueError(f"unknown strategy '{name}' {suggest(name, STRATEGIES)}")
        if not names or "skip" in names[:-1]:
            raise ValueError("Expected one or more strategies, with skip, if at all, last")
        return names


class ImputeState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    ordered: Floats
    ring: Floats
    seen: Ints
    draws: Ints
    last: Floats
    last_position: Floats
    position: Floats
    """The key's time or, with no time field, its count of records."""
    strategies: Ints
    constant: float
    by_time: bool


class Filling(NamedTuple):
    values: Floats
    ahead: Floats


@helper
def _fill(m: ImputeState, slot: int, rows: Rows, row: int, out: Filling) -> None:
    now = m.position[slot] = rows.time[row] if m.by_time else m.position[slot] + 1
    for column in range(rows.values.shape[1]):
        value, last = rows.values[row, column], m.last[slot, column]
        if not math.isnan(value):
            m.last[slot, column], m.last_position[slot, column] = value, now
        for strategy in m.strategies:
            if not math.isnan(value):
                break
            if strategy == _FORWARD:
                value = last
            elif strategy == _CONSTANT:
                value = m.constant
            elif strategy == _MEAN and m.count[slot, column]:
                value = m.mean[slot, column]
            elif strategy == _MEDIAN:
                value = quantile(held(m, slot, column), 0.5)
            elif strategy == _BACKWARD:
                value = out.ahead[row, 2 * column]
            elif strategy == _LINEAR:
                since = now - m.last_position[slot, column]
                along = since / (since + out.ahead[row, 2 * column + 1])
                along = along if 0 <= along <= 1 else 0.5
                value = last * (1 - along) + out.ahead[row, 2 * column] * along
        out.values[row, column] = value


@helper
def _learn(m: ImputeState, slot: int, rows: Rows, row: int) -> None:
    learn_moments(m, slot, rows.bounded, row, math.inf)
    for column in range(rows.values.shape[1] if m.ordered.shape[2] else 0):
        value = rows.bounded[row, column]
        if not math.isnan(value):
            insert(m, slot, column, value, math.inf if rows.fitting else SAMPLE_MEMORY)


@kernel
def _look_ahead(
    values: Floats, position: Floats, keys: Ints, limit: int, next_row: Ints, ahead: Floats
) -> int:
    """Fill `ahead`, and return the first row that a record still to come could fill."""
    decided = len(values)
    for row in range(len(values) - 1, -1, -1):
        for column in range(values.shape[1]):
            later = next_row[keys[row], column]
            if not math.isnan(values[row, column]):
                next_row[keys[row], column] = row
            elif 0 < later <= row + limit:
                ahead[row, 2 * column] = values[later, column]
                ahead[row, 2 * column + 1] = position[later] - position[row]
            elif row + limit >= len(values):
                decided = row
    return decided


class Impute(Transformer):
    """Fill missing numbers, from the same key's values. Strategies are tried in turn.

    `forward` takes the last value, `backward` the next, and `linear` a point between them, by
    time if there is a time field. The last two must be the first transformer: they hold output
    back by up to `limit` input records. `skip` passes a record that still has a gap on unscored.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        strategy: Annotated[Strategies, doc(f"One or more of: {', '.join(STRATEGIES)}.")] = (
            Strategies(["forward"])
        )
        value: Annotated[Finite, doc("What `constant` fills with.")] = 0.0
        limit: Annotated[int, doc("How many records to look ahead.", ge=1, le=100_000)] = 100
        indicator: Annotated[bool, doc("Add NAME.missing, which is 1 for a gap.")] = False

    fenced = True
    kernel = row_kernel(_fill, _learn)
    separable = True

    def prepare(self) -> None:
        chosen = self.options.strategy
        self.learns = "mean" in chosen or "median" in chosen
        self.lookahead = self.options.limit if {"backward", "linear"} & set(chosen) else 0
        self.uses_time = "linear" in chosen and bool(self.context.time)
        self.invertible = not self.options.indicator
        if self.options.indicator:
            self.produce([*self.taken, *self.derived([".missing"])])
        self.declare(
            ImputeState,
            **moment_arrays(self.width),
            **ordered_arrays(self.width, None if "median" in chosen else 0),
            last=floats(self.width, fill=math.nan, history=True),
            last_position=floats(self.width, history=True),
            position=floats(history=True),
            strategies=np.array([STRATEGIES.index(name) for name in chosen]),
            constant=self.options.value,
            by_time=self.uses_time,
        )

    def look_ahead(self, values: Floats, time: Floats, keys: Ints) -> tuple[Floats, int]:
        """`Batch.ahead` for these rows, and how many of them it is final for."""
        distinct, keys = np.unique(keys, return_inverse=True)
        if not self.uses_time:
            time = np.empty(len(keys))
            time[np.argsort(keys, kind="stable")] = np.arange(len(keys))
        ahead = np.full((len(values), 2 * values.shape[1]), np.nan)
        next_row = np.zeros((len(distinct), self.width), np.int64)
        taken = values.take(self.taken_at, axis=1)
        return ahead, _look_ahead(taken, time, keys, self.lookahead, next_row, ahead)

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        filled = np.empty_like(rows.values)
        self.kernel(
            self.model, rows, Filling(filled, filled if batch.ahead is None else batch.ahead)
        )
        if self.options.indicator:
            filled = np.hstack([filled, np.isnan(rows.values)])
        return NewColumns(filled, filled[:, : self.width])

    def transform(self, batch: Batch, mode: Mode) -> Batch:
        result = super().transform(batch, mode)
        if "skip" in self.options.strategy:
            assert result.notes is not None
            result.active = batch.active & ~np.isnan(result.notes).any(axis=1)
            result.values = np.where(result.active[:, None], result.values, np.nan)
        return result

    def undo(self, expected: Floats, before: Floats, after: Floats, notes: Floats) -> Floats:
        return expected

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        return self.by_column(mean=self.model.mean[slot]) if self.learns else {}
