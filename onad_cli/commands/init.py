from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, with_option_groups
from onad_cli.core.errors import UsageError
from onad_cli.files.journal import Sink
from onad_cli.report.starter import starter_config
from onad_cli.run.inputs import Intake
from onad_cli.run.loop import Stream
from onad_cli.state.model import Model


@with_option_groups
def init(
    *, files: options.Files = None, config: options.ConfigName = None, flags: InputFlags
) -> int:
    """Print, with comments, the config that `onad run` would use for this data.

    Example: onad init metrics.csv > onad.yaml
    """
    model = Model.new(flags.request(config))
    with Intake(files, model.config.input, quiet=True) as intake:
        stream = Stream(model, intake.terminal.say)
        census = stream.survey(intake.each())
    if census is None:
        raise UsageError("no records to make a config for")
    resolved = model.build(census).config
    Sink(1, "stdout").write(starter_config(resolved, census).encode())
    return intake.status
