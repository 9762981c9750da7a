"""Giving a pipeline all that another has learned, as far as it still means the same.

A stage takes over from one with the same options, for the columns that are computed as before.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from onad_cli.config.values import plain
from onad_cli.core.batch import numeric
from onad_cli.core.errors import listing
from onad_cli.core.limits import WARM_UP
from onad_cli.engine.pipeline import Pipeline
from onad_cli.numerics.keyed import Places
from onad_cli.stages.chain import Chain
from onad_cli.stages.stage import Stage

Lineage = dict[str, Hashable]
"""For each column, all that went into it."""


class _Placed(NamedTuple):
    stage: Stage
    chain: Chain
    settings: Hashable
    columns: list[Hashable]


@dataclass
class Inheritance:
    kept: list[str] = field(default_factory=list)
    afresh: list[str] = field(default_factory=list)
    warms_up: bool = False
    """Whether each key needs a new warm-up."""


def _settings(stage: Stage) -> Hashable:
    options = {name: each for name, each in plain(stage.options).items() if name != "columns"}
    clock = (stage.context.time, stage.context.timezone) if stage.uses_time else None
    return stage.name, orjson.dumps(options), clock


def _learns(stage: Stage) -> bool:
    return stage.bytes_per_key() > 0


def _stages(chain: Chain, lineage: Lineage) -> Iterator[_Placed]:
    for stage in chain.transformers:
        taken = [lineage[column.name] for column in stage.taken]
        yield _Placed(stage, chain, settings := _settings(stage), taken)
        is_joint = _learns(stage) and not stage.separable
        made: Lineage = {}
        for column in stage.made if stage.name != "select" else ():
            own = (c for c in stage.taken if is_joint or set(c.sources) & set(column.sources))
            made[column.name] = (column.name, settings, tuple(lineage[c.name] for c in own))
        lineage = lineage | made
    if members := getattr(chain.detector, "members", None):
        for member in members:
            yield from _stages(member, lineage)
    else:
        taken = [lineage[column.name] for column in chain.detector.taken]
        yield _Placed(chain.detector, chain, _settings(chain.detector), taken)


def _learners(pipeline: Pipeline) -> list[_Placed]:
    inputs: Lineage = {column.name: (column.name, column.kind) for column in pipeline.columns}
    return [each for each in _stages(pipeline.chain, inputs) if _learns(each.stage)]


def _forerunner(new: _Placed, olds: list[_Placed]) -> _Placed | None:
    alike = [old for old in olds if old.settings == new.settings]
    if same := [old for old in alike if old.columns == new.columns]:
        return same[0]
    best = max(alike, key=lambda old: len({*old.columns} & {*new.columns}), default=None)
    return best if best and new.stage.separable and {*best.columns} & {*new.columns} else None


def _inherit_stage(new: _Placed, old: _Placed, keys: int, done: Inheritance) -> None:
    stage, places = new.stage, Places.of(new.columns, old.columns)
    if new.columns == old.columns:
        stage.copy_from(old.stage)
        done.kept.append(stage.name)
    else:
        stage.inherit(old.stage, places)
        names = [stage.taken[at].name for at in places.ours]
        done.kept.append(f"{stage.name} for {listing(names, 5)}")
        if others := [column.name for column in stage.taken if column.name not in set(names)]:
            done.afresh.append(f"{stage.name} for {listing(others, 5)}")
    if stage is new.chain.detector:
        new.chain.inherit_calibration(old.chain, keys, new.columns == old.columns)


def _inherit_warm_up(new: Pipeline, old: Pipeline, starts_again: bool) -> None:
    records, held, theirs = new.warm_up.records, new.warm_up.held, old.warm_up.held
    records[:] = old.warm_up.records[: len(records)]
    records[(records >= WARM_UP) & starts_again] = 0
    for name in ("time", "label"):
        held[name][...] = theirs[name][: len(records)]
    numbers = [numeric(each.columns) for each in (new, old)]
    texts = [[c for c in each.columns if c.kind != "number"] for each in (new, old)]
    held["values"][records < WARM_UP] = float("nan")
    for name, places in (("values", Places.of(*numbers)), ("texts", Places.of(*texts))):
        held[name][..., places.ours] = theirs[name][: len(records), :, places.theirs]


def inherit(new: Pipeline, old: Pipeline) -> Inheritance:
    """`new` must be unused, and have the same key fields."""
    keys, done, olds = len(old.keys), Inheritance(), _learners(old)
    new.keys.open(keys)
    same = ["keys", "incidents", "muting", "meters"]
    if new.columns == old.columns:
        same += ["explanation", "shares"]
        same += ["drift"] * (plain(new.config.drift) == plain(old.config.drift))
    for name in (new.parts.keys() & old.parts.keys()).intersection(same):
        new.parts[name].copy_from(old.parts[name])
    new.keys.resume_turnover(old.keys.turnover())
    new.keys.index()
    has_detector = False
    for each in _learners(new):
        if forerunner := _forerunner(each, olds):
            _inherit_stage(each, forerunner, keys, done)
            has_detector |= each.stage is each.chain.detector
        else:
            done.afresh.append(each.stage.name)
            done.warms_up |= not each.stage.separable
    done.warms_up |= not has_detector
    if has_detector and hasattr(new.chain.detector, "members"):
        is_same = new.columns == old.columns and not done.afresh
        is_same &= plain(new.config.detector) == plain(old.config.detector)
        new.chain.inherit_calibration(old.chain, keys, is_same)
    _inherit_warm_up(new, old, done.warms_up)
    return done
