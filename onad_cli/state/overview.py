"""What a model has learned, by stage and feature name, and what differs between two models."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import asdict

from onad_cli.config.values import plain, sparse
from onad_cli.core.keys import Key, key_fields, key_name
from onad_cli.core.limits import WARM_UP
from onad_cli.core.wording import iso_time
from onad_cli.engine.late import for_its_key
from onad_cli.engine.pipeline import Pipeline
from onad_cli.stages.stage import Stage
from onad_cli.state.model import Model

Summaries = dict[str, dict[str, dict[str, Any]]]
# Figures in the feature's own units, whose movement can be measured in its spread.
_LOCATIONS = ("mean", "centre", "min", "max", "low", "high", "spread")
_NOT_COMPARED = ("count", "variance")


def summaries(pipeline: Pipeline, slot: int) -> Summaries:
    stages = ((path, owner) for path, owner in pipeline.walk() if isinstance(owner, Stage))
    return {path: found for path, stage in stages if (found := stage.summary(slot))}


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}


def _in_words(pipeline: Pipeline, slot: int) -> dict[str, str]:
    return {name: words for each in pipeline.stages for name, words in each.describe(slot).items()}


def _late_in_words(model: Model, keys: set[Key]) -> dict[Key, dict[str, str]]:
    found: dict[Key, dict[str, str]] = {}
    for each in reversed(model.pipelines[1:]):
        for slot, (*key, field) in enumerate(each.keys.all()):
            if tuple(key) in keys:
                plainly = f"{each.warm_up.records[slot]:,} values, each a {each.columns[0].kind}"
                words = next(iter(_in_words(each, slot).values()), plainly)
                found.setdefault(tuple(key), {})[field] = words
    return found


def _of_key(pipeline: Pipeline, slot: int, key: Key, late: dict[str, str]) -> dict[str, Any]:
    has_columns = slot < len(pipeline.keys)
    return {
        "key": key_fields(pipeline.config.input.group_by, key),
        "warming_up": has_columns and bool(pipeline.warm_up.records[slot] < WARM_UP),
        "in_words": (_in_words(pipeline, slot) if has_columns else {}) | late,
        "stages": summaries(pipeline, slot) if has_columns else {},
    }


def _templates(model: Model) -> list[dict[str, Any]]:
    """The commonest first."""
    known = [] if model.templates is None else model.templates.all()
    return [
        {
            "id": t.id,
            "template": t.text,
            "count": t.count,
            "first_seen": t.first_seen,
            "last_seen": t.last_seen,
        }
        for t in sorted(known, key=lambda each: -each.count)
    ]


def overview(model: Model, slots: list[int]) -> dict[str, Any]:
    config, pipeline = model.config, model.pipeline
    rule = config.threshold
    result: dict[str, Any] = {
        "features": list(config.input.features),
        "group_by": list(config.input.group_by),
        "buckets": sparse(config.buckets),
        "open_buckets": len(model.buckets.cells) if model.buckets else 0,
        "transformers": [choice.name for choice in config.transformers],
        "detector": config.detector.name,
        "threshold": ({"false_alarm_rate": rule.rate} if rule.cut is None else {}) | sparse(rule),
        "tuning": model.tuning,
        "counters": model.counters.by_name(),
        "cursors": {cursor.path: cursor.line - 1 for cursor in model.cursors if not cursor.skipped},
        "late_fields": list(model.late_fields),
        "keys": len(keys := model.keys()),
        "last_record": iso_time(model.last_time.read()),
        "accepted": [
            plain(each)
            | {"key": key_fields(config.input.group_by, each.key), "meaning": each.in_words()}
            for each in model.accepted
        ],
        "templates": _templates(model),
        "open_incidents": [],
        "models": [],
    }
    if pipeline:
        for each in model.pipelines:
            open_slots = each.incidents.which_open(np.arange(len(each.keys)))
            events = (for_its_key(each.incidents.standing(slot)) for slot in open_slots)
            result["open_incidents"] += [_without(asdict(e), "event", "time") for e in events]
        late = _late_in_words(model, {keys[slot] for slot in slots})
        result["models"] = [
            _of_key(pipeline, slot, keys[slot], late.get(keys[slot], {})) for slot in slots
        ]
    return result


def differences(before: Model, after: Model) -> dict[str, Any]:
    """`changes` come largest first; `moved` is in units of the earlier spread, if there is one."""
    old, new = overview(before, []), overview(after, [])
    settings = ("features", "group_by", "transformers", "detector", "threshold")
    old_slots, new_slots = (
        {key: slot for slot, key in enumerate(m.pipeline.keys.all())} if m.pipeline else {}
        for m in (before, after)
    )
    changes: list[dict[str, Any]] = []
    name = partial(key_name, after.config.input.group_by)
    for key in (key for key in new_slots if key in old_slots):
        assert before.pipeline and after.pipeline
        pair = summaries(before.pipeline, old_slots[key]), summaries(after.pipeline, new_slots[key])
        changes += ({"key": name(key)} | change for change in _changes(*pair))
    return {
        "settings": {n: {"before": old[n], "after": new[n]} for n in settings if old[n] != new[n]},
        "records": {"before": old["counters"]["records"], "after": new["counters"]["records"]},
        "keys_added": [name(key) for key in new_slots if key not in old_slots],
        "keys_removed": [name(key) for key in old_slots if key not in new_slots],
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
