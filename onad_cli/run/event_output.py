"""`--only incidents`: events in place of records."""

from onad_cli.core.errors import Notify, UsageError
from onad_cli.fields.notation import with_decimal_points
from onad_cli.files.sink import Sink
from onad_cli.formats.events import EventTable, event_lines
from onad_cli.formats.registry import JSONL, TABLE
from onad_cli.run.events import Scored
from onad_cli.run.output import INCIDENTS, Output, OutputOptions
from onad_cli.state.model import Model


class EventOutput(Output):
    def __init__(self, sink: Sink, model: Model, options: OutputOptions, notify: Notify) -> None:
        if options.format not in (None, JSONL, TABLE):
            raise UsageError(f"--only {INCIDENTS} prints {JSONL.name}, or a {TABLE.name}")
        super().__init__(sink, model, options, notify)
        self._encode = EventTable(sink.is_terminal) if options.format == TABLE else event_lines

    def take(self, scored: Scored) -> None:
        if events := scored.results.events:
            records = with_decimal_points(scored.records, self.model.config.input)
            self._put(lambda: [b"".join(self._encode(records, events))], len(records))


def output_for(sink: Sink, model: Model, options: OutputOptions, notify: Notify) -> Output:
    return (EventOutput if options.only == INCIDENTS else Output)(sink, model, options, notify)
