"""The base of stages that give each known word a column of its own.

On a stream, words take the columns in the order in which they come, and keep them. Under `fit`,
the commonest words take them. Words without a column share the last one, `(other)`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.text import Text
from onad_cli.numerics.arrays import Array, Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, view
from onad_cli.numerics.keyed import amounts, counts
from onad_cli.numerics.words import WORD_BYTES, store_word, word_text, words
from onad_cli.stages.stage import Rows, TrainingSet, WordRows
from onad_cli.stages.transformer import NewColumns, Out, Transformer

OTHER = "(other)"
_CANDIDATES_PER_COLUMN = 50


class Vocabulary(NamedTuple):
    hashes: Ints
    words: Bytes
    size: Ints
    documents: Floats
    """How many records had each word."""
    records: Floats
    last_record: Floats
    """For each word, the last of those records, so that a repeat within one counts once."""
    grows: bool
    has_other: bool
    smooth: bool


@helper
def place_of(m: Vocabulary, slot: int, column: int, word: int) -> int:
    """The word's column, or -1. No early exit, so that the search is vectorised."""
    known, found = m.hashes[slot, column, : m.size[slot, column]], -1
    for place in range(len(known)):
        found = max(found, place if known[place] == word else -1)
    return found


@view
def cells_of(m: Vocabulary, slot: int, rows: WordRows, row: int, out: Out) -> Floats:
    """The output cells of this row and column, which start as zeros."""
    width = m.hashes.shape[2] + m.has_other
    out.notes[row, rows.column] = m.size[slot, rows.column]
    return out.values[row, rows.column * width : (rows.column + 1) * width]


@helper
def learn_words(m: Vocabulary, slot: int, rows: WordRows, row: int) -> None:
    column = rows.column
    m.records[slot, column] += rows.stop[row] > rows.first[row]
    for word in range(rows.first[row], rows.stop[row]):
        place = place_of(m, slot, column, rows.hashes[word])
        if place < 0 and m.grows and m.size[slot, column] < m.hashes.shape[2]:
            place = m.size[slot, column]
            m.size[slot, column] += 1
            m.hashes[slot, column, place] = rows.hashes[word]
            store_word(rows.data[rows.start[word] : rows.end[word]], m.words[slot, column, place])
        if place >= 0 and m.last_record[slot, column, place] != m.records[slot, column]:
            m.last_record[slot, column, place] = m.records[slot, column]
            m.documents[slot, column, place] += 1


class VocabularyStage(Transformer):
    varying_names = names_grow = True

    def declare_vocabulary(
        self, capacity: int, grows: bool = True, has_other: bool = True, smooth: bool = False
    ) -> None:
        columns, self._capacity = len(self.taken), capacity
        names = [*(f"#{place + 1}" for place in range(capacity)), *[OTHER] * has_other]
        self.produce(self.derived(f"={name}" for name in names))
        self.placeholders = tuple(c.name for c in self.made if not c.name.endswith(OTHER))
        self.declare(
            Vocabulary,
            hashes=counts(columns, capacity),
            words=words(columns, capacity),
            size=counts(columns, most=capacity),
            documents=amounts(columns, capacity),
            records=amounts(columns),
            last_record=amounts(columns, capacity),
            grows=grows,
            has_other=has_other,
            smooth=smooth,
        )

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        out = Out(np.zeros((len(batch), len(self.made))), np.empty((len(batch), len(self.taken))))
        for each in self.word_rows(batch, rows):
            self.kernel(self.model, each, out)
        return NewColumns(out.values, out.notes)

    def known_words(self, slot: int, column: int) -> list[str]:
        m, size = self.model, self.model.size[slot, column]
        texts = [word_text(word) for word in m.words[slot, column, :size]]
        # Long words may start alike, and each needs a name of its own.
        marks = (f"{word:x}"[-6:] for word in m.hashes[slot, column].tolist())
        is_cut = m.words[slot, column, :size, -1].tolist()
        return [
            t + mark if cut or t == OTHER else t
            for t, mark, cut in zip(texts, marks, is_cut, strict=False)
        ]

    def name_cells(self, batch: Batch, made: NewColumns, usual: Array) -> Array:
        assert made.notes is not None
        names, width = usual.copy(), len(self.made) // len(self.taken)
        slots, inverse = np.unique(batch.slot, return_inverse=True)
        for column, source in enumerate(self.taken):
            by_slot = np.full((len(slots), self._capacity), None, object)
            for at, slot in enumerate(slots.tolist()):
                known = [f"{source.name}={word}" for word in self.known_words(slot, column)]
                by_slot[at, : len(known)] = known
            cells = by_slot[inverse]
            cells[np.arange(self._capacity) >= made.notes[:, column, None]] = None
            names[:, column * width : column * width + self._capacity] = cells
        return names

    def train(self, training: TrainingSet) -> TrainingSet:
        if training.mode.fitting or not self.model.grows:
            self.choose_words(training)
        return super().train(training)

    def choose_words(self, training: TrainingSet) -> None:
        found: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        most = _CANDIDATES_PER_COLUMN * self._capacity
        for batch in training.batches():
            for column, source in enumerate(self.taken):
                lists = self.words(batch, source).lists()
                for slot, its_words in zip(batch.slot.tolist(), lists, strict=True):
                    counter = found[slot, column]
                    counter.update(its_words)
                    if len(counter) > 2 * most:
                        found[slot, column] = Counter(dict(counter.most_common(most)))
        for (slot, column), counter in found.items():
            self.assign(slot, column, sorted(w for w, _ in counter.most_common(self._capacity)))

    def assign(self, slots: Any, column: int, chosen: Iterable[str]) -> None:
        encoded = [word.encode() for word in chosen]
        padded = b"".join(word[:WORD_BYTES].ljust(WORD_BYTES, b"\0") for word in encoded)
        m, size = self.model, len(encoded)
        m.size[slots, column] = size
        m.hashes[slots, column, :size] = Text.of_bytes(encoded).hashes()
        m.words[slots, column, :size] = np.frombuffer(padded, np.uint8).reshape(size, WORD_BYTES)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        result = self.by_column(
            vocabulary_size=self.model.size[slot], count=self.model.records[slot]
        )
        for column, figures in enumerate(result.values()):
            documents = self.model.documents[slot, column].astype(int).tolist()
            figures["records_with"] = dict(
                zip(self.known_words(slot, column), documents, strict=False)
            )
        return result
