"""`--adapt`: resolving a changed config, and carrying a model over to it."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from onad_cli.config.agreement import MODEL_SECTIONS, SHAPING_BUCKETS, shaping_keys, to_remember
from onad_cli.config.load import Request
from onad_cli.config.settings import Config, Input
from onad_cli.config.values import plain
from onad_cli.core.errors import Notify, UsageError, listing
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import is_glob, matching
from onad_cli.engine.inheritance import Inheritance, inherit
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.census import Census, Tally
from onad_cli.fields.field_names import message_rank
from onad_cli.fields.values import JOINER
from onad_cli.formats.records import Records
from onad_cli.formats.registry import JSONL, samples_keyed_by
from onad_cli.run.first_records import build_pipeline
from onad_cli.stages.columns import context_of
from onad_cli.state.model import Model
from onad_cli.steps.templates.known import KnownTemplates

_CLOCK = ("time", "timezone")
_LEARNED = ("time", "date_order", "decimal_marks", "units", "scales")
_SAMPLES = {"category": "a", "text": "a b c"}


def adapt(model: Model, first: Records | None, notify: Notify) -> None:
    """To `model.target`. Fields that are new to it are judged by the `first` records, if any."""
    target, model.target, old = model.target, None, model.pipeline
    assert target
    if not old:
        model.config, model.request = target.merged(), to_remember(target)
        return
    message = _unlearned_message(old, target.merged())
    if _is_current(model, old, target) and not message:
        model.configure()
        return
    asked = target.merged()
    # A few records must not change how the fields are known to be written.
    kept = {n: getattr(asked.input, n) or getattr(model.config.input, n) for n in _LEARNED}
    asked = replace(asked, input=replace(asked.input, **kept))
    if model.templates and asked.input.message not in (None, model.templates.field):
        model.templates = None
    if message and not model.templates:
        model.templates = KnownTemplates(message)
    trial = Model(asked, target, templates=model.templates)
    has_buckets = asked.buckets.every or old.config.buckets.every
    census = (
        _bucket_census(model, trial, first) if has_buckets else _census(model, old, asked, first)
    )
    new = build_pipeline(trial, census)
    has_keys = new.config.input.group_by == old.config.input.group_by
    # Counts of another interval, or verdicts of another kind, have nothing in common with the old.
    has_keys &= _kind_of_buckets(new.config) == _kind_of_buckets(old.config)
    done = inherit(new, old) if has_keys else Inheritance([], ["all keys and their models"])
    if not has_keys:
        model.end_incidents(old, np.arange(len(old.keys)))
    if model.late and not (has_keys and _keeps_late(model, new.config, asked)):
        for each in model.late.values():
            model.end_incidents(each, np.arange(len(each.keys)))
        model.late, model.late_fields = {}, {}
        done.afresh += ["the fields that came late"] * (not asked.input.features)
    if model.buckets and not (has_keys and _has_same_buckets(new.config, old.config)):
        model.buckets = None
        done.afresh.append("the open buckets")
    threshold, is_rescaled = model.config.threshold, done.afresh or new.columns != old.columns
    if model.tuning and is_rescaled:
        threshold, model.tuning = asked.threshold, {}
        done.afresh.append("the threshold, which was tuned to the old scores")
    features = new.config.input.features
    model.accepted = [
        each
        for each in model.accepted
        if has_keys and each.field in (*features, *model.late_fields)
    ]
    model.config, model.request = replace(new.config, threshold=threshold), to_remember(target)
    known = dict.fromkeys([*trial.other_fields, *model.other_fields, *old.config.input.features])
    model.pipeline, model.other_fields = new, [name for name in known if name not in features]
    model.configure()
    notify(_summary(model, old, done, has_keys and new.keys.grouped))


def _unlearned_message(old: Pipeline, asked: Config) -> str | None:
    """A feature that the default would now score by its templates."""
    if asked.detector.name != "auto" or asked.transformers or asked.input.text:
        return None
    return next((name for name in old.config.input.text if message_rank(name) is not None), None)


def _is_current(model: Model, old: Pipeline, target: Request) -> bool:
    """Whether nothing has changed: neither the request, nor what `auto` makes of it."""
    shaping = shaping_keys(True, old.uses_label)
    was, now = (plain(request.merged()) for request in (model.request, target))
    if any(was["input"][name] != now["input"][name] for name in shaping) or any(
        was[name] != now[name] for name in MODEL_SECTIONS
    ):
        return False
    if any(was["buckets"][name] != now["buckets"][name] for name in SHAPING_BUCKETS):
        return False
    if old.config.buckets.peers:
        return True
    asked, context = target.merged().detector, context_of(old.config.input)
    contexts = (dataclasses.replace(context, is_ordered=each) for each in (False, True))
    choices = (asked.stage.resolve(asked, old.chain.columns, each) for each in contexts)
    return plain(old.config.detector) in map(plain, choices)


def _kind_of_buckets(config: Config) -> tuple[float, bool]:
    return config.buckets.seconds, config.buckets.peers


def _has_same_buckets(new: Config, old: Config) -> bool:
    return new.buckets.measure == old.buckets.measure and new.input.timezone == old.input.timezone


def _bucket_census(model: Model, trial: Model, first: Records | None) -> Census:
    """Measures that were chosen stay so, unless the request now differs in what chose them."""
    was, now, buckets = model.request.merged(), trial.config, model.config.buckets
    if not first:
        raise UsageError("with --every, --adapt needs some records to go by")
    if (
        now.buckets.every
        and not (was.buckets.measure or now.buckets.measure)
        and replace(was.input, **{n: getattr(now.input, n) for n in _LEARNED}) == now.input
        and buckets.peers == now.buckets.peers
    ):
        trial.config = replace(now, buckets=replace(now.buckets, measure=buckets.measure))
    census = Census(now.input)
    census.add(first.split(WARM_UP)[0])
    return census


def _keeps_late(model: Model, resolved: Config, asked: Config) -> bool:
    was, now = plain(model.request.merged()), plain(asked)
    has_clock = all(getattr(resolved.input, n) == getattr(model.config.input, n) for n in _CLOCK)
    return has_clock and not asked.input.features and all(was[n] == now[n] for n in MODEL_SECTIONS)


def _newly_wanted(model: Model, was: Input, now: Input) -> list[str]:
    patterns = (*was.ignore, *now.features, *now.group_by, *filter(None, [now.time]))
    met = [*model.other_fields, *model.late_fields]
    return [name for pattern in patterns for name in matching(pattern, met)]


def _census(model: Model, old: Pipeline, asked: Config, first: Records | None) -> Census:
    """A few records must not change what the fields are known to be."""
    census, settings, was = Census(asked.input), old.config.input, model.request.merged().input
    if first:
        census.add(first.split(WARM_UP)[0])
    # Each field's share of the records was weighed when the model was made.
    late = () if asked.input.features else model.late_fields
    census.records = 0
    fields = dict[str, Tally]()
    seen = {
        n: tally for n, tally in census.fields.items() if n not in late or n in settings.features
    }
    declared = {n for p in (*was.categories, *was.text) for n in matching(p, settings.features)}
    for column in old.columns:
        tally = seen.get(column.name, Tally())
        if column.kind == "number":
            tally = tally if tally.content == "number" else Tally(numbers=1, all_whole=False)
            tally.counts_up = False
        elif tally.content == "nothing" or column.name not in declared:
            tally = Tally(others=1, sample=[_SAMPLES[column.kind]])
        fields[column.name] = tally
    if not any(stage.name == "crowd" for stage in old.stages):
        next(iter(fields.values())).first_numbers = list(map(float, range(WARM_UP)))
    named = [
        *(settings.time or "").split(JOINER),
        *(name for name in settings.group_by if not is_glob(name)),
    ]
    named += [f for glob in settings.group_by for f in matching(glob, model.other_fields)]
    # With no records to go by, a field that the model has only met is taken for a number.
    wanted = [] if first else _newly_wanted(model, was, asked.input)
    for name in (*named, *wanted):
        if name and name not in fields and name not in seen:
            has_numbers = name in wanted or name == settings.time
            fields[name] = Tally(numbers=int(has_numbers), all_whole=False, counts_up=False)
    census.has_fixed_fields |= not first
    if not (first or was.group_by):
        census.format = samples_keyed_by(settings.group_by) or JSONL
    census.fields = fields | {name: tally for name, tally in seen.items() if name not in fields}
    return census


def _summary(model: Model, old: Pipeline, done: Inheritance, has_keys: bool) -> str:
    keys = f"{len(old.keys):,} key{'s' * (len(old.keys) != 1)}"
    kept = [*["the cursors"] * bool(model.cursors), *[keys] * has_keys, *done.kept]
    afresh = [*done.afresh, *[f"the warm-up of {WARM_UP} records"] * done.warms_up]
    gone = [name for name in old.config.input.features if name not in model.config.input.features]
    parts = (("Kept", "; ".join(kept)), ("Starting again", "; ".join(afresh)))
    words = [f"{what}: {which or 'nothing'}." for what, which in parts]
    return " ".join(["adapted the model.", *words, *[f"Dropped: {listing(gone)}."] * bool(gone)])
