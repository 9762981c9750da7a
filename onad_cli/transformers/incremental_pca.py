import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper
from onad_cli.numerics.moments import finite, learn_moments, moment_figures, offset
from onad_cli.numerics.subspace import ExactSubspaces, learn_subspace, subspace_arrays
from onad_cli.numerics.vectors import dot
from onad_cli.stages.fence import LARGEST_LEARNED
from onad_cli.stages.stage import Rows, TrainingSet, row_kernel
from onad_cli.stages.transformer import LearnerOptions, Out, Transformer


class IncrementalPcaState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    components: Floats
    strengths: Floats
    block: Floats
    in_block: Ints
    rows_seen: Ints
    centred: Floats
    centres: bool
    whiten: bool
    regularization: float
    memory: float


@helper
def _centre(m: IncrementalPcaState, slot: int, values: Floats) -> bool:
    """Put the row in `centred`, with the mean for a gap. Returns whether it has any value."""
    has_any = False
    for column in range(len(values)):
        value, mean = finite(values[column]), m.mean[slot, column]
        is_known = not math.isnan(value) and m.count[slot, column] > 0
        has_any |= is_known
        value = value if is_known else mean
        m.centred[column] = offset(value, mean) if m.centres else value
    return has_any


@helper
def _project(m: IncrementalPcaState, slot: int, rows: Rows, row: int, out: Out) -> None:
    is_ready = _centre(m, slot, rows.values[row]) and m.rows_seen[slot] > 1
    for index in range(m.components.shape[1]):
        value = dot(m.components[slot, index], m.centred)
        if m.whiten:
            unbiased = m.strengths[slot, index] * m.rows_seen[slot] / (m.rows_seen[slot] - 1.0)
            value /= math.sqrt(unbiased + m.regularization)
        out.values[row, index] = finite(value) if is_ready else math.nan


@helper
def _learn(m: IncrementalPcaState, slot: int, rows: Rows, row: int) -> None:
    memory = math.inf if rows.fitting else m.memory
    learn_moments(m, slot, rows.bounded, row, memory)
    if _centre(m, slot, rows.bounded[row]):
        learn_subspace(m, slot, memory)


class IncrementalPca(Transformer):
    """Replace columns by their leading principal components, `pc1`, `pc2`...

    Training gives the exact components; on a stream they then follow the data, with steady signs
    and order, in memory for columns x components. Scale the columns first if their units differ.
    A gap is taken as the column's mean. What lies off the components is lost: to find that,
    use the `pca_residual` detector.
    """

    class Options(LearnerOptions, frozen=True, kw_only=True):
        n_components: Annotated[int, doc("How many to keep.", ge=1, le=1000)] = 2
        forgetting_factor: Annotated[
            float,
            doc("The weight that the past keeps at each record; 0.01 is read as 0.99.", gt=0, le=1),
        ] = 1.0
        center_data: Annotated[bool, doc("Subtract the mean first.")] = True
        whiten: Annotated[bool, doc("Give each component unit variance.")] = False
        regularization: Annotated[
            float, doc("Added to each variance when whitening.", ge=1e-200, le=1e100)
        ] = 1e-8

    fenced = True
    kernel = row_kernel(_project, _learn)

    def prepare(self) -> None:
        options = self.options
        if options.n_components > self.width:
            raise self.error(f"n_components is {options.n_components}, with {self.width} columns")
        new_weight = min(options.forgetting_factor, 1 - options.forgetting_factor)
        self.memory = 1 / new_weight if new_weight else math.inf
        self.produce(self.mixed(f"pc{index + 1}" for index in range(options.n_components)))
        self.declare(
            IncrementalPcaState,
            **subspace_arrays(self.width, options.n_components),
            centres=options.center_data,
            whiten=options.whiten,
            regularization=options.regularization,
            memory=self.memory,
        )

    def finish(self, training: TrainingSet) -> None:
        """Replace the components by an SVD of the rows, whose means and range are now known."""
        assert self.fence
        exact, fence = ExactSubspaces(), self.fence.model
        for batch in training.batches():
            batch = batch.where(batch.teaches)
            values, mean = self.numbers(batch), self.model.mean[batch.slot]
            values = np.where(np.isnan(values), mean, values).clip(
                -LARGEST_LEARNED, LARGEST_LEARNED
            )
            if training.mode.warming:
                values = values.clip(fence.low[batch.slot], fence.high[batch.slot])
            exact.add(batch.slot, values - mean * self.model.centres)
        exact.store(self.model)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        m, names = self.model, [column.name for column in self.made]
        figures = moment_figures(m, slot, with_n_minus_1=True)
        loadings = dict(zip(names, m.components[slot], strict=True))
        result = self.by_column(mean=figures["mean"], spread=figures["spread"], **loadings)
        total = float((m.variance[slot] + (0 if m.centres else m.mean[slot] ** 2)).sum())
        rows = int(m.rows_seen[slot])
        for name, strength in zip(names, m.strengths[slot].tolist(), strict=True):
            result.setdefault(name, {})["explained_variance"] = strength * rows / max(rows - 1, 1)
            result[name]["explained_variance_ratio"] = min(strength / total, 1.0) if total else 0.0
        return result
