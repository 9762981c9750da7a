import math
from typing import Annotated, Any, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints, Selection
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import amounts, counts, floats
from onad_cli.numerics.tally import count_word, entry_of, tally_arrays, tally_size
from onad_cli.stages.balance import Balance, enqueue
from onad_cli.stages.options import Capacity
from onad_cli.stages.stage import Mode, WordRows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer


class TargetEncoderState(NamedTuple):
    hashes: Ints
    weights: Floats
    means: Floats
    total: Floats
    overall: Floats
    queues: Ints
    queued: Ints
    smoothing: float


@helper
def _from_queues(
    m: TargetEncoderState, slot: int, column: int, word: int
) -> tuple[float, float, float]:
    """The category's weight and mean label, and the overall mean, were both queues as long."""
    normal = min(m.queued[slot, column, 0], m.queues.shape[3])
    anomalous = min(m.queued[slot, column, 1], m.queues.shape[3])
    in_normal = in_anomalous = 0
    for place in range(m.queues.shape[3]):
        in_normal += m.queues[slot, column, 0, place] == word
        in_anomalous += m.queues[slot, column, 1, place] == word
    even = (normal + anomalous) / 2
    zeros, ones = even * in_normal / max(normal, 1), even * in_anomalous / max(anomalous, 1)
    overall = 0.5 if normal and anomalous else 1.0 * (anomalous > 0)
    return zeros + ones, ones / max(zeros + ones, 1e-9), overall


@helper
def _encode(m: TargetEncoderState, slot: int, rows: WordRows, row: int, out: Out) -> None:
    column, value = rows.column, math.nan
    if rows.first[row] < rows.stop[row] and m.total[slot, column]:
        word = rows.hashes[rows.first[row]]
        if m.queues.shape[3]:
            weight, mean, overall = _from_queues(m, slot, column, word)
        else:
            entry, overall = entry_of(m, slot, column, word), m.overall[slot, column]
            weight = m.weights[slot, column, entry] * (m.hashes[slot, column, entry] == word)
            mean = m.means[slot, column, entry]
        value = overall + (mean - overall) * weight / (weight + m.smoothing) if weight else overall
    out.values[row, column] = value


@helper
def _learn(m: TargetEncoderState, slot: int, rows: WordRows, row: int) -> None:
    column, label = rows.column, rows.label[row]
    if not abs(label) < 1e100:
        return
    m.total[slot, column] += 1
    m.overall[slot, column] += (label - m.overall[slot, column]) / m.total[slot, column]
    if rows.first[row] == rows.stop[row]:
        return
    word = rows.hashes[rows.first[row]]
    if m.queues.shape[3]:
        queue, place = enqueue(m.queued[slot, column], label, m.queues.shape[3])
        m.queues[slot, column, queue, place] = word
    else:
        entry = count_word(m, slot, column, word)
        step = label - m.means[slot, column, entry]
        m.means[slot, column, entry] += step / m.weights[slot, column, entry]


class TargetEncoder(Transformer):
    """Replace a category by the mean label of its earlier records, shrunk to the overall mean.

    No record sees its own label, under `fit` either: later stages are trained on the same
    record-by-record encodings that a stream would give.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        smoothing: Annotated[
            float, doc("The overall mean counts as this many records.", ge=0, le=1e9)
        ] = 10.0
        max_categories: Capacity = 1024
        balance: Balance = None

    takes, also_takes = ("category",), ("text",)
    kernel = row_kernel(_encode, _learn)

    def prepare(self) -> None:
        self.require_label()
        self.produce(self.derived([""]))
        columns, balance = len(self.taken), self.options.balance
        capacity = 1 if balance else self.options.max_categories
        self.declare(
            TargetEncoderState,
            **tally_arrays(columns, capacity),
            means=floats(columns, tally_size(capacity)),
            total=amounts(columns),
            overall=floats(columns),
            queues=counts(columns, 2, balance or 0),
            queued=counts(columns, 2),
            smoothing=self.options.smoothing,
        )

    def is_learning(self, mode: Mode) -> bool:
        return mode.transformers_learn or mode.training

    def rewind(self, slots: Selection) -> None:
        self.reset(slots)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        m = self.model
        sizes = (m.hashes[slot] > 0).sum(axis=1)
        return self.by_column(
            count=m.total[slot], mean_label=m.overall[slot], vocabulary_size=sizes
        )
