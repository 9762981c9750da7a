"""Filling in what a config leaves open, from a census of the data."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from onad_cli.config.registry import Choice
from onad_cli.config.settings import Config, Input
from onad_cli.config.values import Names, Options, Value
from onad_cli.core.batch import Kind
from onad_cli.core.errors import UsageError, listing, nearest
from onad_cli.core.names import find_field, is_glob, matching
from onad_cli.fields import field_names
from onad_cli.fields.census import Census, Tally
from onad_cli.fields.roles import missing_field, with_roles
from onad_cli.fields.values import JOINER
from onad_cli.formats.records import Records
from onad_cli.stages.chain import build_transformers
from onad_cli.stages.columns import context_of, input_columns

_PATH = re.compile(r"/|https?://")
_ADDRESS = re.compile(r"(\d{1,3}\.){3}\d{1,3}(:\d+)?|(?=.*::|(.*:){7})[\da-fA-F:.]{3,45}")


def resolve(config: Config, census: Census, scores: bool = True) -> Config:
    """A config that names every field. Without `scores`, the detector need not fit the columns."""
    settings = with_roles(config.input, census)
    named = _named_by_stages([*config.transformers, config.detector], census)
    kinds = _feature_kinds(settings, census, named)
    if config.detector.name == "auto" and not config.transformers:
        guessed = _guessed(settings, kinds)
        kinds |= {name: "category" for name in kinds if holds_codes(name, census)}
        kinds |= {
            name: "text" for name in guessed if _holds_paths(census.fields.get(name, Tally()))
        }
        if (
            scores
            and census.message in guessed
            and field_names.message_rank(census.message or "") is not None
        ):
            settings = replace(settings, message=census.message)
        for name in seldom_fields(config, settings, census) if scores else ():
            del kinds[name]
    if settings.message in _guessed(settings, kinds):
        kinds[settings.message or ""] = "category"
    settings = _with_features(settings if scores else replace(settings, scales={}), kinds)
    columns = input_columns(settings)
    transformers = build_transformers(config.transformers, columns, context_of(settings))
    columns = transformers[-1].outputs if transformers else columns
    detector = config.detector
    try:
        is_ordered = any(census.fields[name].is_ordered for name in kinds if name in census.fields)
        context = dataclasses.replace(context_of(settings), is_ordered=is_ordered)
        detector = detector.stage.resolve(detector, columns, context)
        used = detector.stage(detector.options, columns, context).sources()
    except UsageError:
        if scores:
            raise
        used = set()
    used |= {name for stage in transformers for name in stage.sources()}
    used |= {name for name, kind in kinds.items() if kind == "number"}
    for name in config.input.features:
        if scores and name in kinds and name not in used and name not in named:
            way = "add one_hot or tokenize to the transformers, or leave it out"
            raise UsageError(f"feature '{name}' holds text, which no stage takes: {way}")
    if scores or config.input.features:
        kinds = {name: kind for name, kind in kinds.items() if name in used or not scores}
    elif used:
        kinds = {name: kind for name, kind in kinds.items() if name in used}
    return replace(config, input=_with_features(settings, kinds), detector=detector)


def seldom_fields(asked: Config, settings: Input, census: Census) -> list[str]:
    """Where keys differ in their fields, the default gives columns only to those that most records
    have, or else to the commonest and those that come with it. The others count as late."""
    is_open = asked.detector.name == "auto" and not (asked.transformers or settings.features)
    if not (is_open and settings.group_by) or asked.detector.options.columns:
        return []
    tallies = ((name, census.fields[name]) for name in _feature_kinds(settings, census, {}))
    counts = {name: tally.numbers + tally.others for name, tally in tallies}
    commonest = max(counts, key=counts.__getitem__)
    own = counts[commonest], census.fields[commonest].first_record
    return [
        name
        for name, count in counts.items()
        if 2 * count <= census.records and (count, census.fields[name].first_record) != own
    ]


def likely_numbers(settings: Input, first: Records) -> tuple[str, ...]:
    """The fields that may turn out to be numeric features, for a header that cannot wait."""
    census = Census(settings)
    census.add(first)
    settings = replace(settings, features=settings.features or Names(first.format.features))
    others = (*settings.group_by, *settings.ignore, *settings.categories, *settings.text)
    named = {name for pattern in settings.features for name in matching(pattern, first.fields)}
    return tuple(
        name
        for name, tally in census.fields.items()
        if tally.content in ("number", "nothing")
        and (name in named if settings.features else not _is_bookkeeping(name, tally))
        and name not in (settings.time, settings.label, *first.format.unwatched)
        and not any(matching(pattern, [name]) for pattern in others)
    )


def _with_features(settings: Input, kinds: dict[str, Kind]) -> Input:
    return replace(
        settings,
        features=Names(kinds),
        categories=Names(name for name in kinds if kinds[name] == "category"),
        text=Names(name for name in kinds if kinds[name] == "text"),
    )


def choices_within(value: Any) -> Iterator[Choice]:
    if isinstance(value, Choice):
        yield value
        yield from choices_within(value.options)
    elif isinstance(value, Value) and hasattr(value, "options"):
        yield from choices_within(value.options)
    elif isinstance(value, Options):
        yield from choices_within(list(asdict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from choices_within(item)


def _named_by_stages(choices: list[Choice], census: Census) -> dict[str, Kind | None]:
    """Fields that a stage names outright. Whole numbers become categories for a stage on those."""
    named: dict[str, Kind | None] = {}
    for choice in choices_within(choices):
        for pattern in choice.stage.patterns(choice.options):
            name = find_field(pattern, list(census.fields))
            if name and named.get(name) is None:
                tally = census.fields[name]
                is_code = tally.content in ("number", "nothing") and tally.all_whole
                named[name] = "category" if is_code and "number" not in choice.stage.takes else None
    return named


def _guessed(settings: Input, kinds: dict[str, Kind]) -> list[str]:
    """The features of text whose kind the user has not declared."""
    declared = {
        name for p in (*settings.categories, *settings.text) for name in matching(p, list(kinds))
    }
    return [name for name, kind in kinds.items() if kind != "number" and name not in declared]


def _holds_paths(tally: Tally) -> bool:
    """As text, they are judged by their words, and an id among those is no news."""
    return 2 * sum(bool(_PATH.match(cell)) for cell in tally.sample) > len(tally.sample)


def holds_codes(name: str, census: Census) -> bool:
    tally = census.fields.get(name, Tally())
    is_code = tally.booleans == tally.numbers or (
        tally.all_whole and (field_names.is_code(name) or field_names.is_level(name))
    )
    return tally.content == "number" and is_code


def _kind(tally: Tally) -> Kind:
    kinds: dict[str, Kind] = {"category": "category", "text": "text", "time": "text"}
    return kinds.get(tally.content, "number")


def _is_bookkeeping(name: str, tally: Tally) -> bool:
    """A name says so only if the values agree."""
    if not field_names.is_bookkeeping(name):
        return False
    if tally.content != "number":
        has_words = not all(re.search(r"\d:\d|^\S*$", cell) for cell in tally.sample)
        return not (has_words and field_names.is_time(name))
    if field_names.is_time(name):
        return tally.may_be_times
    numbers = tally.first_numbers
    if field_names.is_id(name) and numbers:
        # Ids are whole. Nor do a record's own repeat, crowded below 100 as percentages are.
        is_share = (
            100 >= max(numbers) < 2 * min(numbers)
            and min(numbers) > 10
            and len(set(numbers)) < len(numbers)
        )
        return tally.all_whole and not (name.lower() == "id" and is_share)
    return True


def left_out_on_a_guess(settings: Input, census: Census) -> list[str]:
    """Numeric fields that are no features, though their values do not show why."""
    roles = (*settings.features, *settings.group_by, *settings.ignore, *census.format.unwatched)
    used = {
        n
        for p in (*roles, settings.time or "", settings.label or "")
        for n in matching(p, list(census.fields))
    }
    return [
        name
        for name, tally in census.fields.items()
        if name not in used and tally.content == "number" and not name.startswith("onad_")
        if _is_bookkeeping(name, tally) and not field_names.is_time(name)
        if len(set(tally.first_numbers)) > 1 and not set(tally.first_numbers) <= {0.0, 1.0}
        if not (np.diff(tally.first_numbers) > 0).all()
    ]


def is_feature(name: str, tally: Tally, census: Census) -> bool:
    """The rule for fields that nothing names."""
    addresses = sum(bool(_ADDRESS.fullmatch(cell)) for cell in tally.sample)
    if name in census.format.unwatched or 2 * addresses > len(tally.sample):
        return False
    if _holds_paths(tally) or (
        name == census.message and field_names.message_rank(name) is not None
    ):
        return True
    if tally.content in ("time", "nothing") or _is_bookkeeping(name, tally):
        return False
    if tally.content == "text":
        return any(" " in cell for cell in tally.sample) or len(census.fields) == 1
    return not tally.is_counter


def _feature_kinds(
    settings: Input, census: Census, named: dict[str, Kind | None]
) -> dict[str, Kind]:
    fields = list(census.fields)
    keys = (name for entry in settings.group_by for name in matching(entry, fields))
    roles = {settings.time, *(settings.time or "").split(JOINER), settings.label, *keys}
    forced: dict[str, Kind] = {name: kind for name, kind in named.items() if kind}
    for kind, patterns in (("category", settings.categories), ("text", settings.text)):
        for pattern in patterns:
            forced |= dict.fromkeys(_expand(pattern, "field", census, set()), kind)  # type: ignore[arg-type]
    if settings.features:
        chosen: list[str] = []
        spoken_for = {m for pattern in settings.features for m in matching(pattern, fields)}
        for pattern in settings.features:
            names = _expand(pattern, "feature", census, spoken_for)
            if settings.label in names and not is_glob(pattern):
                raise UsageError(f"'{settings.label}' is the label, so it cannot be a feature")
            chosen += [name for name in names if name not in roles or not is_glob(pattern)]
    else:
        wanted = (named.keys() | forced.keys()) - {settings.label}
        chosen = [
            name
            for name, tally in census.fields.items()
            if name in wanted or (name not in roles and is_feature(name, tally, census))
        ]
    ignored = {name for pattern in settings.ignore for name in matching(pattern, fields)}
    for pattern in settings.ignore:
        if census.has_fixed_fields and not matching(pattern, fields) and nearest(pattern, chosen):
            raise missing_field(pattern, "ignored field", fields)
    kinds = {
        name: forced.get(name) or _kind(census.fields.get(name, Tally()))
        for name in chosen
        if name not in ignored
    }
    if not any(
        name in census.fields and census.fields[name].content != "nothing" for name in kinds
    ):
        way = "name some with --features, or for plain log lines use --format lines"
        raise UsageError(f"no usable feature among the fields found ({listing(fields)}): {way}")
    return kinds


def _expand(pattern: str, role: str, census: Census, spoken_for: set[str]) -> list[str]:
    """The fields that a pattern means. In JSON, one that is not a typo may still turn up later."""
    fields = list(census.fields)
    if names := matching(pattern, fields):
        return names
    is_typo = nearest(pattern, [name for name in fields if name not in spoken_for])
    if (
        census.has_fixed_fields
        or is_glob(pattern)
        or is_typo
        or (role == "feature" and not spoken_for)
    ):
        raise missing_field(pattern, role, fields)
    return [pattern]
