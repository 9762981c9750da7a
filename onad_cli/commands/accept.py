from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import option
from onad_cli.commands.terminal import Terminal
from onad_cli.config.settings import Input
from onad_cli.core.errors import UsageError, printable
from onad_cli.core.keys import key_fields
from onad_cli.formats.events import key_text
from onad_cli.run import feedback
from onad_cli.run.events import Block
from onad_cli.run.inputs import Inputs
from onad_cli.state.key_choice import KeyChoice, withdraw
from onad_cli.state.store import edited_model


def accept(
    *,
    files: options.Files = None,
    state: Annotated[str, option("The model's file.", None, "--state", metavar="FILE")],
    undo: Annotated[
        bool, option("Take back what these records made normal.", None, "--undo")
    ] = False,
    key: Annotated[
        list[str] | None,
        option("With --undo and no records: all of these keys.", metavar="FIELD=VALUE"),
    ] = None,
    prefix: options.Prefix = "onad_",
    wait: options.Wait = 0.0,
) -> None:
    """Say that these alerts, or their `open` events, were normal. The like no longer alerts.

    Example: onad accept false_alarms.jsonl --state model.yaml
    """
    if key and (files or not undo):
        raise UsageError("--key goes with --undo, in place of records")
    # All is read first: the run that feeds this pipe may still hold the state.
    with Terminal(quiet=True) as terminal:
        events = [] if key else Inputs(files, Input(), terminal).events()
        blocks = [event.records for event in events if isinstance(event, Block)]
    with edited_model(state, wait) as model:
        group_by = model.config.input.group_by
        if key:
            changed = withdraw(model, KeyChoice.parse(key, group_by))
        else:
            changed = feedback.accept(model, blocks, prefix, undo)
    for each in changed:
        whose = f" for {key_text(key_fields(group_by, each.key))}" if group_by else ""
        print(
            f"{'no longer accepted' if undo else 'accepted'}{whose}: {printable(each.in_words())}"
        )
    if not changed:
        print("these had been accepted already")
