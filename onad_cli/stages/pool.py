"""The base of detectors that keep some records and build their model from them, now and again.

The pool also gives them a frame: each column is centred and scaled by the kept records, so raw
units do no harm. A missing value sits at the centre. Trees and bins cannot tell far from very far,
so the pool measures how far a record lies beyond its range, for them to add to their score.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.hashing import below, first_draw, uniform
from onad_cli.numerics.jit import helper, named_kernel, routine
from onad_cli.numerics.keyed import Keyed, counts, floats
from onad_cli.numerics.moments import deviation, offset, softened
from onad_cli.numerics.vectors import copy
from onad_cli.stages.detector import Detector, DetectorOptions, Out
from onad_cli.stages.options import Seed
from onad_cli.stages.scores import blank
from onad_cli.stages.stage import Rows, TrainingSet

CENTRE, SCALE, LOW, HIGH = range(4)
Window = Annotated[int, doc("How many records it keeps.", ge=8, le=65_536)]
_FIRST_BUILD = 6
_KNEE = 100.0
_NORMAL_RANGE = 7.0
_DRIFT_TOLERATED = 0.25


class PoolOptions(DetectorOptions, frozen=True, kw_only=True):
    window: Window = 1024
    memory: Annotated[
        Annotated[int, doc("", ge=8, le=10**15)] | None,
        doc("Keep a random sample whose mean age is this, rather than the latest records."),
    ] = None
    seed: Seed = 0


class Pool(NamedTuple):
    sample: Floats
    frame: Floats
    """For each column: CENTRE and SCALE, and the sample's LOW and HIGH in those units."""
    seen: Ints
    built_at: Ints
    draws: Ints
    period: int
    memory: float
    z: Singles
    """Scratch space: the row in hand, in the frame's units."""
    points: Singles
    """Scratch space for a build: the sample in the frame's units, a row for each column."""


@helper
def size_of(pool: Pool, slot: int) -> int:
    return int(min(pool.seen[slot], pool.sample.shape[1]))


@helper
def built_size(pool: Pool, slot: int) -> int:
    return int(min(pool.built_at[slot], pool.sample.shape[1]))


@helper
def in_frame(pool: Pool, slot: int, column: int, value: float) -> float:
    frame = pool.frame[slot]
    z = softened(offset(value, frame[CENTRE, column]) / frame[SCALE, column], _KNEE)
    return 0.0 if math.isnan(z) else z


@helper
def _take_in_hand(pool: Pool, slot: int, values: Floats, out: Out, row: int) -> float:
    """Fill `z`, and return the squared distance beyond the range; NaN if there is no value."""
    frame, beyond, present = pool.frame[slot], 0.0, False
    for column in range(len(values)):
        z = pool.z[column] = in_frame(pool, slot, column, values[column])
        present |= not math.isnan(values[column] - frame[CENTRE, column])
        low, high = frame[LOW, column], frame[HIGH, column]
        if z < low or z > high:
            # A column whose range is wide for its spread has a long tail, which goes on further.
            beyond += (max(low - z, z - high) / max((high - low) / _NORMAL_RANGE, 1.0) ** 2) ** 2
        out.blame[row, column], out.expected[row, column] = z * z, frame[CENTRE, column]
    return beyond if present else math.nan


@helper
def _keep(pool: Pool, slot: int, values: Floats, memory: float) -> int:
    """The record's place in the sample, or -1 if it is not kept."""
    present = False
    for value in values:
        present |= not math.isnan(value)
    if not present:
        return -1
    seen, size = pool.seen[slot], pool.sample.shape[1]
    pool.seen[slot] = seen + 1
    place = seen % size
    if seen >= size and memory:
        place = int(uniform(pool.draws, slot) * min(seen + 1.0, memory))
        if place >= size:
            return -1
    copy(values, pool.sample[slot, place])
    return int(place)


@routine
def _reframe(pool: Pool, slot: int) -> bool:
    """Measure the sample. Centre and scale move only when well off; returns whether they did."""
    sample, frame, moved = pool.sample[slot, : size_of(pool, slot)], pool.frame[slot], False
    for column in range(sample.shape[1]):
        origin, low, high = math.nan, math.inf, -math.inf
        count = total = squares = 0.0
        for place in range(len(sample)):
            value = sample[place, column]
            if not math.isnan(value):
                origin = origin if count else value
                count, total = count + 1, total + (value - origin)
                squares += (value - origin) ** 2
                low, high = min(low, value), max(high, value)
        mean = origin + total / count if count > 1 else math.nan
        spread = deviation(squares / count - (total / count) ** 2, mean)
        drift = abs(mean - frame[CENTRE, column]) + abs(spread - frame[SCALE, column])
        if not drift < _DRIFT_TOLERATED * spread and (count > 1 or frame[SCALE, column]):
            frame[CENTRE, column], frame[SCALE, column] = mean, spread if count > 1 else 0.0
            moved = True
        frame[LOW, column] = in_frame(pool, slot, column, low) if count else 0.0
        frame[HIGH, column] = in_frame(pool, slot, column, high) if count else 0.0
    return moved


