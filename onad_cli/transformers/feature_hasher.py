from typing import Annotated

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch
from onad_cli.core.text import Text
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import NewColumns, Transformer, TransformerOptions


@kernel
def _add_words(first: Ints, stop: Ints, hashes: Ints, out: Floats) -> None:
    for row in range(len(first)):
        for word in hashes[first[row] : stop[row]]:
            # The low 32 bits choose the column, without a division; the next bit is the sign.
            out[row, (word & 0xFFFFFFFF) * out.shape[1] >> 32] += 1 - (word >> 31 & 2)


class FeatureHasher(Transformer):
    """Replace categories, tokens and the words of text by `n_features` signed counts, `hash0`...

    Each word's column and sign come from a hash of the word and its field (Weinberger et al.
    2009), the same on every machine. It learns nothing, and no vocabulary can fill it up.
    """

    class Options(TransformerOptions, frozen=True, kw_only=True):
        n_features: Annotated[int, doc("How many columns to make.", ge=1, le=10_000)] = 32

    takes = ("tokens", "category", "text")

    def prepare(self) -> None:
        self.produce(self.mixed(f"hash{place}" for place in range(self.options.n_features)))
        self._salts = Text.of(column.name for column in self.taken).hashes()

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        values, is_empty = np.zeros((len(batch), len(self.made))), np.ones(len(batch), np.bool_)
        for column, salt in zip(self.taken, self._salts, strict=True):
            words = self.words(batch, column)
            hashes = words.text.hashes(np.full(len(words.text), salt))
            _add_words(words.first, words.stop, hashes, values)
            is_empty &= words.first == words.stop
        values[is_empty] = np.nan
        return NewColumns(values)
