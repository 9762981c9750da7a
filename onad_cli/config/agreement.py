"""What happens when a run brings a config or flags to a state that has its own."""

from collections.abc import Iterator
from typing import Any

import orjson
from msgspec.structs import replace

from onad_cli.config.load import Request, with_flags
from onad_cli.config.settings import Config, Input
from onad_cli.config.values import Options, plain, sparse, validate
from onad_cli.core.errors import UsageError, listing
from onad_cli.formats.registry import INPUT_FORMATS

_FIELD_CHOICES = ("group_by", "features", "ignore", "categories", "text")
_MODEL_SECTIONS = ("transformers", "detector", "drift")
# How one file happens to be saved says nothing about the next.
_FOR_ONE_RUN = ("format", "delimiter", "header", "decimal", "encoding", "strict", "rejects")


class Given(Options, frozen=True):
    """What the user wrote when the model was made, as JSON, without any default.

    A later run agrees if it writes the same, even in a release whose defaults have changed.
    """

    config: str = "{}"
    flags: str = "{}"

    @classmethod
    def of(cls, request: Request) -> "Given":
        flags = {
            name: value
            for name, value in plain(request.merged().input).items()
            if name in request.flags
            and (name not in _FOR_ONE_RUN or (name == "format" and _shapes_fields(value)))
        }
        return cls(_dumps(sparse(request.config or Config())), _dumps(flags))

    def input(self) -> dict[str, Any]:
        written: dict[str, Any] = orjson.loads(self.config).get("input", {})
        return written | dict(orjson.loads(self.flags))

    def lasting(self, config: Config) -> Config:
        """The config to store: without the flags that were meant for one run."""
        written, defaults = self.input(), Input()
        lasting = {name: written.get(name, getattr(defaults, name)) for name in _FOR_ONE_RUN}
        return replace(config, input=replace(config.input, **lasting))


def _shapes_fields(format: str | None) -> bool:
    return bool(format and INPUT_FORMATS[format].shapes_fields)


def _dumps(value: Any) -> str:
    return orjson.dumps(value).decode()


def reconcile(
    stored: Config, given: Given, request: Request, uses_time: bool, uses_label: bool
) -> tuple[Config, Given]:
    """The config to run with, and what to remember of the request."""
    was, was_flags = orjson.loads(given.config), orjson.loads(given.flags)
    now = sparse(request.config) if request.config else was
    now_flags = orjson.loads(Given.of(request).flags)
    fixed = [*_FIELD_CHOICES, *["time", "timezone"] * uses_time, *["label"] * uses_label]
    resolved, asked = plain(stored), plain(request.merged())
    differences: list[str] = []
    for name in fixed:
        value = now_flags.get(name, now.get("input", {}).get(name))
        accepted = (
            was.get("input", {}).get(name),
            was_flags.get(name, ()),
            resolved["input"][name],
        )
        if value not in accepted:
            differences += _differences(f"input.{name}", resolved["input"][name], value)
    for name in _MODEL_SECTIONS:
        if now.get(name) != was.get(name):
            differences += _differences(name, resolved[name], asked[name])
    if differences:
        way = "Undo the change, or start a new model with another --state."
        raise UsageError(f"the settings disagree with the state: {listing(differences, 5)}.\n{way}")

    free = {name: None for name in was.get("input", {}) if name not in ("time", "strict")}
    free |= {"strict": False} | now.get("input", {}) | request.flags
    free = {name: value for name, value in free.items() if name not in fixed}
    if "format" in was_flags and not free.get("format"):
        free["format"] = was_flags["format"]
    kept = {name: was_flags[name] for name in was_flags.keys() & free.keys() if free[name] is None}
    config = replace(stored, input=with_flags(stored.input, free | kept))
    if config.input.label in stored.input.features:
        problem = f"the model uses '{config.input.label}' as a feature, so it cannot be the label"
        raise UsageError(f"{problem}: make the model again with --label")
    if request.config:
        config = replace(config, limits=request.config.limits)
        if now.get("threshold") != was.get("threshold"):
            config = replace(config, threshold=request.config.threshold)
        # The model settings are remembered as first written, so both spellings stay valid.
        first = {name: was[name] for name in _MODEL_SECTIONS if name in was}
        first["input"] = {n: v for n, v in now.get("input", {}).items() if n not in fixed}
        first["input"] |= {n: v for n, v in was.get("input", {}).items() if n in fixed}
        rest = {name: now[name] for name in ("threshold", "limits") if name in now}
        if sparse(validate(first["input"], Input)) != was.get("input", {}) or any(
            now.get(name) != was.get(name) for name in ("threshold", "limits")
        ):
            given = Given(_dumps(first | rest), given.flags)
    return config, given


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
        return next(iter(value)) if len(value) == 1 else _dumps(value)
    return "not set" if value is None else str(value)
