"""What happens when a run brings a config or flags to a state that has its own.

A state holds the settings in force, and the request that it was made with. A later request agrees
if it asks for either, so a command line keeps working when a release changes what it means.
"""

from collections.abc import Collection, Iterator
from typing import Any

import orjson
from msgspec.structs import replace

from onad_cli.config.load import BUCKET_KEYS, Request, with_flags
from onad_cli.config.settings import Config, Input
from onad_cli.config.values import plain
from onad_cli.core.errors import UsageError, listing
from onad_cli.formats.registry import INPUT_FORMATS

_FIELD_CHOICES = ("group_by", "features", "ignore", "categories", "text", "message")
SHAPING_BUCKETS = ("every", "measure", "peers")
MODEL_SECTIONS = ("transformers", "detector", "drift")
# How one file happens to be saved says nothing about the next.
_FOR_ONE_RUN = ("format", "delimiter", "header", "decimal", "encoding", "strict", "rejects", "mute")


def shaping_keys(uses_time: bool, uses_label: bool) -> list[str]:
    """The keys of `input` that a model cannot change without `--adapt`."""
    return [
        *_FIELD_CHOICES,
        "metric_type",
        *["time", "timezone"] * uses_time,
        *["label"] * uses_label,
    ]


def to_remember(request: Request) -> Request:
    """Without the flags that are meant for one run."""
    settings, buckets = (merged := request.merged()).input, plain(merged.buckets)
    names = [name for name in plain(settings) if name in request.flags and name not in _FOR_ONE_RUN]
    if (
        "format" in request.flags
        and settings.format
        and INPUT_FORMATS[settings.format].shapes_fields
    ):
        names.append("format")
    flags = {name: plain(getattr(settings, name)) for name in names}
    flags |= {name: value for name, value in buckets.items() if name in request.flags}
    return Request(request.config or Config(), flags, request.shipped)


def to_store(config: Config, remembered: Request) -> Config:
    """Without what such flags have set."""
    return replace(config, input=_taking(config.input, remembered.merged().input, _FOR_ONE_RUN))


def _taking(settings: Input, other: Input, names: Collection[str]) -> Input:
    return replace(settings, **{name: getattr(other, name) for name in names})


def _config_asked(first: Request, request: Request) -> Config | None:
    """None if the request leaves the config as it was."""
    return None if request.shipped and request.shipped == first.shipped else request.config


def as_now_asked(first: Request, request: Request) -> Request:
    """The whole of a later request: what it does not mention stays as it was first asked."""
    was = first.config or Config()
    config = request.config or was
    before, now = (plain(each.input) | plain(each.buckets) for each in (was, config))
    flags = {name: value for name, value in first.flags.items() if now[name] == before[name]}
    shipped = request.shipped if request.config else first.shipped
    return Request(config, flags | request.flags, shipped)


def require_agreement(
    stored: Config, first: Request, request: Request, fixed: Collection[str]
) -> None:
    now = Request(_config_asked(first, request) or first.config, request.flags)
    if differences := list(_disagreements(stored, first, now, fixed)):
        way = "Undo the change, carry the state over with `onad run --adapt`, or start a new one."
        raise UsageError(f"the settings disagree with the state: {listing(differences, 5)}.\n{way}")


def require_free_label(settings: Input) -> None:
    if settings.label in settings.features:
        problem = f"the model uses '{settings.label}' as a feature, so it cannot be the label"
        raise UsageError(f"{problem}: make the model again with --label")


def reconcile(
    stored: Config, first: Request, request: Request, fixed: Collection[str]
) -> tuple[Config, Request]:
    """The config to run with, and what to remember. `fixed` input keys have shaped the model."""
    was, asked = first.config or Config(), _config_asked(first, request)
    now = asked or was
    config = replace(
        stored, input=_free_input(stored.input, first, now.input, request.flags, fixed)
    )
    lateness = Request(now, first.flags | request.flags).merged().buckets.lateness
    config = replace(config, buckets=replace(config.buckets, lateness=lateness))
    if not asked:
        return config, first
    config = replace(config, limits=now.limits)
    if plain(now.threshold) != plain(was.threshold):
        config = replace(config, threshold=now.threshold)
    # What shaped the model is remembered as first written, so that both spellings stay valid.
    written = replace(
        was,
        input=_taking(now.input, was.input, fixed),
        buckets=replace(was.buckets, lateness=now.buckets.lateness),
        threshold=now.threshold,
        limits=now.limits,
    )
    shipped = request.shipped or (first.shipped if plain(written) == plain(was) else None)
    return config, Request(written, first.flags, shipped)


def _disagreements(
    stored: Config, first: Request, request: Request, fixed: Collection[str]
) -> Iterator[str]:
    """Each setting that shaped the model, and is now neither as in force nor as first asked."""
    in_force, asked = plain(stored), plain(request.merged())
    earlier = [plain(first.config or Config()), plain(first.merged())]
    for section, names in (("input", fixed), ("buckets", SHAPING_BUCKETS)):
        for name in names:
            if all(asked[section][name] != each[section][name] for each in earlier):
                was, now = in_force[section][name], asked[section][name]
                yield from _differences(f"{section}.{name}", was, now)
    for name in MODEL_SECTIONS:
        if asked[name] != earlier[0][name]:
            yield from _differences(name, in_force[name], asked[name])


def _free_input(
    stored: Input, first: Request, now: Input, flags: dict[str, Any], fixed: Collection[str]
) -> Input:
    """The stored settings, under what the config says or no longer says, under the flags."""
    defaults, was, settings = plain(Input()), plain((first.config or Config()).input), {}
    for name, value in plain(now).items():
        if value != defaults[name] and not (name in first.flags and value == was[name]):
            settings[name] = value
        elif value != was[name] and name != "time":
            settings[name] = first.flags.get(name, value)
    free = {n: v for n, v in (settings | flags).items() if n not in (*fixed, *BUCKET_KEYS)}
    return with_flags(stored, free)


def _differences(path: str, stored: Any, asked: Any) -> Iterator[str]:
    if stored == asked:
        return
    if isinstance(stored, dict) and isinstance(asked, dict) and stored.keys() == asked.keys():
        for key in stored:
            yield from _differences(f"{path}.{key}", stored[key], asked[key])
    elif path == "transformers" and len(stored) == len(asked):
        for old, new in zip(stored, asked, strict=True):
            yield from _differences(path + " ", old, new)
    else:
        yield f"{path.replace(' ', '')} is {_short(stored)} in the state, {_short(asked)} now"


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{listing(map(_short, value), 8)}]" if value else "none"
    if isinstance(value, dict):
        return next(iter(value)) if len(value) == 1 else orjson.dumps(value).decode()
    return "not set" if value is None else str(value)
