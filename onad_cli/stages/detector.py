"""The base of all detectors: what they learn from, and how they account for a score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch, Column, by_name, numeric
from onad_cli.numerics.arrays import Flags, Floats, Ints, all_of
from onad_cli.numerics.counting import count_up
from onad_cli.numerics.keyed import Places, counts
from onad_cli.stages.baseline import Baseline
from onad_cli.stages.latecomers import Latecomers
from onad_cli.stages.scores import Out as Out
from onad_cli.stages.scores import blank
from onad_cli.stages.stage import Mode, Rows, Stage, StageOptions, TrainingSet


class DetectorOptions(StageOptions, frozen=True, kw_only=True):
    freeze_after: Annotated[
        Annotated[int, doc("", ge=1)] | None, doc("Stop learning after this many records.")
    ] = None


@dataclass(slots=True)
class Detection:
    batch: Batch
    score: Floats
    evidence: Floats
    """What is calibrated: the score, less any part that says nothing about this record."""
    detail: Any
    """Whatever the same detector needs in `explain`."""
    least_surprise: Floats | None = None
    """A floor under -log p, from a detector that knows what is rare before the past can tell."""
    most_surprise: Floats | None = None
    """A ceiling over it, from one that knows what is normal. The floor goes first."""
    band: tuple[Floats, Floats] | None = None
    """The lowest and highest normal value of each column, from one that knows them."""
    is_news: Flags | None = None
    """The rows that are anomalies whatever the threshold."""
    details: Callable[[int], dict[str, str]] | None = None
    """For a row: in words, what is odd about some of its fields."""


class Attribution(NamedTuple):
    """For some rows: each input field's part in the score, and each column's expected value."""

    blame: Floats
    expected: Floats


class Band(NamedTuple):
    """For each row and number column. NaN where it is not known."""

    expected: Floats
    low: Floats
    high: Floats


class Detector(Stage):
    Options: ClassVar[type[StageOptions]] = DetectorOptions
    fenced: ClassVar[bool] = True
    explains: ClassVar[bool] = False
    """Whether its kernel fills `blame` and `expected`. If not, a `Baseline` stands in."""
    evidence_is_square: ClassVar[bool] = False
    """For a score that grows like a distance: calibration works best on its square."""
    calibrated_share = 1.0
    """Its share of the false-alarm rate, if `least_surprise` raises alarms that take the rest."""
    knows_rare_values: ClassVar[bool] = False
    """Whether it tells by itself a rare value that keeps coming from an anomaly."""
    warms_up_columns: ClassVar[bool] = False
    """With `separable`: whether it keeps quiet by itself about a column that it hardly knows."""
    is_traceable = True
    """Whether it has an expected value for each number column that it blames."""

    def setup(self) -> None:
        self.prepare()
        if self.options.freeze_after:
            self.keep(records=counts())
        self._baseline = None if self.explains else self.adopt("baseline", Baseline(self.width))
        is_needed = self.separable and not self.warms_up_columns
        self._latecomers = self.adopt("latecomers", Latecomers(self.width)) if is_needed else None

    def choose(self) -> list[Column]:
        """By name, so that the order of an input's columns or keys changes no score."""
        return sorted(super().choose(), key=by_name)

    def prepare(self) -> None:
        """Declare the arrays."""

    def train(self, training: TrainingSet) -> None:
        """Called before its pass over a training set, with the columns that it will see."""

    def believe_counters(self, slots: Ints) -> None:
        """These keys' numbers are said to be running totals."""

    def inherit(self, old: Self, places: Places) -> None:
        super().inherit(old, places)
        if self._latecomers:
            self._latecomers.admit(sorted(set(range(self.width)) - set(places.ours)))

    def detect(self, batch: Batch, mode: Mode) -> Detection:
        learn = learnable(batch, mode)
        if self.options.freeze_after:
            age = count_up(self.arrays["records"], batch.slot, learn)
            learn = learn & (age < self.options.freeze_after)
        rows = self.rows(batch, learn, mode)
        if self._latecomers:
            rows = rows._replace(values=self._latecomers.hidden(rows.slot, learn, rows.values))
        detection = self.compute(batch, rows, mode)
        if self._baseline:
            detection.detail = self._baseline.compare(rows)
        if not all_of(batch.active):
            detection.score[~batch.active] = detection.evidence[~batch.active] = np.nan
        return detection

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        out = blank(len(batch), rows.values.shape[1] * self.explains)
        self.run_kernel(rows, out)
        evidence = out.score * np.abs(out.score) if self.evidence_is_square else out.score
        return Detection(batch, out.score, evidence, out)

    def run_kernel(self, rows: Rows, out: Out) -> None:
        self.kernel(self.model, rows, out)

    def explain(self, detection: Detection, rows: Ints, oddness: Floats) -> Attribution:
        """`oddness` says how unusual each input field is by itself, in each of these rows."""
        out: Out = detection.detail
        blame = blame_fields(
            out.blame[rows, : len(self.taken)], self.taken, self.context.fields, oddness
        )
        return Attribution(blame, self._among_inputs(out.expected[rows]))

    def band(self, detection: Detection) -> Band:
        expected = detection.detail.expected
        low, high = detection.band or (np.full(expected.shape, np.nan),) * 2
        return Band(*map(self._among_inputs, (expected, low, high)))

    def _among_inputs(self, matrix: Floats) -> Floats:
        placed = np.full((len(matrix), len(numeric(self.inputs))), np.nan)
        placed[:, self.taken_at] = matrix[:, : self.width]
        return placed


def learnable(batch: Batch, mode: Mode) -> Any:
    """The rows that detectors learn: under `fit`, not those labelled as anomalies."""
    if not mode.detectors_learn:
        return np.zeros(len(batch), np.bool_)
    return batch.teaches & (batch.label != 1) if mode.fitting else batch.teaches


def blame_fields(
    blame: Floats, columns: Sequence[Column], fields: Sequence[str], oddness: Floats
) -> Floats:
    """Hand each column's blame to its sources, in proportion to their oddness."""
    position = {name: at for at, name in enumerate(fields)}
    by_sources: dict[tuple[str, ...], list[int]] = {}
    for at, column in enumerate(columns):
        by_sources.setdefault(column.sources, []).append(at)
    blame = np.fmax(blame, 0.0)
    result = np.zeros(oddness.shape)
    for sources, members in by_sources.items():
        amount = blame[:, members[0]] if len(members) == 1 else row_sums(blame[:, members])
        targets = [position[name] for name in sources]
        if len(targets) == 1:
            result[:, targets[0]] += amount
        elif targets:
            result[:, targets] += amount[:, None] * shares(oddness[:, targets] + 1e-9)
    return result


def row_sums(matrix: Floats) -> Floats:
    """Summed left to right, so that a row's total does not depend on the batch around it."""
    return matrix.cumsum(axis=1)[:, -1]


def shares(matrix: Floats) -> Floats:
    totals = row_sums(matrix)[:, None]
    return matrix / np.where(totals > 0, totals, 1.0)
