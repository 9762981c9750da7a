"""A resolved config's input, as the first stage sees it."""

from onad_cli.config.settings import Input
from onad_cli.core.batch import Column, Kind
from onad_cli.stages.stage import Context


def input_columns(settings: Input) -> list[Column]:
    """The columns of a resolved config."""
    kinds: dict[str, Kind] = dict.fromkeys(settings.categories, "category")
    kinds |= dict.fromkeys(settings.text, "text")
    return [Column(name, kinds.get(name, "number"), (name,)) for name in settings.features]


def context_of(settings: Input) -> Context:
    has_label = settings.label is not None
    clock = settings.time, has_label, settings.timezone or "UTC"
    return Context(tuple(settings.features), *clock, settings.message, bool(settings.group_by))