@routine
def lay_out(pool: Pool, slot: int, points: Singles) -> None:
    """Write the sample in the frame's units, a row of `points` for each column."""
    for column in range(len(points)):
        for place in range(size_of(pool, slot)):
            points[column, place] = in_frame(pool, slot, column, pool.sample[slot, place, column])


@routine
def draw_places(pool: Pool, slot: int, order: Ints, count: int) -> None:
    """Put `count` different places of the sample at the start of `order`."""
    size = size_of(pool, slot)
    for place in range(size):
        order[place] = place
    for at in range(count):
        other = at + below(pool.draws, slot, size - at)
        order[at], order[other] = order[other], order[at]


@helper
def _no_more(m: Any, slot: int, rows: Rows, row: int, place: int, was_scored: bool) -> None:
    pass


def pool_kernel(
    score: Callable[..., float], build: Callable[..., None], kept: Callable[..., None] = _no_more
) -> Callable[..., None]:
    """The loop of a pooled detector, whose model has the field `pool`.

    `score(m, slot, values, beyond, out, row)` judges the row in `pool.z`. `build(m, slot, moved)`
    renews the model; `moved` says that the frame changed or that records were replaced at random.
    `kept(m, slot, rows, row, place, was_scored)` is told of each record that enters the sample.
    With `rebuild`, each row that is learned brings a build, whether one is due or not.
    """

    def run(m: Any, rows: Rows, out: Out, rebuild: bool) -> None:
        pool = m.pool
        memory = math.inf if rows.fitting else pool.memory
        for row in range(len(rows.slot)):
            slot, values = rows.slot[row], rows.values[row]
            beyond = _take_in_hand(pool, slot, values, out, row)
            is_ready = min(pool.built_at[slot], pool.seen[slot]) > 1 and not math.isnan(beyond)
            out.score[row] = score(m, slot, values, beyond, out, row) if is_ready else math.nan
            if rows.learn[row]:
                place = _keep(pool, slot, rows.bounded[row], memory)
                if place >= 0:
                    kept(m, slot, rows, row, place, is_ready)
                seen, built_at = pool.seen[slot], pool.built_at[slot]
                period = pool.period * max(min(seen, memory) / pool.sample.shape[1], 1.0)
                is_due = seen - built_at >= max(min(built_at / 2, period), _FIRST_BUILD)
                if is_due or (rebuild and seen > 1):
                    pool.built_at[slot] = seen
                    build(m, slot, _reframe(pool, slot) or memory > 0 or not built_at)

    return named_kernel(run, score)


class PoolDetector(Detector):
    Options: ClassVar[type[PoolOptions]] = PoolOptions
    explains = True

    def declare_pool(
        self, pack: Callable[..., Any], builds_per_window: int = 1, width: int = 0, **fields: Any
    ) -> None:
        window, width = self.options.window, width or self.width
        self.memory = max(self.options.memory or 0, window)
        self.pool = self.adopt("pool", Keyed())
        self.pool.declare(
            Pool,
            sample=floats(window, width, gaps=True),
            frame=floats(4, width, gaps=True),
            seen=counts(),
            built_at=counts(),
            draws=counts(fill=first_draw(self.options.seed)),
            period=window // builds_per_window,
            memory=float((self.options.memory and self.memory) or 0),
            z=np.zeros(width, np.float32),
            points=self.scratch(width, window, dtype=np.float32),
        )
        self.declare(pack, pool=self.pool, **fields)

    def run_kernel(self, rows: Rows, out: Out) -> None:
        self.kernel(self.model, rows, out, False)

    def finish(self, training: TrainingSet) -> None:
        count, width = len(training.slots), self.pool.model.z.size
        nothing, unknown = np.full((count, width), np.nan), np.full(count, np.nan)
        learn, fitting = np.ones(count, np.bool_), training.mode.fitting
        rows = Rows(training.slots, unknown, unknown, nothing, nothing, learn, False, fitting)
        self.kernel(self.model, rows, blank(count, width), True)

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        frame = self.pool.model.frame[slot]
        return self.by_column(centre=frame[CENTRE], spread=frame[SCALE])
