"""A backfill of buckets. All keys share one clock, so one process makes them."""

import os
from dataclasses import replace
from pathlib import Path

from onad_cli.core.errors import Notify
from onad_cli.core.position import Position
from onad_cli.files.cursor import Cursor
from onad_cli.files.sink import Sink
from onad_cli.formats.registry import JSONL
from onad_cli.run.event_output import output_for
from onad_cli.run.events import Consumer, Scored
from onad_cli.run.inputs import Inputs
from onad_cli.run.loop import Loop
from onad_cli.run.output import OutputOptions
from onad_cli.state.model import Model


class _Ends(Consumer):
    def __init__(self) -> None:
        self.by_path: dict[str, Position] = {}

    def take(self, scored: Scored) -> None:
        if spans := scored.records.spans:
            self.by_path[os.path.abspath(spans.origin.source)] = spans.position


def mark_as_read(model: Model, ends: dict[str, Position]) -> None:
    """So that `run --new-only` on the same files takes only what they gain from here on."""
    model.cursors = [cursor for cursor in model.cursors if cursor.path not in ends]
    model.cursors += [Cursor.at(end, path, path, was_idle=True) for path, end in ends.items()]


def score_in_one_part(
    model: Model, inputs: Inputs, folder: Path, how: OutputOptions, notify: Notify, **mode: bool
) -> None:
    ends, partial = _Ends(), folder / ".part"
    with partial.open("wb") as file:
        sink = Sink(file.fileno(), str(partial))
        with output_for(sink, model, replace(how, format=JSONL), notify) as output:
            loop = Loop(model, notify, [inputs.bad, output, ends], wanted=how.wanted, **mode)
            loop.run(inputs.events(loop.prepare))
        sink.sync()
    partial.replace(folder / f"part-00000.{JSONL.name}")
    mark_as_read(model, ends.by_path)
