import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Column
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.hashing import seeded_choices, seeded_uniform
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.moments import finite
from onad_cli.stages.options import Seed
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import Out, Transformer, TransformerOptions


class RandomProjectionState(NamedTuple):
    columns: Ints
    weights: Floats


@kernel
def _project(m: RandomProjectionState, rows: Rows, out: Out) -> None:
    for row in range(len(rows.slot)):
        for index in range(len(m.columns)):
            total = 0.0
            for term in range(m.columns.shape[1]):
                total += m.weights[index, term] * finite(rows.values[row, m.columns[index, term]])
            out.values[row, index] = finite(total)


class RandomProjection(Transformer):
    """Replace columns by sparse random sums of them, `rp1`, `rp2`..., which keep distances.

    Each sum has about the square root of the number of columns as terms (Li, Hastie and Church
    2006), or more if some column would otherwise be left out. It is missing if a term is.
    """

    class Options(TransformerOptions, frozen=True, kw_only=True):
        n_components: Annotated[int, doc("How many sums to make.", ge=1, le=1000)] = 10
        seed: Seed = 0

    kernel = _project

    def prepare(self) -> None:
        count, width, seed = self.options.n_components, self.width, self.options.seed
        terms = min(width, max(math.ceil(math.sqrt(width)), math.ceil(width / count)))
        columns = seeded_choices(seed, count, terms, width)
        signs = np.where(seeded_uniform(seed + 1, count, terms) < 0.5, -1.0, 1.0)
        self.declare(
            RandomProjectionState,
            columns=columns,
            weights=signs * math.sqrt(width / (terms * count)),
        )
        sources = (dict.fromkeys(n for c in row for n in self.taken[c].sources) for row in columns)
        self.produce(Column(f"rp{at}", "number", tuple(s)) for at, s in enumerate(sources, 1))
