from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np

from onad_cli.config.values import Names, doc
from onad_cli.core.batch import Batch, Column
from onad_cli.stages.stage import Rows, StageOptions
from onad_cli.stages.transformer import NewColumns, Transformer


class Select(Transformer):
    """Keep the columns named in `columns` (or `keep`), less those named in `drop`."""

    class Options(StageOptions, frozen=True, kw_only=True):
        keep: Annotated[Names, doc("The same as columns.")] = Names()
        drop: Annotated[Names, doc("Names or globs to leave out.")] = Names()
        remainder: Annotated[Literal["drop"], doc("The other columns are dropped.")] = "drop"

    takes = ("number", "category", "text", "tokens")

    @classmethod
    def patterns(cls, options: Any) -> Sequence[str]:
        return (*options.columns, *options.keep, *options.drop)

    def choose(self) -> list[Column]:
        self._dropped = self.select(self.options.drop) if self.options.drop else []
        wanted = self.select((*self.options.columns, *self.options.keep))
        dropped = set(self._dropped)
        if kept := [column for column in wanted if column not in dropped]:
            return kept
        raise self.error("would drop every column")

    def sources(self) -> set[str]:
        return super().sources() | {name for column in self._dropped for name in column.sources}

    def prepare(self) -> None:
        self.produce([], keep=True)

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        return NewColumns(np.empty((len(batch), 0)))
