import math
from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, checked_format, option, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.core.errors import UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.core.wanted import Wanted
from onad_cli.files.sink import Sink
from onad_cli.formats.registry import CSV, JSONL, TSV
from onad_cli.run.features import FeatureOutput
from onad_cli.run.inputs import Inputs
from onad_cli.run.loop import Loop
from onad_cli.run.output import OutputOptions
from onad_cli.state.store import read_only_model


@with_option_groups
def transform(
    *,
    files: options.Files = None,
    config: options.ConfigName = None,
    state: options.StatePath = None,
    frozen: options.Frozen = False,
    output_format: Annotated[
        str | None, option("jsonl, csv or tsv. Default: as the input.", metavar="FORMAT")
    ] = None,
    sparse: Annotated[bool, option("Leave zeros out of JSON.", None, "--sparse")] = False,
    sparse_threshold: Annotated[
        float, option("Do so in rows with a smaller share of non-zeros.", min=0, max=1)
    ] = 0.0,
    quiet: options.Quiet = False,
    flags: InputFlags,
) -> int:
    """Print the features that the detector would see, flat and by name. The state is only read.

    Example: onad transform sample.csv --state model.yaml --frozen
    """
    sparse_below = math.inf if sparse else sparse_threshold
    format = checked_format(output_format) or (JSONL if sparse_below else None)
    if format not in ((JSONL,) if sparse_below else (None, JSONL, CSV, TSV)):
        raise UsageError("transform writes jsonl, csv or tsv, and sparse output is jsonl")
    model = read_only_model(state, flags.request(config))
    how = OutputOptions(format, lone_header=False)
    before = model.counters.records
    with (
        Terminal(quiet) as terminal,
        FeatureOutput(Sink(1, "stdout"), model, how, terminal.say) as output,
    ):
        output.frozen, output.sparse_below = frozen, sparse_below
        terminal.shares_screen = output.sink.is_terminal
        inputs = Inputs(files, model.config.input, terminal)
        consumers, wanted = [inputs.bad, output], Wanted(features=True)
        loop = Loop(model, terminal.say, consumers, frozen=frozen, wanted=wanted)
        loop.run(inputs.events(loop.prepare))
    if model.counters.records > before and not (output.has_features or frozen):
        way = "for a small table, use `onad fit` and then `onad transform --frozen`"
        terminal.say(f"a key's first {WARM_UP} records are its warm-up; {way}")
    return inputs.bad.status
