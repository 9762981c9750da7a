"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any

import typer

from onad_cli.config.load import Request
from onad_cli.core.errors import UsageError, suggest
from onad_cli.core.wanted import Wanted
from onad_cli.formats.registry import INPUT_FORMATS, OUTPUT_FORMATS, Format

OUTPUT, _FIELDS, _READING, _BUCKETS = "Output", "Fields", "Reading", "Time buckets"
_FILTERS = ("anomalies", "alerts", "incidents")
_EXTRAS = ("band", "incident", "template")
_NAME_LISTS = ("features", "ignore", "group_by", "categories", "measure")


def option(text: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def _either(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} or {last}"


Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE", help="Input files. None, or -, is stdin.", show_default=False),
]
ConfigName = Annotated[
    str | None, option("A YAML file, or a shipped config's name.", None, "-c", "--config")
]
StatePath = Annotated[str | None, option("The model's file.", None, "--state", metavar="FILE")]
Frozen = Annotated[bool, option("Do not learn; the state is only read.", None, "--frozen")]
Quiet = Annotated[bool, option("No progress and no summary.", None, "-q", "--quiet")]
AsJson = Annotated[bool, option("Print JSON.", None, "--json")]
Force = Annotated[bool, option("Replace an existing model.", None, "--force")]
Prefix = Annotated[
    str, option("What onad's own fields start with. Default: onad_", OUTPUT, "--prefix")
]
Wait = Annotated[
    float, option("Wait this long for another run to release the state.", metavar="SECONDS", min=0)
]
OutputFormat = Annotated[
    str | None,
    option(f"{_either(OUTPUT_FORMATS)}. Default: as the input.", OUTPUT, metavar="FORMAT"),
]
Only = Annotated[
    str | None,
    option("Keep only `anomalies` or `alerts`; or print `incidents`.", OUTPUT, metavar="KIND"),
]
With = Annotated[
    list[str] | None, option(f"Add fields: {_either(_EXTRAS)}.", OUTPUT, "--with", metavar="A,B")
]
Windows = Annotated[
    str | None, option("Labels as time windows: a file of start,end rows.", _FIELDS, metavar="FILE")
]


def checked_filter(only: str | None) -> str | None:
    if only is not None and only not in _FILTERS:
        raise UsageError(f"unknown --only '{only}' {suggest(only, _FILTERS)}")
    return only


def _split(lists: Iterable[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def checked_extras(lists: list[str] | None) -> Wanted:
    for name in (names := _split(lists or ())):
        if name not in _EXTRAS:
            raise UsageError(f"unknown --with '{name}' {suggest(name, _EXTRAS)}")
    return Wanted(**dict.fromkeys(names, True))


def checked_format(name: str | None) -> Format | None:
    if name is not None and name not in OUTPUT_FORMATS:
        raise UsageError(f"unknown --output-format '{name}' {suggest(name, OUTPUT_FORMATS)}")
    return OUTPUT_FORMATS[name] if name else None


def _names(text: str) -> Any:
    return option(text, _FIELDS, metavar="A,B")


@dataclass
class InputFlags:
    """Each overrides the key of the same name in the config's `input` or `buckets`."""

    features: Annotated[list[str] | None, _names("Fields to use: names, paths or globs.")] = None
    ignore: Annotated[list[str] | None, _names("Fields never to use.")] = None
    categories: Annotated[list[str] | None, _names("Fields to read as categories.")] = None
    group_by: Annotated[list[str] | None, _names("Keep a model for each value of these.")] = None
    time: Annotated[str | None, option("The time field.", _FIELDS, metavar="FIELD")] = None
    message: Annotated[
        str | None, option("The text field to learn templates of.", _FIELDS, metavar="FIELD")
    ] = None
    label: Annotated[str | None, option("The label field.", _FIELDS, metavar="FIELD")] = None
    positive: Annotated[
        str | None,
        option("The label of anomalies, if not 1, true or yes.", _FIELDS, metavar="VALUE"),
    ] = None
    format: Annotated[
        str | None, option(f"{_either(INPUT_FORMATS)}. Default: detected.", _READING)
    ] = None
    pattern: Annotated[
        str | None, option("Read lines; named groups are the fields.", _READING, metavar="REGEX")
    ] = None
    delimiter: Annotated[str | None, option("The CSV separator, or `tab`.", _READING)] = None
    header: Annotated[
        bool | None, option("Whether CSV has a header.", _READING, "--header/--no-header")
    ] = None
    decimal: Annotated[str | None, option("point or comma: settles 1,234.", _READING)] = None
    encoding: Annotated[str | None, option("Such as cp1252. Default: UTF-8.", _READING)] = None
    time_format: Annotated[str | None, option("Such as '%d/%m/%Y %H:%M'.", _READING)] = None
    timezone: Annotated[str | None, option("Such as Europe/Berlin. Default: UTC.", _READING)] = None
    strict: Annotated[
        bool | None, option("Stop at the first unreadable record.", _READING, "--strict")
    ] = None
    rejects: Annotated[
        str | None, option("Append unreadable records to this file.", _READING, metavar="FILE")
    ] = None
    mute: Annotated[
        str | None,
        option("Time windows that never alert, and are not learned.", _FIELDS, metavar="FILE"),
    ] = None

    every: Annotated[
        str | None, option("Score a record for each key and interval.", _BUCKETS, metavar="SPAN")
    ] = None
    measure: Annotated[
        list[str] | None,
        option("Such as count, p95:FIELD, share:FIELD=GLOB.", _BUCKETS, metavar="A,B"),
    ] = None
    lateness: Annotated[
        str | None,
        option("How long an interval stays open after its end.", _BUCKETS, metavar="SPAN"),
    ] = None
    peers: Annotated[
        bool | None, option("Judge each key against the others.", _BUCKETS, "--peers")
    ] = None

    def request(self, config: str | None) -> Request:
        flags = {name: value for name, value in vars(self).items() if value is not None}
        for name in flags.keys() & _NAME_LISTS:
            flags[name] = _split(flags[name])
        return Request.named(config, flags)


def with_option_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let a command take a dataclass of options as one parameter; typer sees its fields."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def flat(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        return command(**values)

    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat
