"""What a model has learned, by stage and feature name, and what differs between two models."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from onad_cli.config.settings import Config
from onad_cli.config.values import plain, sparse
from onad_cli.core.limits import WARM_UP
from onad_cli.core.wording import iso_time
from onad_cli.engine.pipeline import Pipeline
from onad_cli.stages.stage import Stage
from onad_cli.state.model import Model

Summaries = dict[str, dict[str, dict[str, Any]]]
# Figures in the feature's own units, whose movement can be measured in its spread.
_LOCATIONS = ("mean", "centre", "min", "max", "low", "high", "spread")
_NOT_COMPARED = ("count", "variance")


def key_names(pipeline: Pipeline, most: int | None = None) -> list[tuple[str, ...]]:
    return [tuple(parts) for parts in pipeline.keys.names[:most].tolist()]


def summaries(pipeline: Pipeline, slot: int) -> Summaries:
    stages = ((path, owner) for path, owner in pipeline.walk() if isinstance(owner, Stage))
    return {path: found for path, stage in stages if (found := stage.summary(slot))}


def _named(config: Config, key: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(config.input.group_by, key, strict=False))


def overview(model: Model, slots: list[int]) -> dict[str, Any]:
    config, pipeline = model.config, model.pipeline
    rule = config.threshold
    result: dict[str, Any] = {
        "features": list(config.input.features),
        "group_by": list(config.input.group_by),
        "transformers": [choice.name for choice in config.transformers],
        "detector": config.detector.name,
        "threshold": ({"false_alarm_rate": rule.rate} if rule.cut is None else {}) | sparse(rule),
        "tuning": model.tuning,
        "counters": model.counters.by_name(),
        "cursors": {cursor.path: cursor.line - 1 for cursor in model.cursors if not cursor.skipped},
        "keys": len(pipeline.keys) if pipeline else 0,
        "last_record": iso_time(model.last_time),
        "accepted": [
            plain(each) | {"key": _named(config, each.key), "meaning": each.in_words()}
            for each in model.accepted
        ],
        "open_incidents": [],
        "models": [],
    }
    if pipeline:
        incidents = pipeline.incidents
        open_slots = incidents.which_open(np.arange(len(pipeline.keys)))
        result["open_incidents"] = list(map(incidents.standing, open_slots))
        result["models"] = [
            {
                "key": pipeline.keys.key_of(slot),
                "warming_up": bool(pipeline.warm_up.records[slot] < WARM_UP),
                "in_words": {n: w for s in pipeline.stages for n, w in s.describe(slot).items()},
                "stages": summaries(pipeline, slot),
            }
            for slot in slots
        ]
    return result


def differences(before: Model, after: Model) -> dict[str, Any]:
    """`changes` come largest first; `moved` is in units of the earlier spread, if there is one."""
    old, new = overview(before, []), overview(after, [])
    settings = ("features", "group_by", "transformers", "detector", "threshold")
    old_slots, new_slots = (
        {name: slot for slot, name in enumerate(key_names(m.pipeline))} if m.pipeline else {}
        for m in (before, after)
    )
    changes: list[dict[str, Any]] = []
    for key in (key for key in new_slots if key in old_slots):
        assert before.pipeline and after.pipeline
        pair = summaries(before.pipeline, old_slots[key]), summaries(after.pipeline, new_slots[key])
        changes += ({"key": ",".join(key)} | change for change in _changes(*pair))
    return {
        "settings": {n: {"before": old[n], "after": new[n]} for n in settings if old[n] != new[n]},
        "records": {"before": old["counters"]["records"], "after": new["counters"]["records"]},
        "keys_added": [",".join(key) for key in new_slots if key not in old_slots],
        "keys_removed": [",".join(key) for key in old_slots if key not in new_slots],
        "changes": sorted(changes, key=lambda change: -abs(change["moved"])),
    }


def _changes(before: Summaries, after: Summaries) -> Iterator[dict[str, Any]]:
    for stage, features in after.items():
        for feature, figures in features.items():
            earlier = before.get(stage, {}).get(feature, {})
            for name, value in figures.items():
                old = earlier.get(name)
                if (
                    name in _NOT_COMPARED
                    or not isinstance(old, int | float)
                    or not abs(value - old) > 0
                ):
                    continue
                spread = earlier.get("spread") if name in _LOCATIONS else None
                unit = max(abs(old), 1.0) if spread is None else max(spread, 1e-12 * abs(old), 1e-8)
                if math.isfinite(moved := (value - old) / unit):
                    place = {"stage": stage, "feature": feature, "parameter": name}
                    yield place | {"before": old, "after": value, "moved": moved}
