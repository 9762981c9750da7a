import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, checked_filter, option, with_option_groups
from onad_cli.config.values import Span
from onad_cli.core.errors import UsageError
from onad_cli.run.checkpoints import Plan, Runner
from onad_cli.run.inputs import Intake, open_model
from onad_cli.run.output import checked_format

ANOMALIES_FOUND = 3
_OUTPUT, _CRON = options.OUTPUT, "Cron and long runs"


@dataclass
class RunFlags:
    only: options.Only = None
    output: Annotated[
        str | None,
        option("Append to this file instead of stdout.", _OUTPUT, "-o", "--output", metavar="FILE"),
    ] = None
    output_format: options.OutputFormat = None
    prefix: options.Prefix = "onad_"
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

    def plan(self, frozen: bool) -> Plan:
        try:
            every = Span.parse(self.checkpoint_every)
        except ValueError as error:
            raise UsageError(f"--checkpoint-every: {str(error).lower()}") from None
        is_parquet = self.output and Path(self.output).suffix == ".parquet"
        return Plan(
            frozen=frozen,
            only=checked_filter(self.only),
            prefix=self.prefix,
            output=self.output,
            output_format=checked_format(self.output_format or ("parquet" if is_parquet else None)),
            new_only=self.new_only,
            checkpoint_seconds=60.0 if every.seconds is None else every.seconds,
            checkpoint_records=math.inf if every.unit else every.amount,
            metrics=self.metrics,
        )


@with_option_groups
def run(
    *,
    files: options.Files = None,
    config: options.ConfigName = None,
    state: options.StatePath = None,
    frozen: options.Frozen = False,
    quiet: options.Quiet = False,
    flags: InputFlags,
    settings: RunFlags,
) -> int:
    """Score each record, then learn it. Records come out with five more fields.

    Example: onad run metrics.csv --group-by host --state model.yaml --only alerts
    """
    plan, request = settings.plan(frozen), flags.request(config)
    if plan.new_only and (not state or frozen or not files or "-" in files):
        raise UsageError("--new-only needs files, and a --state that is not --frozen")
    written = [Path(name).resolve() for name in (state, plan.output, plan.metrics) if name]
    if len(set(written)) < len(written):
        raise UsageError("--state, --output and --metrics must be different files")
    with ExitStack() as stack:
        model, store = open_model(stack, state, request, frozen, settings.wait)
        intake = stack.enter_context(Intake(files, model.config.input, quiet))
        runner = Runner(model, store, intake, plan)
        runner.run()
    if intake.pace.stop_signal:
        return 128 + intake.pace.stop_signal
    return ANOMALIES_FOUND if settings.fail_on_anomaly and runner.anomalies else intake.status
