import math
from typing import Annotated, Any, NamedTuple

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import amounts
from onad_cli.numerics.tally import count_word, tally_arrays, weight_of
from onad_cli.stages.options import Capacity
from onad_cli.stages.stage import WordRows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer


class FrequencyEncoderState(NamedTuple):
    hashes: Ints
    weights: Floats
    total: Floats
    smoothing: float


@helper
def _encode(m: FrequencyEncoderState, slot: int, rows: WordRows, row: int, out: Out) -> None:
    value = math.nan
    if rows.first[row] < rows.stop[row]:
        count = weight_of(m, slot, rows.column, rows.hashes[rows.first[row]])
        value = math.log((m.total[slot, rows.column] + m.smoothing) / (count + m.smoothing))
    out.values[row, rows.column] = value


@helper
def _learn(m: FrequencyEncoderState, slot: int, rows: WordRows, row: int) -> None:
    if rows.first[row] < rows.stop[row]:
        count_word(m, slot, rows.column, rows.hashes[rows.first[row]])
        m.total[slot, rows.column] += 1


class FrequencyEncoder(Transformer):
    """Replace a category by how rare it is: -log((count + smoothing) / (records + smoothing))."""

    class Options(LearnerOptions, frozen=True, kw_only=True):
        smoothing: Annotated[float, doc("Added to each count.", ge=1e-9, le=1e9)] = 1.0
        max_categories: Capacity = 1024

    takes, also_takes = ("category",), ("text",)
    kernel = row_kernel(_encode, _learn)
    separable = True

    def prepare(self) -> None:
        self.produce(self.derived([""]))
        arrays = tally_arrays(len(self.taken), self.options.max_categories)
        self.declare(
            FrequencyEncoderState,
            **arrays,
            total=amounts(len(self.taken)),
            smoothing=self.options.smoothing,
        )

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        sizes = (self.model.hashes[slot] > 0).sum(axis=1)
        return self.by_column(count=self.model.total[slot], vocabulary_size=sizes)
