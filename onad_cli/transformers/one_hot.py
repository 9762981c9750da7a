import math
from typing import Annotated

from onad_cli.config.values import doc
from onad_cli.numerics.jit import helper
from onad_cli.numerics.vectors import fill
from onad_cli.stages.stage import WordRows, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out
from onad_cli.stages.vocabulary import Vocabulary, VocabularyStage, cells_of, learn_words, place_of


@helper
def _encode(m: Vocabulary, slot: int, rows: WordRows, row: int, out: Out) -> None:
    cells = cells_of(m, slot, rows, row, out)
    if rows.first[row] == rows.stop[row]:
        fill(cells, math.nan)
    else:
        cells[place_of(m, slot, rows.column, rows.hashes[rows.first[row]])] = 1.0


class OneHot(VocabularyStage):
    """Replace a category by a column for each of its values, `NAME=VALUE`, holding 1 or 0.

    A value not seen before, or past `max_categories`, sets `NAME=(other)`, which looks unusual
    unless it happens often. To find rare values, the `rarity` detector does better.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        max_categories: Annotated[int, doc("Columns for each field.", ge=1, le=10_000)] = 20

    takes, also_takes = ("category",), ("text",)
    kernel = row_kernel(_encode, learn_words)

    def prepare(self) -> None:
        self.declare_vocabulary(self.options.max_categories)
