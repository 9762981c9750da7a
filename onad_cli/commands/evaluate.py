from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.core.errors import UsageError
from onad_cli.evaluation.trial import Trial
from onad_cli.report.tables import console, print_json, table
from onad_cli.run.inputs import Inputs
from onad_cli.run.resolver import with_census
from onad_cli.state.store import read_only_model

_ROWS = {
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "incidents": "incidents",
    "incidents_caught": "incidents caught",
    "delay_records": "median delay, records",
    "delay_seconds": "median delay, seconds",
    "false_alerts": "false alerts",
    "false_alerts_per_day": "false alerts a day",
    "records_per_second": "records a second",
}
_READING = ("format", "delimiter", "header", "decimal", "encoding")


@with_option_groups
def evaluate(
    *,
    files: options.Files = None,
    configs: Annotated[
        list[str] | None, option("A config; repeat it to compare several.", None, "-c", "--config")
    ] = None,
    state: options.StatePath = None,
    frozen: options.Frozen = False,
    windows: options.Windows = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
    flags: InputFlags,
) -> int:
    """Measure configs on labelled records: each is scored, then learned. Best first.

    Example: onad evaluate labelled.csv --label is_fraud -c transactions -c mine.yaml
    """
    names: list[str | None] = [*configs] if configs else [None]
    models = [read_only_model(state, flags.request(name)) for name in names]
    for key in _READING:
        if len({getattr(model.config.input, key) for model in models}) > 1:
            raise UsageError(f"the configs read input differently: settle it with --{key}")
    with Terminal(quiet) as terminal:
        inputs = Inputs(files, models[0].config.input, terminal)
        trials = [
            Trial(name or state or "default", model, windows, frozen, terminal.say)
            for name, model in zip(names, models, strict=True)
        ]
        census, events = with_census(inputs.reported_events(), inputs.settings)
        for trial in trials:
            trial.truth.find_time(census)
        for event in events:
            for trial in trials:
                trial.feed(event)
        results = [figures for trial in trials if (figures := trial.figures())]
    results.sort(key=lambda figures: (-figures["average_precision"], -figures["roc_auc"]))
    if as_json:
        print_json(results)
    elif results:
        rows = [(title, *(each[name] for each in results)) for name, title in _ROWS.items()]
        console().print(table(["", *(each["config"] for each in results)], rows))
    return inputs.bad.status
