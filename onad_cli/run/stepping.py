"""The steps that a model's records take before they are scored."""

from collections.abc import Iterable, Iterator

from onad_cli.core.errors import Notify
from onad_cli.core.templates import TEMPLATE_ID
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.formats.records import Records
from onad_cli.state.model import Model
from onad_cli.steps.step import Step, Steps
from onad_cli.steps.templates.step import Templates


def uses_templates(model: Model, wanted: Wanted) -> bool:
    """Until the config is resolved, it may turn out to."""
    settings = model.config.input
    is_used = settings.message or TEMPLATE_ID in settings.group_by
    return bool(is_used or wanted.template or not model.pipeline)


def steps_of(model: Model, notify: Notify, frozen: bool, wanted: Wanted) -> list[Step]:
    if uses_templates(model, wanted):
        return [Templates(model, model.request.merged().input, frozen, notify)]
    return []


def stepped(model: Model, blocks: Iterable[Records], notify: Notify) -> Iterator[Records]:
    """For commands that read a whole input with no loop."""
    steps = Steps(steps_of(model, notify, False, SCORES))
    for records in blocks:
        yield from steps.feed(records)
    yield from steps.flush()
