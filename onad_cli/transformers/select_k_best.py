import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.keyed import counts, floats
from onad_cli.numerics.vectors import fill
from onad_cli.stages.balance import Balance, enqueue
from onad_cli.stages.stage import Rows, TrainingSet, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer

_WEIGHT, _MEAN_X, _MEAN_Y, _XX, _YY, _XY = range(6)


class SelectKBestState(NamedTuple):
    sums: Floats
    """For each column: a weight, two means, and three sums of products about them."""
    queues: Floats
    queued: Ints
    labelled: Ints
    correlation: Floats
    kept: Ints
    k: int
    every: int


@routine
def _add(sums: Floats, values: Floats, label: float, weight: float) -> None:
    for column in range(len(values)):
        if not math.isnan(values[column]):
            own = sums[column]
            own[_WEIGHT] += weight
            x, y = values[column] - own[_MEAN_X], label - own[_MEAN_Y]
            share = weight / own[_WEIGHT]
            own[_MEAN_X] += share * x
            own[_MEAN_Y] += share * y
            own[_XX] += weight * (1 - share) * x * x
            own[_YY] += weight * (1 - share) * y * y
            own[_XY] += weight * (1 - share) * x * y


@routine
def _choose(m: SelectKBestState, slot: int) -> None:
    sums, correlation, length = m.sums[slot], m.correlation[slot], m.queues.shape[2]
    for column in range(len(sums) if length else 0):
        fill(sums[column], 0.0)
    for queue in range(2):
        size = min(m.queued[slot, queue], length)
        for place in range(size):
            _add(sums, m.queues[slot, queue, place], float(queue), 1.0 / size)
    for column in range(len(sums)):
        scale = math.sqrt(sums[column, _XX]) * math.sqrt(sums[column, _YY])
        correlation[column] = sums[column, _XY] / scale if scale > 0 else 0.0
        m.kept[slot, column] = 0
    for _ in range(m.k):
        best, strongest = 0, -1.0
        for column in range(len(sums)):
            if not m.kept[slot, column] and abs(correlation[column]) > strongest:
                best, strongest = column, abs(correlation[column])
        m.kept[slot, best] = 1


@kernel
def _choose_now(m: SelectKBestState, slots: Ints) -> None:
    for slot in slots:
        _choose(m, slot)


@helper
def _mask(m: SelectKBestState, slot: int, rows: Rows, row: int, out: Out) -> None:
    for column in range(rows.values.shape[1]):
        out.values[row, column] = rows.values[row, column] if m.kept[slot, column] else math.nan
        out.notes[row, column] = m.kept[slot, column]


@helper
def _learn(m: SelectKBestState, slot: int, rows: Rows, row: int) -> None:
    label = rows.label[row]
    if not abs(label) < 1e100:
        return
    if m.queues.shape[2]:
        queue, place = enqueue(m.queued[slot], label, m.queues.shape[2])
        for column in range(rows.values.shape[1]):
            m.queues[slot, queue, place, column] = rows.bounded[row, column]
    else:
        _add(m.sums[slot], rows.bounded[row], label, 1.0)
    m.labelled[slot] += 1
    if m.labelled[slot] % m.every == 0 or m.labelled[slot] == 2:
        _choose(m, slot)


class SelectKBest(Transformer):
    """Keep the `k` columns with the largest absolute Pearson correlation with the label.

    On a stream the choice is made at the end of warm-up, and again after every `every` labelled
    records; ties go to the earlier column. A dropped column has no effect on the score.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        k: Annotated[int, doc("How many columns to keep.", ge=1)] = 10
        every: Annotated[int, doc("Choose again after this many records.", ge=1, le=10**15)] = 100
        balance: Balance = None

    fenced = keeps_notes = invertible = varying_names = True
    kernel = row_kernel(_mask, _learn)

    def prepare(self) -> None:
        self.require_label()
        self.declare(
            SelectKBestState,
            sums=floats(self.width, 6),
            queues=floats(2, self.options.balance or 0, self.width, gaps=True),
            queued=counts(2),
            labelled=counts(),
            correlation=floats(self.width),
            kept=counts(self.width, most=1),
            k=min(self.options.k, self.width),
            every=self.options.every,
        )

    def finish(self, training: TrainingSet) -> None:
        _choose_now(self.model, training.slots)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        kept = self.model.kept[slot].astype(np.bool_)
        return self.by_column(correlation=self.model.correlation[slot], kept=kept)
