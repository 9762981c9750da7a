from typing import Annotated

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.run.inputs import Intake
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
    with Store(state, wait) as store, Intake(files, model.config.input, quiet) as intake:
        if not force:
            store.refuse_to_replace()
        terminal = intake.terminal

        def show(number: int, done: int, added: int) -> None:
            if done == added:
                terminal.begin(f"pass {number}:", model.counters["records"])
            terminal.advance(done, added)

        fit_model(model, intake.each(), terminal.say, show)
        terminal.close()
        if not model.pipeline:
            terminal.say("no records, so no model was written")
        elif intake.is_whole:
            model.counters["bad_records"] = intake.bad_records
            store.save(model)
            if terminal.is_watched:
                size = (
                    f"{model.counters['records']:,} records, {len(model.pipeline.columns)} features"
                )
                terminal.say(f"fitted on {size}; saved to {state}")
    return intake.status
