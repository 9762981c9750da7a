import math
from typing import Annotated, ClassVar

from onad_cli.config.values import doc
from onad_cli.numerics.jit import helper
from onad_cli.stages.stage import WordRows, row_kernel
from onad_cli.stages.transformer import Out
from onad_cli.stages.vocabulary import Vocabulary, VocabularyStage, learn_words, place_of
from onad_cli.transformers.bag_of_words import TermOptions, term_cells

_UNSEEN = 0.5


class TfidfOptions(TermOptions, frozen=True, kw_only=True):
    smooth: Annotated[bool, doc("Use ln(1 + N / DF), which is never 0.")] = False


@helper
def _weigh(m: Vocabulary, slot: int, rows: WordRows, row: int, out: Out) -> None:
    cells, column = term_cells(m, slot, rows, row, out), rows.column
    for word in range(rows.first[row], rows.stop[row]):
        place = place_of(m, slot, column, rows.hashes[word])
        if place >= 0 or m.has_other:
            documents = max(m.documents[slot, column, place] if place >= 0 else 0.0, _UNSEEN)
            idf = math.log(m.smooth + max(m.records[slot, column], 1.0) / documents)
            cells[place] += idf / (rows.stop[row] - rows.first[row])


class Tfidf(VocabularyStage):
    """Replace tokens, or the words of a text, by count / length x ln(N / DF) for each term.

    N is the number of records so far, and DF of those with the term. Terms not seen before, or
    past `max_features`, go to `NAME=(other)` with a DF of one half: heavy, but finite.
    """

    Options: ClassVar[type[TermOptions]] = TfidfOptions
    takes, also_takes = ("tokens",), ("text", "category")
    kernel = row_kernel(_weigh, learn_words)

    def prepare(self) -> None:
        self.declare_vocabulary(self.options.max_features, smooth=self.options.smooth)
