import math
from typing import Annotated, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch
from onad_cli.numerics.arrays import Array, Floats, Ints, Singles
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import PerKey, amounts, counts, floats
from onad_cli.numerics.landmarks import extent, forget, landmark_arrays, nearest_mark, visit
from onad_cli.numerics.moments import TOLERANCE, floored, offset, softened
from onad_cli.numerics.seasons import Seasons, learn_season, seasons, usual
from onad_cli.stages.detector import Detection, Detector, DetectorOptions, Out
from onad_cli.stages.options import TimeZone
from onad_cli.stages.scores import blank
from onad_cli.stages.stage import Mode, Rows

# Three signals, each as it is and smoothed. The step is smoothed in absolute value.
_VALUE, _STEP, _RESIDUAL = range(3)
_VIEWS = 6
_DELAY = 16
_HALF_HOUR = 1800.0
_SURPRISE_OF_NOVEL = -math.log(1e-4)
_LARGEST = 1e30
_LOW, _HIGH, _MEAN = range(3)
_SMOOTHING = 0.15
_NOVEL = 0.012
# Gaps count in full once this many values are learned, and must be wider after this many.
_YOUNG, _MATURE, _OLD = 300, 5000, 20_000
_FREE_EVENTS, _EVENTS_EARNED = 28.0, 2e-5
_COST_AMONG_SEVERAL = 2.5
_EVENT_RECORDS, _MOST_HELD = 25, 0.25


class NoveltyState(NamedTuple):
    marks: Singles
    is_fresh: Array
    size: Ints
    learned: Ints
    """How many values each view has learned."""
    origin: Floats
    """Each column's first value. The rest is measured from it, in single precision."""
    ranges: Floats
    seasons: Seasons
    last: Floats
    smoothed: Floats
    delayed: Singles
    """Each view's last values. They are learned late, or a slow approach would hide itself."""
    rows_seen: Ints
    held: Floats
    """For each column: how much of its novelty belongs to an event under way, and for how long."""
    age: Floats
    spent: Floats
    """Events so far, less those earned by time. Past the free ones, it takes more to be novel."""
    memory: int
    signals: Floats


@helper
def _capped(
    m: NoveltyState, slot: int, column: int, value: float, bounded: float, learn: bool
) -> float:
    """A value may at most double the range. Unlike the fence's, this believes a single spike."""
    own = m.ranges[slot, column]
    width = own[_HIGH] - own[_LOW]
    if width > 0 and m.learned[slot, column * _VIEWS] >= _DELAY:
        value = min(max(value, own[_LOW] - width), own[_HIGH] + width)
    else:
        value = bounded
    if learn:
        own[_LOW], own[_HIGH] = min(own[_LOW], value), max(own[_HIGH], value)
        own[_MEAN] += (value - own[_MEAN]) / min(m.learned[slot, column * _VIEWS] + 1, 1000)
    return value


@helper
def _column(m: NoveltyState, slot: int, column: int, rows: Rows, row: int, out: Out) -> float:
    """The column's novelty; NaN while it knows nothing. Moves its history, and may learn."""
    own, learn = m.ranges[slot, column], rows.learn[row]
    if learn and math.isnan(m.origin[slot, column]):
        m.origin[slot, column] = rows.bounded[row, column]
    origin = m.origin[slot, column]
    value = softened(offset(rows.values[row, column], origin), _LARGEST)
    if math.isnan(value):
        return math.nan
    bounded = softened(offset(rows.bounded[row, column], origin), _LARGEST)
    capped, pattern = _capped(m, slot, column, value, bounded, learn), math.nan
    half_hour = np.floor(rows.time[row] / _HALF_HOUR)
    if not math.isnan(half_hour):
        pattern = usual(m.seasons, slot, column, half_hour, value)[0]
        if learn:
            learn_season(m.seasons, slot, column, half_hour, capped, capped)
    out.expected[row, column] = origin + (own[_MEAN] if math.isnan(pattern) else pattern)
    m.signals[_VALUE], m.signals[_STEP], m.signals[_RESIDUAL] = 0.0, m.last[slot, column], pattern
    m.last[slot, column] = capped
    plain_gap = 0.0
    roots, views, place = 0.0, 0, m.rows_seen[slot, column] % _DELAY
    m.rows_seen[slot, column] += 1
    least_width = 0.01 * (own[_HIGH] - own[_LOW]) or floored(0.0, origin, TOLERANCE)
    for view in range(_VIEWS):
        signal, line = view >> 1, column * _VIEWS + view
        true, kept = value - m.signals[signal], capped - m.signals[signal]
        if view & 1 and not math.isnan(kept):
            true, kept = (abs(true), abs(kept)) if signal == _STEP else (true, kept)
            level = m.smoothed[slot, column, signal]
            level = kept if math.isnan(level) else level
            true, kept = level + _SMOOTHING * (true - level), level + _SMOOTHING * (kept - level)
            m.smoothed[slot, column, signal] = kept
        if m.size[slot, line] and not math.isnan(true):
            width = max(extent(m, slot, line), least_width)
            gap = softened(nearest_mark(m, slot, line, true)[1] / width, 1.0)
            plain_gap = plain_gap if view else gap
            # With few values behind them, the marks have gaps everywhere.
            maturity = math.sqrt(min(m.learned[slot, line] / _MATURE, 1.0))
            roots, views = roots + math.sqrt(gap * maturity), views + 1
        early = m.delayed[slot, line, place] if m.learned[slot, line] >= _DELAY else kept
        m.delayed[slot, line, place] = kept
        if learn and not math.isnan(early):
            visit(m, slot, line, early)
            m.learned[slot, line] += 1
            if m.learned[slot, line] % m.memory == 0 and not rows.fitting:
                forget(m, slot, line)
    # During an event, only the value itself counts: the way back from it is no news.
    return (
        min((roots / views) ** 2, plain_gap if m.held[slot, column, 1] else math.inf)
        if views
        else math.nan
    )


