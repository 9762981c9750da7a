"""A resolved config, written out with comments for a person to edit."""

from collections.abc import Iterator
from typing import Any

import yaml
from msgspec.structs import replace

from onad_cli.config.registry import Choice
from onad_cli.config.settings import Config
from onad_cli.config.values import plain, sparse
from onad_cli.core.errors import listing, printable
from onad_cli.fields.census import Census
from onad_cli.fields.roles import likely_key
from onad_cli.stages.catalogue import describe_options, describe_stage

_RULES_SHOWN = ("cooldown", "min_consecutive", "direction", "min_deviation")


def _inline(value: Any) -> str:
    text = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=2**30
    )
    return text.strip()[1:-1]


def _section(settings: Any, indent: str, shown: tuple[str, ...] = ()) -> Iterator[str]:
    """The options that are set or `shown`, each under its description."""
    written, values = sparse(settings), plain(settings)
    for option in describe_options(type(settings)):
        name = option["name"]
        if name == "members":
            yield f"{indent}members:"
            for member, form in zip(settings.members, written[name], strict=True):
                yield f"{indent}  # {_summary(member.options.detector)}"
                yield f"{indent}  - {_inline(form)}"
        elif name in written or name in shown:
            yield f"{indent}# {option['description']}"
            yield f"{indent}{name}: {_inline(written.get(name, values[name]))}"


def _summary(choice: Choice) -> str:
    return str(describe_stage(choice.family, choice.stage)["summary"])


def _stage(choice: Choice, dash: str) -> Iterator[str]:
    options = list(_section(choice.options, "    " + " " * len(dash)))
    yield f"  # {_summary(choice)}"
    yield f"  {dash}{choice.name}:{'' if options else ' {}'}"
    yield from options


def _advice(config: Config, census: Census) -> Iterator[str]:
    settings, measured = config.input, (each.field for each in config.buckets.measure)
    used = {*measured, *settings.features, *settings.group_by, settings.time, settings.label}
    if left_out := [name for name in census.fields if name not in used]:
        yield f"  # Left out: {printable(listing(left_out))}."
    if (key := likely_key(census)) and not settings.group_by:
        yield "  # This looks like the name of a machine. For a model of each, uncomment this line:"
        yield f"  # group_by: {printable(_inline([key]))}"


def starter_config(config: Config, asked: Config, census: Census) -> str:
    """With keys, one key's fields may not be another's, and only an open choice allows for that."""
    chosen, advice = [], list(_advice(config, census))
    config = replace(config, input=replace(config.input, decimal_marks=asked.input.decimal_marks))
    is_fixed = asked.input.features or config.input.metric_type or config.buckets.every
    if config.input.group_by and not is_fixed:
        features = _inline(list(config.input.features))
        chosen = [f"  # Chosen for the first keys: {printable(features)}. Others may differ."]
        kept = {
            name: getattr(asked.input, name)
            for name in ("features", "categories", "text", "message")
        }
        config = replace(config, input=replace(config.input, **kept), detector=asked.detector)
    lines = [
        f"# Resolved from the first {census.records} records. `onad stages NAME` lists options."
    ]
    lines += ["input:", *_section(config.input, "  "), *chosen, *advice]
    if config.buckets.every:
        lines += ["buckets:", *_section(config.buckets, "  ")]
    lines.append("transformers:" if config.transformers else "transformers: []")
    for choice in config.transformers:
        lines += _stage(choice, "- ")
    lines += ["detector:", *_stage(config.detector, ""), "threshold:"]
    if config.threshold.cut is None and not config.threshold.false_alarm_rate:
        lines += [
            "  # The share of normal records that may be flagged.",
            "  false_alarm_rate: 1e-4",
        ]
    lines += _section(config.threshold, "  ", _RULES_SHOWN)
    lines += [
        f"{name}: {_inline(value)}"
        for name, value in sparse(config).items()
        if name in ("drift", "limits")
    ]
    return "\n".join([*lines, ""])
