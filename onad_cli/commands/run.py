import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import (
    InputFlags,
    checked_extras,
    checked_filter,
    checked_format,
    option,
    with_option_groups,
)
from onad_cli.commands.shutdown import stop_gently_on_signals
from onad_cli.commands.summary import Summary
from onad_cli.commands.terminal import Terminal
from onad_cli.config.values import Span
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.files.own_files import OwnFiles
from onad_cli.files.sink import Sink
from onad_cli.formats.registry import PARQUET
from onad_cli.numerics import compiling
from onad_cli.run.bad_records import BAD_INPUT
from onad_cli.run.checkpoints import Checkpoints, Interval
from onad_cli.run.event_output import output_for
from onad_cli.run.inputs import Inputs
from onad_cli.run.loop import Loop
from onad_cli.run.output import INCIDENTS, OutputOptions
from onad_cli.run.saver import Saver
from onad_cli.state.model import Model
from onad_cli.state.store import Store, open_model
from onad_cli.steps.peers import FEWEST_KEYS

ANOMALIES_FOUND = 3
_OUTPUT, _CRON = options.OUTPUT, "Cron and long runs"


@dataclass
class RunFlags:
    only: options.Only = None
    extras: options.With = None
    output: Annotated[
        str | None,
        option("Append to this file instead of stdout.", _OUTPUT, "-o", "--output", metavar="FILE"),
    ] = None
    output_format: options.OutputFormat = None
    prefix: options.Prefix = "onad_"
    report: Annotated[
        str | None, option("Write an HTML page of all records too.", _OUTPUT, metavar="FILE")
    ] = None
    fail_on_anomaly: Annotated[
        bool, option("Exit with 3 if any is found.", _CRON, "--fail-on-anomaly")
    ] = False
    new_only: Annotated[
        bool, option("Read only what the files gained since the last run.", _CRON, "--new-only")
    ] = False
    checkpoint_every: Annotated[
        str,
        option(
            "Save this often: 30s, 5m, or a number of records. Default: 1m", _CRON, metavar="SPAN"
        ),
    ] = "1m"
    metrics: Annotated[
        str | None, option("Write Prometheus metrics at each checkpoint.", _CRON, metavar="FILE")
    ] = None
    wait: options.Wait = 0.0

    def interval(self) -> Interval:
        try:
            every = Span.parse(self.checkpoint_every)
        except ValueError as error:
            raise UsageError(f"--checkpoint-every: {str(error).lower()}") from None
        return Interval(every.scaled, math.inf) if every.unit else Interval(60.0, every.amount)

    def output_options(self) -> OutputOptions:
        is_parquet = self.output and Path(self.output).suffix == f".{PARQUET.name}"
        format = checked_format(self.output_format) or (PARQUET if is_parquet else None)
        only, wanted = checked_filter(self.only), checked_extras(self.extras)
        wanted = replace(wanted, events=only == INCIDENTS)
        return OutputOptions(format, only, self.prefix, not self.new_only, wanted)

    def write_metrics(self, model: Model, store: Store | None) -> None:
        if self.metrics:
            from onad_cli.report.metrics import write_metrics

            write_metrics(self.metrics, model, store.path if store else None)


def _order_forecast() -> None:
    from onad_cli.run.rehearsal import order_forecast

    order_forecast()


@with_option_groups
def run(
    *,
    files: options.Files = None,
    config: options.ConfigName = None,
    state: options.StatePath = None,
    frozen: options.Frozen = False,
    adapt: Annotated[
        bool, option("Carry the state over to a changed config.", None, "--adapt")
    ] = False,
    quiet: options.Quiet = False,
    flags: InputFlags,
    settings: RunFlags,
) -> int:
    """Score each record, then learn it. Records come out with five more fields.

    Example: onad run metrics.csv --group-by host --state model.yaml --only alerts
    """
    every, how, request = settings.interval(), settings.output_options(), flags.request(config)
    if settings.new_only and (not state or frozen or not files or "-" in files):
        raise UsageError("--new-only needs files, and a --state that is not --frozen")
    if adapt and frozen:
        raise UsageError("--adapt changes the state, so it cannot be --frozen")
    paths = (state, settings.output, settings.metrics, settings.report)
    written = [Path(name).resolve() for name in paths if name]
    if len(set(written)) < len(written):
        raise UsageError("--state, --output, --metrics and --report must be different files")
    with ExitStack() as stack:
        model, store = open_model(stack, state, request, frozen, settings.wait, adapt)
        terminal = stack.enter_context(Terminal(quiet))
        ours = None
        if store and settings.new_only:
            named = (settings.metrics, model.config.input.rejects, model.config.input.mute)
            others = [name for name in (*named, settings.report) if name]
            field = "incident" if how.only == INCIDENTS else f"{settings.prefix}score"
            ours = OwnFiles(store.path, settings.output, others, field)
        logs = ours.logs_among(files or []) if ours else []
        inputs = Inputs(logs or [os.devnull] if ours else files, model.config.input, terminal)
        inputs.bad.model = model
        sink = inputs.appender(settings.output) or Sink(1, "stdout")
        terminal.shares_screen = sink.is_terminal
        if not (settings.new_only or model.config.buckets.every):
            how = replace(how, all_fields=inputs.all_fields())
        output = stack.enter_context(output_for(sink, model, how, terminal.say))
        summary = Summary(model, terminal.is_watched, terminal.say)
        consumers, wanted = [inputs.bad, output, summary], how.wanted
        actions: list[Callable[[], None]] = [partial(settings.write_metrics, model, store)]
        if settings.report:
            from onad_cli.report.live import LiveReport

            inputs.refuse_as_output(settings.report)
            consumers.append(page := LiveReport(model, settings.report, files))
            actions, wanted = [*actions, page.write], replace(wanted, band=True)
        consumers.append(checkpoints := Checkpoints(output, every, actions))
        loop = Loop(
            model, terminal.say, consumers, frozen=frozen, wanted=wanted, goes_on=bool(store)
        )
        saver = Saver(model, store, output, inputs.bad.file, terminal.say) if store else None
        checkpoints.saver = saver
        output.require_new_file()
        sources = saver.follow(logs, ours) if saver and ours else None
        if not model.pipeline and model.config.detector.name == "auto":
            compiling.listeners.append(_order_forecast)
        stop_gently_on_signals(inputs.pace, terminal.say)
        loop.run(inputs.events(loop.prepare, sources))
    if summary.counts.records and not (summary.has_scores or store):
        warm_up = f"a key's first {WARM_UP} records are its warm-up; --state FILE keeps them"
        untrained = "the model has learned too few records of these keys"
        cause = untrained if frozen else warm_up
        if model.config.buckets.peers:
            cause = f"--peers needs {FEWEST_KEYS} keys with records in one interval"
        terminal.say(f"nothing was scored: {cause}")
    if terminal.is_watched:
        summary.print(time.monotonic() - terminal.started)
    if inputs.pace.stop_signal:
        return 128 + inputs.pace.stop_signal
    is_failed = settings.fail_on_anomaly and summary.counts.anomalies
    status = BAD_INPUT if summary.counts.ambiguous_values else inputs.bad.status
    return ANOMALIES_FOUND if is_failed else status
