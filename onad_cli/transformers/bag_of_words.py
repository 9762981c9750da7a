import math
from typing import Annotated

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper, view
from onad_cli.numerics.vectors import fill
from onad_cli.stages.stage import WordRows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out
from onad_cli.stages.vocabulary import Vocabulary, VocabularyStage, cells_of, learn_words, place_of


class TermOptions(LearnerOptions, frozen=True, kw_only=True):
    max_features: Annotated[int, doc("Terms to keep for each field.", ge=1, le=10_000)] = 128


@view
def term_cells(m: Vocabulary, slot: int, rows: WordRows, row: int, out: Out) -> Floats:
    """A record with no words has missing values, not zeros."""
    cells = cells_of(m, slot, rows, row, out)
    if rows.first[row] == rows.stop[row]:
        fill(cells, math.nan)
    return cells


@helper
def _count(m: Vocabulary, slot: int, rows: WordRows, row: int, out: Out) -> None:
    cells = term_cells(m, slot, rows, row, out)
    for word in range(rows.first[row], rows.stop[row]):
        cells[place_of(m, slot, rows.column, rows.hashes[word])] += 1.0


class BagOfWords(VocabularyStage):
    """Replace tokens, or the words of a text, by a count for each term: `NAME=TERM`.

    Terms not seen before, or past `max_features`, are counted in `NAME=(other)`.
    """

    Options = TermOptions
    takes, also_takes = ("tokens",), ("text", "category")
    kernel = row_kernel(_count, learn_words)

    def prepare(self) -> None:
        self.declare_vocabulary(self.options.max_features)
