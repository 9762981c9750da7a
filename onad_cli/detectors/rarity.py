import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch
from onad_cli.core.text import Words
from onad_cli.core.tokens import Tokenizing, tokenize
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import amounts
from onad_cli.numerics.tally import count_word, tally_arrays, weight_of
from onad_cli.stages.detector import Detection, Detector, DetectorOptions, Out, row_sums
from onad_cli.stages.options import Capacity
from onad_cli.stages.stage import Mode, Rows, WordRows, row_kernel, word_rows

# Words are graded by their share of the records, two grades to a halving. The last is "never seen".
_GRADES = 32
_YOUTH = 20.0


class RarityState(NamedTuple):
    hashes: Ints
    weights: Floats
    records: Floats
    as_rare: Floats
    """For each grade, the weight of the words that had it or a rarer one when they came."""
    memory: float


@helper
def _grade(m: RarityState, slot: int, view: int, word: int) -> int:
    count = weight_of(m, slot, view, word)
    if not count > 0:
        return _GRADES - 1
    halvings = math.log2(max(m.records[slot, view] / count, 1.0))
    return int(2 * halvings) if halvings < _GRADES / 2 - 1 else _GRADES - 2


@helper
def _surprise(m: RarityState, slot: int, rows: WordRows, row: int, out: Out) -> None:
    as_rare, cubes = m.as_rare[slot, rows.column], 0.0
    for word in range(rows.first[row], rows.stop[row]):
        grade = _grade(m, slot, rows.column, rows.hashes[word])
        cubes += math.log((as_rare[0] + 0.5) / (as_rare[grade] + 0.5)) ** 3
    has_words = rows.first[row] < rows.stop[row] and as_rare[0] > 0
    out.blame[row, rows.column] = np.cbrt(cubes) if has_words else math.nan


@helper
def _learn(m: RarityState, slot: int, rows: WordRows, row: int) -> None:
    view, as_rare = rows.column, m.as_rare[slot, rows.column]
    if rows.first[row] == rows.stop[row]:
        return
    # At the start every word is new, which says little about later: that fades fastest.
    decay = 1.0 - 2.0 / (m.records[slot, view] + _YOUTH)
    for grade in range(_GRADES):
        as_rare[grade] *= decay
    for word in range(rows.first[row], rows.stop[row]):
        for grade in range(_grade(m, slot, view, rows.hashes[word]) + 1):
            as_rare[grade] += 1.0
        count_word(m, slot, view, rows.hashes[word])
    m.records[slot, view] += 1
    if m.records[slot, view] >= 2 * m.memory and not rows.fitting:
        m.records[slot, view] /= 2
        for entry in range(m.weights.shape[2]):
            m.weights[slot, view, entry] /= 2


class Rarity(Detector):
    """How seldom a field holds a value, or a word, as rare as this one; summed over the fields.

    A new value is strange in a field that has had three for a week, and not in one that is new
    each time. A category is also judged by its words with digits and ids masked, so `/user/17` is
    like `/user/42`. It misses odd combinations of common values. Counts are halved every `memory`
    records. A record costs its number of words.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        capacity: Capacity = 1024
        memory: Annotated[int, doc("Counts are halved this often.", ge=10, le=10**15)] = 10_000
        mask: Annotated[bool, doc("Mask digits and ids in text.")] = True

    takes = ("category", "text", "tokens")
    fenced, explains = False, True
    kernel = row_kernel(_surprise, _learn)

    def prepare(self) -> None:
        self.memory = self.options.memory
        self.tokenizing = Tokenizing(1, 1, self.options.mask, self.options.mask)
        self._masked = [at for at, column in enumerate(self.taken) if column.kind == "category"]
        views = len(self.taken) + len(self._masked)
        self.declare(
            RarityState,
            **tally_arrays(views, self.options.capacity),
            records=amounts(views),
            as_rare=amounts(views, _GRADES),
            memory=float(self.memory),
        )

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        views: list[Words] = [self.words(batch, column) for column in self.taken]
        views += [
            tokenize(batch.texts[self.taken[at].name], self.tokenizing) for at in self._masked
        ]
        out = Out(np.empty(0), np.empty((len(batch), len(views))), np.empty((len(batch), 0)))
        for position, words in enumerate(views):
            self.kernel(self.model, word_rows(rows, position, words), out)
        blame, masked = np.hsplit(out.blame, [len(self.taken)])
        blame[:, self._masked] = np.fmax(blame[:, self._masked], masked)
        is_missing = np.isnan(blame)
        score = np.where(is_missing.all(axis=1), np.nan, row_sums(np.where(is_missing, 0, blame)))
        return Detection(batch, score, score**2, out)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        sizes = (self.model.hashes[slot] > 0).sum(axis=1)
        return self.by_column(count=self.model.records[slot], vocabulary_size=sizes)
