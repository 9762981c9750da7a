"""Types of config values, and their validation by msgspec."""

import re
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from onad_cli.core.errors import suggest

Section = TypeVar("Section")
_QUANTITY = re.compile(r"(\d{1,20}(?:\.\d*)?(?:[eE][-+]?\d{1,2})?) ?([a-zA-Z%]*)")
_LOCATION = re.compile(r" - at (?:`key` in )?`\$([^`]*)`")


class Options(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """The base of every config section and of every stage's options."""


def doc(description: str, **constraints: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **constraints)


class Value:
    """A type that is written in a form of its own."""

    @classmethod
    def parse(cls, raw: Any) -> Self:
        raise NotImplementedError

    def plain(self) -> Any:
        raise NotImplementedError

    def sparse(self) -> Any:
        return self.plain()

    @classmethod
    def schema(cls) -> dict[str, Any]:
        return {"title": cls.__name__.lower(), "type": ["number", "string"]}


class Names(tuple[str, ...], Value):
    """One name, or a list of them."""

    @classmethod
    def parse(cls, raw: Any) -> Self:
        items = raw if isinstance(raw, list | tuple) else [raw]
        if not all(isinstance(item, str | int) for item in items):
            raise ValueError("Expected a name or a list of names")
        return cls(dict.fromkeys(map(str, items)))

    def plain(self) -> list[str]:
        return list(self)

    @classmethod
    def schema(cls) -> dict[str, Any]:
        name = {"type": ["string", "integer"]}
        return {"title": "names", "anyOf": [name, {"type": "array", "items": name}]}


class Zone(str, Value):
    """A time zone's name."""

    @classmethod
    def parse(cls, raw: Any) -> Self:
        from zoneinfo import ZoneInfo

        try:
            ZoneInfo(raw)
        except (KeyError, ValueError, OSError, TypeError):
            raise ValueError(
                f"unknown timezone '{raw}': use a name such as Europe/Berlin"
            ) from None
        return cls(raw)

    def plain(self) -> str:
        return str(self)


class _Quantity(Value):
    """A number that is not negative, with one of the class's units."""

    units: ClassVar[dict[str, float]]
    wanted: ClassVar[str]

    def __init__(self, amount: float, unit: str = "") -> None:
        self.amount, self.unit = amount, unit

    @classmethod
    def parse(cls, raw: Any) -> Self:
        found = _QUANTITY.fullmatch(str(raw).strip())
        if not found or found[2] not in cls.units:
            raise ValueError(f"Expected {cls.wanted}")
        return cls(float(found[1]), found[2])

    @property
    def scaled(self) -> float:
        return self.amount * self.units[self.unit]

    def plain(self) -> float | str:
        amount = int(self.amount) if self.amount % 1 == 0 and self.amount < 1e15 else self.amount
        return f"{amount}{self.unit}" if self.unit else amount


class Span(_Quantity):
    units: ClassVar = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    wanted = "a number of records, or a duration such as 90s, 30m or 2h"

    @property
    def seconds(self) -> float | None:
        return self.scaled if self.unit else None


class Size(_Quantity):
    units: ClassVar = {"": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
    wanted = "a size such as 512MB or 2GB"


class Deviation(_Quantity):
    units: ClassVar = {"": 1, "%": 0.01}
    wanted = "an amount such as 5, or a share such as 20%"


class InvalidError(ValueError):
    """A wrong value, with the keys and indexes that lead to it."""

    def __init__(self, problem: str, path: tuple[str, ...]) -> None:
        # In msgspec's own wording, so that the location survives a trip through an outer decoder.
        super().__init__(f"{problem} - at `${''.join(f'.{step}' for step in path)}`")
        self.problem, self.path = problem, path


def validate(raw: Any, kind: type[Section]) -> Section:
    """Turn plain data, in which any scalar may still be text, into typed settings."""
    try:
        return msgspec.convert(raw, kind, strict=False, dec_hook=lambda t, raw: t.parse(raw))
    except msgspec.ValidationError as error:
        problem = _LOCATION.sub("", str(error))
        locations = reversed(_LOCATION.findall(str(error)))
        path = tuple(step for place in locations for step in re.findall(r"[^.\[\]]+", place))
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            hint = suggest(unknown[1], _choices(kind, path), "valid here")
            raise InvalidError(f"unknown key '{unknown[1]}' {hint}", (*path, unknown[1])) from None
        if wrong := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL):
            problem = f"unknown value '{wrong[1]}' {suggest(wrong[1], _choices(kind, path))}"
        raise InvalidError(problem, path) from None


def _choices(kind: type, path: tuple[str, ...]) -> list[str]:
    """The keys or words that are valid at `path`."""
    from msgspec import inspect

    def descend(node: Any, path: tuple[str, ...]) -> list[str]:
        match node:
            case inspect.Metadata():
                return descend(node.type, path)
            case inspect.UnionType():
                return list(dict.fromkeys(c for each in node.types for c in descend(each, path)))
            case inspect.CollectionType():
                return descend(node.item_type, path[1:])
            case inspect.DictType():
                return descend(node.value_type, path[1:])
            case inspect.LiteralType():
                return [str(value) for value in node.values]
            case inspect.StructType():
                fields = {field.name: field.type for field in node.fields}
                return descend(fields.get(path[0]), path[1:]) if path else list(fields)
        return []

    return descend(inspect.type_info(kind), path)


def plain(settings: Any) -> Any:
    """Settings as dicts, lists and scalars, with every default spelt out."""
    builtins = msgspec.to_builtins(settings, enc_hook=lambda value: value.plain())
    return msgspec.json.decode(msgspec.json.encode(builtins))


def sparse(settings: Any) -> Any:
    """Like `plain`, but without the values that are defaults: a config as one would write it."""
    if isinstance(settings, Options):
        result = {}
        for field in msgspec.structs.fields(settings):
            value, default = getattr(settings, field.name), field.default
            if field.default_factory is not msgspec.NODEFAULT:
                default = field.default_factory()
            if field.required or plain(value) != plain(default):
                result[field.name] = sparse(value)
        return result
    if isinstance(settings, Value):
        return settings.sparse()
    if isinstance(settings, dict):
        return {key: sparse(value) for key, value in settings.items()}
    return [sparse(item) for item in settings] if isinstance(settings, list | tuple) else settings