@helper
def _threshold(m: NoveltyState, slot: int, width: int) -> float:
    """A gap this wide is rare on any steady stream, which leaves ever fewer gaps."""
    age = m.age[slot] + 1.0
    novel = _NOVEL * math.sqrt(width * max(age / _OLD, 1.0)) * max(_YOUNG / age, 1.0)
    return float(novel * max(m.spent[slot] / _FREE_EVENTS, 1.0) ** 4)


@kernel
def _run(m: NoveltyState, rows: Rows, out: Out, least_surprise: Floats) -> None:
    width = rows.values.shape[1]
    for row in range(len(rows.slot)):
        slot, highest = rows.slot[row], math.nan
        novel = _threshold(m, slot, width)
        for column in range(width):
            out.blame[row, column], out.expected[row, column] = 0.0, math.nan
            novelty, held = _column(m, slot, column, rows, row, out), m.held[slot, column]
            if math.isnan(novelty):
                continue
            own = max(novelty - held[0], min(novelty, _NOVEL / 2))
            out.blame[row, column], highest = own * own, own if not highest > own else highest
            if novelty > novel or (held[1] and novelty > _NOVEL):
                held[0], held[1] = min(max(held[0], 2 * novelty), _MOST_HELD), _EVENT_RECORDS
            else:
                held[0], held[1] = held[0] * (held[1] > 0), max(held[1] - 1, 0.0)
        out.score[row] = highest
        least_surprise[row] = _SURPRISE_OF_NOVEL + 4 * math.log(highest / novel + 1e-9)
        if rows.learn[row]:
            cost = (highest > novel) * (1.0 if width == 1 else _COST_AMONG_SEVERAL)
            m.spent[slot] = max(m.spent[slot] + cost - _EVENTS_EARNED, 0.0)
            m.age[slot] += 1


class Novelty(Detector):
    """How far a series is from anywhere that it has been: in level, in movement, or for its hour.

    Each column is seen in six ways: its value, its step and, with a time field, its distance from
    its daily or weekly pattern; each as it is and smoothed. The score averages how wide a gap the
    record falls into, among all that each view has shown before. It finds first occurrences (a new
    peak, level, flat stretch or missing peak) in series of any shape, and flags their onset only.
    What has happened before is normal to it, and it looks at each column alone. Records must be in
    order. It keeps 10 KB for each column.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        memory: Annotated[
            int,
            doc("What has not recurred for one to two such spans is new again.", ge=100, le=10**15),
        ] = 50_000
        timezone: TimeZone = None

    explains = always_fenced = True

    def prepare(self) -> None:
        self.memory, self.uses_time = self.options.memory, bool(self.context.time)
        self.calibrated_share = 0.7 if self.width == 1 else 0.85
        width, lines = self.width, self.width * _VIEWS
        self.declare(
            NoveltyState,
            **landmark_arrays(lines),
            learned=counts(lines),
            origin=floats(width, fill=math.nan),
            ranges=floats(width, 3),
            seasons=self.adopt("seasons", seasons(width * self.uses_time, _HALF_HOUR)),
            last=floats(width, fill=math.nan, history=True),
            smoothed=floats(width, 3, fill=math.nan, history=True),
            delayed=PerKey((lines, _DELAY), np.float32, math.nan, history=True),
            rows_seen=counts(width, history=True),
            held=amounts(width, 2, history=True),
            age=amounts(),
            spent=amounts(),
            memory=self.memory,
            signals=np.zeros(3),
        )

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        time = self.local_times(batch, self.options.timezone)
        out, least_surprise = blank(*rows.values.shape), np.empty(len(batch))
        _run(self.model, rows._replace(time=time), out, least_surprise)
        return Detection(batch, out.score, out.score / _NOVEL, out, least_surprise)
