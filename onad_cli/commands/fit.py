from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.run.inputs import Inputs
from onad_cli.run.training import fit_model
from onad_cli.state.model import Model
from onad_cli.state.store import Store


@with_option_groups
def fit(
    *,
    files: options.Files = None,
    state: Annotated[str, option("Where the model goes.", None, "--state", metavar="FILE")],
    config: options.ConfigName = None,
    force: options.Force = False,
    wait: options.Wait = 0.0,
    quiet: options.Quiet = False,
    flags: InputFlags,
) -> int:
    """Train a model on a whole data set. With --label, the detector learns normal records only.

    Example: onad fit history.csv --state model.yaml --label is_fraud
    """
    model = Model.new(flags.request(config))
    with Store(state, wait) as store, Terminal(quiet) as terminal:
        if not force:
            store.refuse_to_replace()
        inputs = Inputs(files, model.config.input, terminal)

        def show(number: int, done: int, added: int) -> None:
            if done == added:
                terminal.begin(f"pass {number}:", model.counters.records)
            terminal.advance(done, added)

        fit_model(model, inputs.records(), terminal.say, show)
        terminal.close()
        if not model.pipeline:
            terminal.say("no records, so no model was written")
        elif inputs.is_whole:
            model.counters.bad_records = inputs.bad.count
            store.save(model)
            if terminal.is_watched:
                size = f"{model.counters.records:,} records, {len(model.pipeline.columns)} features"
                terminal.say(f"fitted on {size}; saved to {state}")
    return inputs.bad.status
