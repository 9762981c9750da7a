from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.core.errors import UsageError
from onad_cli.files.sink import Sink
from onad_cli.report.starter import starter_config
from onad_cli.run.first_records import build_pipeline
from onad_cli.run.inputs import Inputs
from onad_cli.run.resolver import Resolver
from onad_cli.run.stepping import stepped
from onad_cli.state.model import Model


@with_option_groups
def init(
    *, files: options.Files = None, config: options.ConfigName = None, flags: InputFlags
) -> int:
    """Print, with comments, the config that `onad run` would use for this data.

    Example: onad init metrics.csv > onad.yaml
    """
    model = Model.new(flags.request(config))
    inputs = Inputs(files, model.config.input, terminal := Terminal(quiet=True))
    resolver = Resolver(model, terminal.say)
    if not resolver.survey(stepped(model, inputs.records(), terminal.say, has_buckets=False)):
        raise UsageError("no records to make a config for")
    census = resolver.census()[0]
    resolved = build_pipeline(model, census).config
    Sink(1, "stdout").write(starter_config(resolved, model.request.merged(), census).encode())
    return inputs.bad.status
