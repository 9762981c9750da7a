from typing import Annotated

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch
from onad_cli.core.tokens import Tokenizing, tokenize
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import NewColumns, Transformer, TransformerOptions

Gram = Annotated[int, doc("Also make runs of up to this many words.", ge=1, le=8)]
MaskDigits = Annotated[bool, doc("Write each run of digits as #.")]
MaskIds = Annotated[bool, doc("Write words that look like ids or hashes as #.")]


class Tokenize(Transformer):
    """Replace text by its lower-case words: runs of Unicode letters, digits and underscores."""

    class Options(TransformerOptions, frozen=True, kw_only=True):
        ngrams: Gram = 1
        mask_digits: MaskDigits = False
        mask_ids: MaskIds = False

    takes, also_takes = ("text",), ("category",)

    def prepare(self) -> None:
        options = self.options
        self.tokenizing = Tokenizing(1, options.ngrams, options.mask_digits, options.mask_ids)
        self.produce(self.derived([""], "tokens"))

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        tokens = {c.name: tokenize(batch.texts[c.name], self.tokenizing) for c in self.taken}
        return NewColumns(np.empty((len(batch), 0)), tokens=tokens)
