"""The steps that a model's records take before they are scored."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from onad_cli.core.errors import Notify
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.formats.records import Records
from onad_cli.run.bucketing import Bucketing
from onad_cli.state.model import Model
from onad_cli.steps.step import Step, Steps
from onad_cli.steps.templates.step import Templates


def steps_of(
    model: Model, notify: Notify, frozen: bool, wanted: Wanted, bucketing: Bucketing | None
) -> Steps | None:
    steps: list[Step] = [bucketing] if bucketing else []
    if model.uses_templates(wanted):
        asked = model.request.merged()
        counted = asked.buckets.templates
        field = counted.field if counted else asked.input.message
        steps.insert(0, Templates(model, replace(asked.input, message=field), frozen, notify))
    return Steps(steps) if steps else None


def bucketing_of(model: Model, notify: Notify, frozen: bool, wanted: Wanted) -> Bucketing | None:
    return (
        Bucketing(model, notify, frozen, not wanted.features)
        if model.config.buckets.every
        else None
    )


def stepped(
    model: Model, blocks: Iterable[Records], notify: Notify, has_buckets: bool = True
) -> Iterator[Records]:
    """For commands that read a whole input with no loop."""
    bucketing = bucketing_of(model, notify, False, SCORES) if has_buckets else None
    if not (steps := steps_of(model, notify, False, SCORES, bucketing)):
        yield from blocks
        return
    for records in blocks:
        yield from steps.feed(records)
    yield from steps.flush(is_last=True)
