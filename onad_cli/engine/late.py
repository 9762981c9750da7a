"""Fields that a key has no column for. Each of them, for each key, is a series of its own.

So a key pays only for those that it has, and each has its own warm-up. Numbers are scored by one
pipeline of one column, and text by another.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from onad_cli.alerting.incidents import TimesOf
from onad_cli.alerting.relevance import Acceptance
from onad_cli.config.registry import DetectorChoice
from onad_cli.config.settings import Config, Input
from onad_cli.config.values import Deviation, Names
from onad_cli.core.batch import Batch, Kind
from onad_cli.core.errors import UsageError
from onad_cli.core.incident import SEVERITIES, Event, Reason
from onad_cli.core.keys import FIELD_PART
from onad_cli.core.results import MOST_REASONS, LateBands, Results
from onad_cli.core.wanted import Wanted
from onad_cli.engine.pipeline import Pipeline
from onad_cli.numerics.arrays import Ints

KINDS: tuple[Kind, ...] = ("number", "category")
_COLUMN = "value"
# In buckets they count templates, and a few more of a rare one are no burst.
_LEAST_BURST = 10.0
# A key's own field has few values, and there may be very many such series.
_FEW_VALUES = {"rarity": {"capacity": 64}}


def late_pipeline(config: Config, asked: Config, kind: Kind) -> Pipeline | None:
    """The stages that were asked for, on one column. None if they cannot take one of this kind."""
    own, detector = Names([_COLUMN]), asked.detector
    settings = Input(
        time=config.input.time,
        timezone=config.input.timezone,
        group_by=Names([*config.input.group_by, FIELD_PART]),
        features=own,
        categories=own if kind == "category" else Names(),
    )
    if kind == "category" and detector.name == "auto" and not detector.options.columns:
        detector = DetectorChoice.parse(_FEW_VALUES)
    try:
        pipeline = Pipeline(
            in_force(
                Config(input=settings, transformers=asked.transformers, detector=detector), config
            )
        )
    except UsageError:
        return None
    pipeline.config = replace(pipeline.config, detector=pipeline.chain.detector_choice)
    return pipeline


def in_force(own: Config, config: Config) -> Config:
    threshold = replace(config.threshold, fields={})
    if config.buckets.every:
        threshold = replace(threshold, direction="up", min_deviation=Deviation(_LEAST_BURST))
    return replace(own, threshold=threshold, limits=config.limits)


def as_series(accepted: Sequence[Acceptance]) -> list[Acceptance]:
    return [replace(each, key=(*each.key, each.field), field=_COLUMN) for each in accepted]


def for_its_key(event: Event) -> Event:
    field = event.key.pop(FIELD_PART, None)
    if field is not None:
        event.why = [reason | {"field": field} for reason in event.why]
    return event


def cells_of(batch: Batch, kind: Kind) -> tuple[Ints, Batch]:
    """A row for each late cell of this kind, and the row of the batch that it came from."""
    assert batch.late
    first, stop, _, _, fields, numbers, texts = batch.late
    rows = np.arange(len(batch)).repeat(stop - first)
    places = np.arange(len(rows)) + (stop - (stop - first).cumsum())[rows]
    is_own = np.isnan(numbers[places]) == (kind == "category")
    rows, places = rows[is_own], places[is_own]
    cells = Batch.of(np.ascontiguousarray(numbers[places, None][:, : kind == "number"]))
    cells.time, cells.label, cells.learn = batch.time[rows], batch.label[rows], batch.learn[rows]
    cells.buckets = None if batch.buckets is None else batch.buckets[rows]
    cells.texts = {_COLUMN: texts.take(places)} if kind == "category" else {}
    cells.keys = (*(part.take(rows) for part in batch.keys), fields.take(places))
    return rows, cells


def score_cells(
    pipeline: Pipeline, rows: Ints, cells: Batch, frozen: bool, times_of: TimesOf, results: Results
) -> None:
    """Add what is found of them to the `results` of their rows."""
    wanted = Wanted(band=results.band is not None and bool(pipeline.numbers))
    found = pipeline.process(cells, frozen, wanted, lambda places: times_of(rows[places]))
    if found.band is not None:
        results.late_bands = LateBands(rows, cells.keys[-1], found.band[:, 0])
    for at in sorted(found.why):
        row, reason = int(rows[at]), found.why[at][0] | {"field": cells.keys[-1][at]}
        results.why[row] = _joined(results.why.get(row), results.p[row], reason, found.p[at])
        results.p[row] = np.fmin(results.p[row], found.p[at])
        results.anomaly[row] = True
        results.alert[row] |= found.alert[at]
        if marks := [each for each in (results.marks.get(row), found.marks.get(at)) if each]:
            results.marks[row] = max(marks, key=lambda mark: SEVERITIES.index(mark.severity))
    np.fmax.at(results.score, rows, found.score)
    np.fmin.at(results.p, rows, found.p)
    for each in found.events:
        each.row, each.event = int(rows[each.row]), for_its_key(each.event)
    results.events = sorted([*results.events, *found.events], key=lambda each: each.row)
    results.unknown_keys += found.unknown_keys


def _joined(reasons: list[Reason] | None, p: float, new: Reason, new_p: float) -> list[Reason]:
    """They share the blame by their -log p."""
    old, own = (1 - np.log(p)) * bool(reasons) if p == p else 0.0, 1 - np.log(new_p)
    weighted = [(reason["share"] * old, reason) for reason in reasons or ()] + [(own, new)]
    weighted.sort(key=lambda pair: -pair[0])
    shared = (reason | {"share": round(float(w / (old + own)), 3)} for w, reason in weighted)
    return list(shared)[:MOST_REASONS]
